package redlatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/turnstile"
)

// A Hold is one acquisition of a lock. Its methods are safe for concurrent use.
type Hold struct {
	ctx    holdContext
	base   context.Context // the one it was acquired with
	outer  *Hold           // the innermost hold in base
	cancel context.CancelCauseFunc
	done   chan struct{}

	// A hold of one lock has a tenure, and a hold from All has members.
	tenure  *tenure
	members []*Hold
	byName  map[lockID]*Hold

	mode       protocol.Mode
	depth      int
	since      time.Time
	renewUntil time.Time

	parent *Hold           // the hold that it re-entered
	turn   *turnstile.Turn // under parent
	turns  turnstile.Turns // of the holds nested in it
	open   int             // itself and its nested holds that are not finished; under tenure.mu

	mu        sync.Mutex
	err       error
	unlocked  bool
	announced bool
	group     *Hold // the hold from All that it is a member of
}

// released is the error of a hold that ended as it should.
type released struct{ hold *Hold }

func (released) Unwrap() error { return ErrNotHeld }

func (r released) Error() string {
	if r.hold.tenure == nil {
		return fmt.Sprintf("redlatch: %d locks: already unlocked", len(r.hold.members))
	}
	return fmt.Sprintf("redlatch: lock %.100q: already unlocked", r.hold.tenure.name)
}

func newHold(ctx context.Context) *Hold {
	h := &Hold{base: ctx, done: make(chan struct{}), depth: 1, open: 1, since: time.Now()}
	h.outer, _ = HoldFrom(ctx)
	h.ctx.hold = h
	return h
}

func (t *tenure) newHold(ctx context.Context, r *request, parent *Hold) *Hold {
	h := newHold(ctx)
	h.tenure, h.mode, h.parent, h.renewUntil = t, r.target.Mode, parent, r.renewUntil(h.since)
	if parent != nil {
		h.depth = parent.depth + 1
	}
	if h.downgrades() {
		h.derive(t)
	} else {
		h.derive()
	}
	return h
}

// Context returns the context to work under. It ends on Unlock, on loss with a
// cause that matches [ErrLost], and when the context given to Lock ends. Locking
// the same name with it re-enters.
func (h *Hold) Context() context.Context { return &h.ctx }

// Done is closed on Unlock or loss, whatever becomes of the context given to Lock.
func (h *Hold) Done() <-chan struct{} { return h.done }

// Err is nil while the lock is held, and then matches [ErrLost] or [ErrNotHeld].
// It reads the clock, so it is right just after a pause.
func (h *Hold) Err() error {
	if h.tenure != nil && h.tenure.lease.Expired() {
		h.tenure.Expire()
	}
	for _, m := range h.members {
		_ = m.Err() // a lost member ends h
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.err
}

// Held reports whether Err is nil.
func (h *Hold) Held() bool { return h.Err() == nil }

// Depth is 1 for the outermost hold, and one more for each re-entry.
func (h *Hold) Depth() int { return h.depth }

// Token returns the fencing token, which is 0 unless the outermost hold is
// [Fenced]. For a hold from [All], ask its Members.
func (h *Hold) Token() int64 {
	if h.tenure == nil || !h.mode.Exclusive() {
		return 0
	}
	return h.tenure.token
}

// Owner is the name under which Redis knows the holder, as in [Holder]. It is
// empty for a hold from [All].
func (h *Hold) Owner() string {
	if h.tenure == nil {
		return ""
	}
	return h.tenure.claim.Owner
}

// Members returns the holds that make up one from [All], in the order given.
func (h *Hold) Members() []*Hold { return slices.Clone(h.members) }

// ValidUntil is when the hold will be lost unless it is renewed first. The lease
// in Redis ends a little later.
func (h *Hold) ValidUntil() time.Time {
	if h.tenure != nil {
		return h.tenure.lease.Deadline()
	}
	first := slices.MinFunc(h.members, func(a, b *Hold) int { return a.ValidUntil().Compare(b.ValidUntil()) })
	return first.ValidUntil()
}

// Extend makes the lease at least d from now. It never shortens it. If it fails,
// the hold keeps the lease that it had.
func (h *Hold) Extend(ctx context.Context, d time.Duration) error {
	if err := h.Err(); err != nil {
		return err
	}
	if h.tenure == nil {
		return each(h.members, func(m *Hold) error { return m.Extend(ctx, d) })
	}
	if err := checkLease("Extend", d); err != nil {
		return failure(h.tenure.name, ErrInvalid, "%w", err)
	}
	return h.confirm(ctx, d, 0)
}

// confirm renews the hold now.
func (h *Hold) confirm(ctx context.Context, d time.Duration, flags protocol.Flags) error {
	t := h.tenure
	err := t.client.usable(ctx, t.name)
	if err == nil {
		_, err = t.client.receive(ctx, t.name, t.alter(d, 0, flags))
	}
	if ended := h.Err(); ended != nil {
		return ended
	}
	return err
}

// Unlock ends the hold, and frees the lock if no other hold of its tree is left.
// It works from any goroutine, after the context has ended and after the Client
// is closed, and gives up after about five seconds.
//
// It returns [ErrLost] if the lock had been lost, and [ErrNotHeld] the second
// time. After [ErrUnavailable] the hold has ended all the same, and the release
// is tried again in the background until the lease is over.
func (h *Hold) Unlock() error { return h.unlock(true) }

// unlock waits for Redis only if wait is set.
func (h *Hold) unlock(wait bool) error {
	_ = h.Err() // notices a deadline that has just passed
	h.mu.Lock()
	again := h.unlocked
	h.unlocked = true
	h.mu.Unlock()
	if again {
		return released{h}
	}
	// The work is told to stop before anybody else can be let in.
	var lost error
	if !h.end(released{h}) {
		lost = h.Err()
	}

	var err error
	if h.tenure == nil {
		err = each(h.members, func(m *Hold) error { return m.unlock(wait) })
	} else {
		err = h.leave(wait && (lost == nil || errors.Is(lost, ErrClosed)))
	}
	if lost != nil {
		return lost
	}
	if h.tenure != nil {
		h.reportEnd(err)
	}
	return err
}

// leave takes an ended hold out of its tenure, and tells Redis.
func (h *Hold) leave(wait bool) error {
	t := h.tenure
	if h.parent != nil {
		defer h.finish()
	}
	if t.remove(h) {
		return t.pass(wait)
	}
	t.mu.Lock()
	lost := t.lost
	t.mu.Unlock()
	if lost != nil {
		return lost
	}
	replies := t.alter(0, 0, 0)
	if !wait {
		return nil
	}
	r := <-replies
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lost != nil || t.ended || r.Outcome == protocol.OK {
		return t.lost
	}
	return refusal(t.name, r)
}

// end reports whether it was the first to end the hold.
func (h *Hold) end(err error) bool {
	h.mu.Lock()
	if h.err != nil {
		h.mu.Unlock()
		return false
	}
	h.err = err
	h.cancel(err)
	close(h.done)
	group := h.group
	h.mu.Unlock()
	if group != nil {
		group.end(err)
	}
	return true
}

// lose is called with the tenure locked, on one of the engine's goroutines.
func (h *Hold) lose(err error) {
	if h.end(err) {
		go h.reportEnd(err)
	}
}

// each calls f on all holds at once, so that their calls share batches, and
// returns the gravest error.
func each(holds []*Hold, f func(*Hold) error) error {
	errs := make([]error, len(holds))
	var wg sync.WaitGroup
	for i, h := range holds {
		wg.Go(func() { errs[i] = f(h) })
	}
	wg.Wait()
	var worst error
	for _, err := range errs {
		if worst == nil || errors.Is(err, ErrLost) {
			worst = err
		}
	}
	return worst
}
