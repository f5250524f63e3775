package redlatch

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/hold"
)

// A Hold is one acquisition of a lock. Its methods are safe for concurrent use. The nil
// Hold of a failed call behaves as one that has been unlocked.
type Hold struct{ hold *hold.Hold }

// newHold returns the result of a call as its caller gets it.
func newHold(h *hold.Hold, err error) (*Hold, error) {
	if err != nil {
		return nil, export(err)
	}
	for _, member := range h.Members() {
		member.Handle = &Hold{member}
	}
	public := &Hold{h}
	h.Handle = public
	return public, nil
}

func errNilHold() error {
	return &Error{Err: fmt.Errorf("%w: the hold is nil, as it is after a failed call", ErrNotHeld)}
}

// nilContext returns the context of the nil Hold, which has ended.
func nilContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(errNilHold())
	return ctx
}

// single reports whether h is a hold on one lock.
func (h *Hold) single() bool { return h != nil && h.hold.Members() == nil }

// Context returns the context to work under. It ends on Unlock, on loss with a
// cause that matches [ErrLost], on [Client.Revoke] with one that matches [ErrRevoked], and
// when the context given to Lock ends. Locking the same name with it re-enters.
func (h *Hold) Context() context.Context {
	if h == nil {
		return nilContext()
	}
	return h.hold.Context()
}

// Done is closed on Unlock or loss, whatever becomes of the context given to Lock.
func (h *Hold) Done() <-chan struct{} {
	if h == nil {
		return nilContext().Done()
	}
	return h.hold.Done()
}

// Err is nil while the lock is held, and then matches [ErrLost] or [ErrNotHeld].
// It reads the clock, so it is right just after a pause.
func (h *Hold) Err() error {
	if h == nil {
		return errNilHold()
	}
	return export(h.hold.Err())
}

// Held reports whether Err is nil.
func (h *Hold) Held() bool { return h != nil && h.hold.Held() }

// Name is the name of the lock, which for [Any] says which was taken. It is empty for a
// hold from [All].
func (h *Hold) Name() string {
	if !h.single() {
		return ""
	}
	return h.hold.Name()
}

// Depth is 1 for the outermost hold, and one more for each re-entry.
func (h *Hold) Depth() int {
	if h == nil {
		return 0
	}
	depth := math.MaxInt
	for single := range h.hold.Singles() {
		depth = min(depth, single.Core().Depth())
	}
	return depth
}

// Token returns the fencing token, which is 0 unless the outermost hold is
// [Fenced]. For a hold from [All], or from a context, see [TokenOf].
func (h *Hold) Token() int64 {
	if !h.single() {
		return 0
	}
	return h.hold.Core().Token()
}

// Owner is the name under which Redis knows the holder, as in [Holder]. Holds that
// one client starts within 2 ms of each other may share one. It is empty for a
// hold from [All].
func (h *Hold) Owner() string {
	if !h.single() {
		return ""
	}
	return h.hold.Core().Owner().Name
}

// Members returns the holds that make up one from [All], in the order given. A lock
// that was given twice appears once, so the indexes may not match: see [Hold.Name] and [TokenOf].
func (h *Hold) Members() []*Hold {
	if h == nil {
		return nil
	}
	var members []*Hold
	for _, member := range h.hold.Members() {
		members = append(members, member.Handle.(*Hold))
	}
	return members
}

// ValidUntil is when the hold will be lost unless it is renewed first. The lease
// in Redis ends a little later.
func (h *Hold) ValidUntil() time.Time {
	if h == nil {
		return time.Time{}
	}
	return h.hold.ValidUntil()
}

// Extend makes the lease at least d from now, even past a [MaxHold]. It never shortens
// it. If it fails, the hold keeps the lease that it had. Readers that share an
// [Hold.Owner] share the lease.
func (h *Hold) Extend(ctx context.Context, d time.Duration) error {
	if err := h.Err(); err != nil {
		return err
	}
	if err := checkLease("Extend", d); err != nil && h.single() {
		return invalidFor(h.Name(), "%w", err)
	} else if err != nil {
		return invalid("%v", err)
	}
	return export(h.hold.Extend(ctx, d))
}

// Unlock ends the hold, and frees the lock if no other hold of its tree is left.
// It works from any goroutine, after the context has ended and after the Client
// is closed, and gives up after about five seconds.
//
// It returns [ErrLost] if the lock had been lost, and [ErrNotHeld] the second
// time. After [ErrUnavailable] the hold has ended all the same, and the release
// is tried again in the background until the lease is over.
func (h *Hold) Unlock() error { return h.unlock(core.Unlock{}) }

// Abandon is Unlock for work that never started, so that [MinHold] does not keep the lock. It
// waits for Redis only briefly.
func (h *Hold) Abandon() error { return h.unlock(core.Unlock{Unused: true}) }

func (h *Hold) unlock(how core.Unlock) error {
	if h == nil {
		return errNilHold()
	}
	return export(h.hold.Unlock(how))
}
