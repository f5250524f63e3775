package redlatch

import (
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/store"
)

// A request is one call to acquire a lock.
type request struct {
	*lock
	options
	// target is the lock's, with what the options add.
	target store.Lock
	turn   *core.Hold // for an upgrade, as in core.Request
	// internal is as in holdState. alternative is true if another lock would do as well.
	internal, alternative bool
	// value is the result of work that is done once, if finished.
	value    string
	finished bool

	began core.Instant
	once  bool         // one attempt
	limit core.Instant // when a Wait runs out; zero if there is none
	// excused is how long it has waited for a server that had lost data, which puts off its limit.
	excused time.Duration
	waited  bool // the observer has been told that it waits

	span *span // its latest, if there is a Tracer

	// obstacle is what was in its way a moment ago, so that a Wait which ends before
	// its next ask is answered is not taken for an outage.
	obstacle core.Failure
}

func (l *lock) id() lockID { return lockID{l.client, l.target.Key} }

func (l *lock) request(try bool, opts []Option) (*request, error) {
	if l.err != nil {
		return nil, l.err
	}
	r := &request{lock: l, options: l.opts, target: l.target, began: l.client.engine.Now()}
	r.apply(opts)
	r.target.Resizable = r.resizable && l.target.Mode == store.Semaphore
	r.once, r.limit = r.bounds(try, r.began)
	switch t := r.terms; {
	case r.options.err != nil:
		return nil, failure(l.name, ErrInvalid, "%w", r.options.err)
	case t.Fenced && !l.target.Mode.Exclusive():
		return nil, failure(l.name, ErrInvalid, "Fenced needs a mutex or a writer, since shared holds have no order")
	case r.resizable && !r.target.Resizable:
		return nil, failure(l.name, ErrInvalid, "Resizable needs a semaphore")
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
	return !r.once && (is(err, ErrBusy) || outage(err)) && (r.limit == 0 || r.client.engine.Now() < r.limit)
}

// A verdict is a cause with which the library ends a wait that could never succeed. It is
// the call's error.
type verdict struct{ error }

// stopped returns the error for a request that Close or either of its contexts has ended, if
// one has. last is what was in its way, if that is known.
func (r *request) stopped(ctx context.Context, last error) error {
	if err := r.client.stopped(ctx, r.name, last); err != nil || r.waitCtx == nil || r.waitCtx.Err() == nil {
		return err
	}
	if found, ok := context.Cause(r.waitCtx).(verdict); ok { //nolint:errorlint // Only a cause of the library's own counts.
		return found.error
	}
	return interrupted(r.waitCtx, r.name, last)
}

// traced calls attempt, which takes the lock, in a span of its own.
func (r *request) traced(ctx context.Context, attempt func(context.Context) (*Hold, error)) (*Hold, error) {
	if c := r.client; c.tracer != nil {
		r.span = c.begin(ctx, c.tracer.BeginAcquire, r.name, r.target.Mode)
	}
	h, err := attempt(ctx)
	if r.span != nil {
		r.span.end(err)
	}
	return h, err
}

// contend asks for the lock as a new contender.
func (r *request) contend(ctx context.Context) (*Hold, error) {
	if r.client.detectDeadlocks && !r.once && !r.alternative {
		waitCtx, stop := r.client.watchForDeadlock(ctx, r.waitCtx, r.target.Key)
		defer func(given context.Context) { stop(); r.waitCtx = given }(r.waitCtx)
		r.waitCtx = waitCtx
	}
	for {
		if err := r.stopped(ctx, nil); err != nil {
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
		if h.state.discard(); (r.once || r.turn != nil) && !r.client.isClosed() {
			return nil, errorOf(r.name, core.Failure{Reason: core.TooLate})
		}
	}
}

func (r *request) newCall(ctx context.Context) (*Hold, *engine.Call) {
	h, call := newHold(ctx, r.client), r.client.engine.NewCall()
	call.Request = core.Request{Want: r.want(), Once: r.once, Limit: r.limit, Hold: &h.state.core, Turn: r.turn}
	call.Failure, call.Origin = r.obstacle, h.state
	h.state.internal, h.state.upgradeable = r.internal, r.terms.Upgradeable
	if r.span != nil {
		h.state.rarely().span = &span{ctx: r.span.ctx, added: r.span.added}
	}
	if r.waitCtx != nil {
		call.Interrupt = r.waitCtx.Done()
	}
	if r.client.observer != nil && !r.waited {
		call.OnBlocked = func(holder string, pause error) {
			r.waited = true
			e := Event{Type: EventWait, Holder: newHolder(holder)}
			if pause != nil {
				e.Err = unavailable(r.name, pause)
			}
			r.report(ctx, e)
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
	r.excused += call.Excused
	if r.limit != 0 {
		r.limit = r.limit.Add(call.Excused)
	}
	r.finished, r.value = call.Failure.Outcome == store.Finished, call.Value
	c.engine.Recycle(call) // This is not deferred, since an observer may end the goroutine while it waits.
	if err == nil && (ctx.Err() != nil || r.waitCtx != nil && r.waitCtx.Err() != nil) {
		// The context may have ended before the grant, and then no work must start.
		h.state.discard()
		interrupted = true
	}
	if interrupted {
		return r.stopped(ctx, err)
	}
	return err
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
	if r.client.tracer != nil {
		h.beginSpan()
	}
	if r.client.history {
		h.state.recordGrant(r.terms.Label)
	}
	r.report(h.state.base.Context, Event{Type: EventGrant})
	if h.state.markAnnounced() {
		h.state.reportEnd(h.Err())
	}
}

func (r *request) report(ctx context.Context, e Event) {
	if c := r.client; c.observer != nil {
		if r.span != nil {
			ctx = r.span.ctx
		}
		e.Name, e.Kind, e.Duration = r.name, Kind(r.target.Mode.String()), c.engine.Now().Sub(r.began)
		c.observe(ctx, e)
	}
}
