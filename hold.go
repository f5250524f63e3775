package redlatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

// A Hold is one acquisition of a lock. Its methods are safe for concurrent use. The nil
// Hold of a failed call behaves as one that has been unlocked.
type Hold struct {
	ctx   holdContext
	state *holdState
	outer *Hold  // the innermost hold in the context that it was acquired with
	union *union // nil unless it is from All
}

// A union is the holds that make up one from All.
type union struct {
	members []*Hold
	byName  map[lockID]*Hold
	depth   int
}

// A lockID tells locks apart within a process.
type lockID struct {
	client *Client
	key    string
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

// newHold returns a hold that has yet to start. c is nil for one from All.
func newHold(ctx context.Context, c *Client) *Hold {
	h := &Hold{state: &holdState{client: c, base: parentContext{Context: ctx}}}
	h.outer, _ = HoldFrom(ctx)
	if h.ctx.hold, h.state.core.Caller = h, h.state; c != nil {
		h.state.handle = h
	}
	return h
}

// on returns h, or its member, if that is a hold on the given lock.
func (h *Hold) on(id lockID) *Hold {
	if h.union != nil {
		return h.union.byName[id]
	} else if h.state.client == id.client && h.state.key() == id.key {
		return h
	}
	return nil
}

// outwards yields the holds on single locks that h and those around it are made of, innermost first.
func (h *Hold) outwards() iter.Seq[*Hold] {
	return func(yield func(*Hold) bool) {
		for ; h != nil; h = h.outer {
			members := []*Hold{h}
			if h.union != nil {
				members = h.union.members
			}
			for _, m := range members {
				if !yield(m) {
					return
				}
			}
		}
	}
}

// single reports whether h is a hold on one lock.
func (h *Hold) single() bool { return h != nil && h.union == nil }

// Context returns the context to work under. It ends on Unlock, on loss with a
// cause that matches [ErrLost], on [Client.Revoke] with one that matches [ErrRevoked], and
// when the context given to Lock ends. Locking the same name with it re-enters.
func (h *Hold) Context() context.Context {
	if h == nil {
		return nilContext()
	}
	return &h.ctx
}

// Done is closed on Unlock or loss, whatever becomes of the context given to Lock.
func (h *Hold) Done() <-chan struct{} {
	if h == nil {
		return nilContext().Done()
	}
	return h.state.doneChannel()
}

// Err is nil while the lock is held, and then matches [ErrLost] or [ErrNotHeld].
// It reads the clock, so it is right just after a pause.
func (h *Hold) Err() error {
	if h == nil {
		return errNilHold()
	}
	return h.state.check()
}

// Held reports whether Err is nil.
func (h *Hold) Held() bool { return h.Err() == nil }

// Name is the name of the lock, which for [Any] says which was taken. It is empty for a
// hold from [All].
func (h *Hold) Name() string {
	if !h.single() {
		return ""
	}
	return h.state.name()
}

// Depth is 1 for the outermost hold, and one more for each re-entry.
func (h *Hold) Depth() int {
	switch {
	case h == nil:
		return 0
	case h.union != nil:
		return h.union.depth
	}
	return h.state.core.Depth()
}

// Token returns the fencing token, which is 0 unless the outermost hold is
// [Fenced]. For a hold from [All], or from a context, see [TokenOf].
func (h *Hold) Token() int64 {
	if !h.single() {
		return 0
	}
	return h.state.core.Token()
}

// Owner is the name under which Redis knows the holder, as in [Holder]. Holds that
// one client starts within 2 ms of each other may share one. It is empty for a
// hold from [All].
func (h *Hold) Owner() string {
	if !h.single() {
		return ""
	}
	return h.state.core.Owner().Name
}

// Members returns the holds that make up one from [All], in the order given. A lock
// that was given twice appears once, so the indexes may not match: see [Hold.Name] and [TokenOf].
func (h *Hold) Members() []*Hold {
	if h == nil || h.union == nil {
		return nil
	}
	return slices.Clone(h.union.members)
}

// ValidUntil is when the hold will be lost unless it is renewed first. The lease
// in Redis ends a little later.
func (h *Hold) ValidUntil() time.Time {
	switch {
	case h == nil:
		return time.Time{}
	case h.union == nil:
		return h.state.client.clock.Time(time.Duration(h.state.deadline.Load()))
	}
	return slices.MinFunc(h.union.members, func(a, b *Hold) int { return a.ValidUntil().Compare(b.ValidUntil()) }).ValidUntil()
}

// Extend makes the lease at least d from now, even past a [MaxHold]. It never shortens
// it. If it fails, the hold keeps the lease that it had. Readers that share an
// [Hold.Owner] share the lease.
func (h *Hold) Extend(ctx context.Context, d time.Duration) error {
	if err := h.Err(); err != nil {
		return err
	}
	if h.union != nil {
		return each(h.union.members, func(m *Hold) error { return m.Extend(ctx, d) })
	}
	s := h.state
	if err := checkLease("Extend", d); err != nil {
		return failure(s.name(), ErrInvalid, "%w", err)
	}
	err := s.client.usable(ctx, s.name())
	if err == nil {
		call := s.client.engine.NewCall()
		err = s.await(ctx, call, core.Extend{Waiter: &call.Waiter, Hold: &s.core, Lease: d})
	}
	return cmp.Or(h.Err(), err)
}

// Unlock ends the hold, and frees the lock if no other hold of its tree is left.
// It works from any goroutine, after the context has ended and after the Client
// is closed, and gives up after about five seconds.
//
// It returns [ErrLost] if the lock had been lost, and [ErrNotHeld] the second
// time. After [ErrUnavailable] the hold has ended all the same, and the release
// is tried again in the background until the lease is over.
func (h *Hold) Unlock() error { return exported(h.unlock(core.Unlock{})) }

// Abandon is Unlock for work that never started, so that [MinHold] does not keep the lock. It
// waits for Redis only briefly.
func (h *Hold) Abandon() error { return exported(h.unlock(core.Unlock{Unused: true})) }

// unlock completes the event, which says how the hold has been used, and gives it to the lock.
func (h *Hold) unlock(event core.Unlock) error {
	if h == nil {
		return errNilHold()
	}
	s := h.state
	s.mu.Lock()
	again := s.unlocked
	s.unlocked = true
	s.mu.Unlock()
	if again {
		return released{s}
	}
	if h.union != nil {
		// The work is told to stop before anybody else can be let in.
		_ = s.check() // This notices a deadline that has just passed.
		var ended error
		if !s.end(released{s}) {
			ended = s.ended()
		}
		return cmp.Or(ended, each(h.union.members, func(m *Hold) error { return exported(m.unlock(event)) }))
	}

	if gate := s.takeGate(); gate != nil {
		defer gate.discard()
	}
	call := s.client.engine.NewCall()
	defer s.client.engine.Recycle(call)
	// The next holder may be in before the release is answered, and must come later in the history.
	var endedAt time.Time
	if s.client.history {
		endedAt = time.Now()
	}
	err := s.await(context.Background(), call, core.Unlock{Waiter: &call.Waiter, Hold: &s.core, Result: event.Result, Unused: event.Unused})
	if ended := s.ended(); errors.Is(ended, ErrLost) || call.Failure.Reason == core.HoldEnded {
		return ended // It had been lost or transferred, which is reported already.
	}
	if call.Failure.Reason == core.Answered {
		s.client.log().Warn("redlatch: release failed; trying on until the lease ends", "lock", s.name(), "cause", call.Failure.Err)
	}
	if s.reportEnd(err); s.client.history {
		s.recordEnd(RecordRelease, endedAt, nil)
	}
	return err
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
