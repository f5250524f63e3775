package redlatch

import (
	"context"
	"errors"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/store"
)

// A request is one call to acquire a lock.
type request struct {
	*lock
	options
	began  core.Instant
	once   bool         // one attempt
	limit  core.Instant // when a Wait runs out; zero if there is none
	waited bool         // the observer has been told that it waits

	// obstacle is what was in its way a moment ago, so that a Wait which ends before
	// its next ask is answered is not taken for an outage.
	obstacle core.Failure
}

func (l *lock) id() lockID { return lockID{l.client, l.target.Key} }

func (l *lock) request(try bool, opts []Option) (*request, error) {
	if l.err != nil {
		return nil, l.err
	}
	r := &request{lock: l, options: l.opts, began: l.client.engine.Now()}
	r.apply(opts)
	r.once, r.limit = r.bounds(try, r.began)
	switch t := r.terms; {
	case r.options.err != nil:
		return nil, failure(l.name, ErrInvalid, "%w", r.options.err)
	case t.Fenced && !l.target.Mode.Exclusive():
		return nil, failure(l.name, ErrInvalid, "Fenced needs a mutex or a writer, since shared holds have no order")
	case t.Fair && l.client.quorum:
		return nil, failure(l.name, ErrInvalid, "a quorum cannot be Fair, since its nodes would disagree on the order")
	case t.MaxHold > 0 && t.Lease > t.MaxHold:
		return nil, failure(l.name, ErrInvalid, "Lease(%v) is longer than MaxHold(%v)", t.Lease, t.MaxHold)
	}
	return r, nil
}

func (r *request) want() core.Want { return core.Want{Lock: r.target, Terms: r.terms} }

// goesOn reports whether the request waits on after an attempt ended with err.
func (r *request) goesOn(err error) bool {
	return !r.once && (errors.Is(err, ErrBusy) || outage(err)) && (r.limit == 0 || r.client.engine.Now() < r.limit)
}

// acquire returns a hold that is not yet announced, and that can still be discarded.
func (r *request) acquire(ctx context.Context) (*Hold, error) {
	r.client.busy.Add(1)
	defer r.client.busy.Add(-1)
	if h, reentered, err := r.reenter(ctx); reentered {
		return h, err
	}
	for {
		if err := r.client.usable(ctx, r.name); err != nil {
			return nil, err
		}
		h, call := r.newCall(ctx)
		if err := r.await(ctx, h, call, core.Acquire{Waiter: &call.Waiter}); err != nil {
			return nil, err
		}
		if h.derive(); h.Held() {
			return h, nil
		}
		// It was lost before this goroutine got to run.
		if h.state.discard(); r.once && !r.client.isClosed() {
			return nil, errorOf(r.name, core.Failure{Reason: core.TooLate})
		}
	}
}

func (r *request) newCall(ctx context.Context) (*Hold, *engine.Call) {
	h, call := newHold(ctx, r.client), r.client.engine.NewCall()
	call.Request = core.Request{Want: r.want(), Once: r.once, Limit: r.limit, Hold: &h.state.core}
	call.Failure = r.obstacle
	if r.client.observer != nil && !r.waited {
		call.OnBlocked = func(holder string) {
			r.waited = true
			r.report(ctx, Event{Type: EventWait, Holder: newHolder(holder)})
		}
	}
	return h, call
}

// await gives the lock the event that asks for h, and waits until h has started or cannot.
// It uses up the call.
func (r *request) await(ctx context.Context, h *Hold, call *engine.Call, event core.Event) error {
	c := r.client
	c.engine.Step(r.target.Key, event)
	interrupted := c.engine.Await(ctx, r.target.Key, call)
	err := errorOf(r.name, call.Failure)
	switch r.obstacle = (core.Failure{}); {
	case call.Failure.Outcome == store.Busy:
		r.obstacle = call.Failure
	case err == nil && !r.once:
		r.obstacle = core.Taken() // A campaign, and All, go on after a grant.
	}
	c.engine.Recycle(call) // This is not deferred, since an observer may end the goroutine while it waits.
	if err == nil && ctx.Err() != nil {
		// The context may have ended before the grant, and then no work must start.
		h.state.discard()
		interrupted = true
	}
	if interrupted {
		return c.stopped(ctx, r.name, err)
	}
	return err
}

// reenter nests the request in a hold that ctx descends from. It reports false if there is
// none to nest in, so that the request is a new contender.
func (r *request) reenter(ctx context.Context) (h *Hold, reentered bool, err error) {
	permits := r.target.Permits
	for outer, _ := HoldFrom(ctx); outer != nil; outer = outer.outer {
		parent := outer.on(r.id())
		if parent == nil || errors.Is(parent.Err(), ErrNotHeld) {
			continue
		}
		if err := r.mayNest(parent); err != nil {
			return nil, true, err
		}
		if r.target.Mode == store.Semaphore {
			if permits += parent.state.core.Owner().Permits; permits > r.target.Limit {
				return nil, true, failure(r.name, ErrDeadlock, "with those it holds, the caller would need %d of %d permits", permits, r.target.Limit)
			}
		} else if h, err := r.nest(ctx, parent); !errors.Is(err, ErrNotHeld) {
			return h, true, err
		}
	}
	return nil, false, nil
}

func (r *request) mayNest(parent *Hold) error {
	switch reason := parent.state.core.Admits(r.want()); {
	case errors.Is(parent.Err(), ErrLost):
		return parent.Err()
	case r.noReentry:
		return failure(r.name, ErrDeadlock, "the caller holds it already, and re-entry is off")
	case reason == core.OtherKind:
		return failure(r.name, ErrDeadlock, "the caller holds it as a %s lock, and asks for it as a %s lock", parent.state.core.Mode(), r.target.Mode)
	default:
		return errorOf(r.name, core.Failure{Reason: reason})
	}
}

// nest makes a hold inside parent. It returns ErrNotHeld if parent is unlocked first.
func (r *request) nest(ctx context.Context, parent *Hold) (*Hold, error) {
	h, call := r.newCall(ctx)
	err := r.client.usable(ctx, r.name)
	if err == nil {
		err = r.await(ctx, h, call, core.Nest{Waiter: &call.Waiter, Parent: &parent.state.core})
	}
	if err != nil {
		// A loss ends the parent's context too, and is the better reason.
		if lost := parent.Err(); errors.Is(lost, ErrLost) {
			return nil, lost
		}
		return nil, err
	}
	if h.state.downgrades = parent.state.core.Mode() != r.target.Mode; h.state.downgrades {
		h.derive(h.state)
	} else {
		h.derive()
	}
	if lost := h.Err(); lost != nil {
		h.state.discard()
		return nil, lost
	}
	return h, nil
}

// conclude makes the outcome of a request known.
func (r *request) conclude(ctx context.Context, h *Hold, err error) (*Hold, error) {
	if err != nil {
		r.report(ctx, Event{Type: EventFail, Err: err})
		return nil, err
	}
	r.announce(h)
	return h, nil
}

// announce reports a grant, and then its end if that has come already.
func (r *request) announce(h *Hold) {
	r.report(h.state.base.Context, Event{Type: EventGrant})
	if h.state.markAnnounced() {
		h.state.reportEnd(h.Err())
	}
}

func (r *request) report(ctx context.Context, e Event) {
	if c := r.client; c.observer != nil {
		e.Name, e.Kind, e.Duration = r.name, Kind(r.target.Mode.String()), c.engine.Now().Sub(r.began)
		c.observe(ctx, e)
	}
}
