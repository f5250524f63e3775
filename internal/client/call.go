package client

import (
	"cmp"
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/deadlock"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/store"
)

// This file has what every call for a hold does with each lock, alone or as a member of All or Any.

// A Request asks for a hold on one lock. It does not change.
type Request struct {
	Client *Client
	core.Want
	NoReentry bool
	// WaitCtx, if set, ends the wait and has no bearing on the hold.
	WaitCtx context.Context
}

// ID tells the request's lock from all others in the process.
func (r *Request) ID() hold.ID { return hold.ID{Env: &r.Client.Env, Key: r.Key} }

// Patience is how long a call goes on. The zero value is for as long as its context lasts.
type Patience struct {
	OneAttempt bool
	Wait       time.Duration
}

func (p Patience) limit(began core.Instant) core.Instant {
	if p.Wait == 0 {
		return 0
	}
	return began.Add(p.Wait)
}

// A call is a Request that is under way.
type call struct {
	Request
	ctx         context.Context
	name        string
	began       core.Instant
	alternative bool       // another lock would do as well, so its wait is no part of a deadlock
	waited      bool       // the observer has been told that it waits
	span        *hold.Span // its latest, if there is a Tracer
}

func newCall(ctx context.Context, r *Request) call {
	return call{Request: *r, ctx: ctx, name: r.Client.Name(r.Key), began: r.Client.Engine.Now()}
}

func (k *call) waitDone() <-chan struct{} {
	if k.WaitCtx == nil {
		return nil
	}
	return k.WaitCtx.Done()
}

// stopped returns the error for a call that Close or either of its contexts has ended, if one
// has. last is what was in its way, if that is known.
func (k *call) stopped(last error) error {
	err := k.Client.Stopped(k.ctx, k.name, last)
	if err == nil && k.WaitCtx != nil && k.WaitCtx.Err() != nil {
		return fault.Interrupted(k.WaitCtx, k.name, last)
	}
	return err
}

// An attempt is one waiter's asking for one hold.
type attempt struct {
	hold, parent *hold.Hold
	watched      *deadlock.Waiter
}

// prepare has w, whose OneAttempt and Limit are set, ask for a new hold. It decides whether that is a re-entry.
func (k *call) prepare(w *core.Waiter) (attempt, error) {
	parent, err := hold.Parent(k.ctx, k.ID(), k.Want, k.NoReentry)
	err = cmp.Or(err, k.stopped(nil))
	if err != nil {
		return attempt{}, err
	}
	a := attempt{hold: k.newHold(w, parent), parent: parent}
	if d := k.Client.detector; d != nil && w.UnderHold && !w.OneAttempt && !k.alternative {
		a.watched = &deadlock.Waiter{Hold: a.hold, Lock: k.Lock, Call: w}
		d.Add(a.watched)
	}
	return a, nil
}

// begin gives the lock an attempt that has been prepared with w.
func (k *call) begin(a attempt, w *core.Waiter) {
	if a.parent != nil {
		k.Client.Engine.Step(k.Key, core.Nest{Waiter: w, Parent: a.parent.Core()})
	} else {
		k.Client.Engine.Step(k.Key, core.Acquire{Waiter: w})
	}
}

func (k *call) newHold(w *core.Waiter, parent *hold.Hold) *hold.Hold {
	h := hold.New(k.ctx, &k.Client.Env, parent, k.span)
	w.Want, w.Hold, w.Origin = k.Want, h.Core(), h.State()
	w.UnderHold = h.Outer() != nil && hold.Under(k.ctx, &k.Client.Env) != nil
	return h
}

// finish returns the error of an attempt whose waiter has been woken with f. again is true if that says
// nothing of the lock, because the hold that it was to re-enter has ended.
func (k *call) finish(a attempt, f core.Failure) (again bool, err error) {
	var cycle error
	if a.watched != nil {
		cycle = k.Client.detector.Remove(a.watched)
	}
	if f.Reason == core.None || f.Outcome == store.Finished {
		return false, nil
	}
	// The loss of a parent ends the call's context too, and is the better reason. The next attempt finds it.
	again = a.parent != nil && !a.parent.Held() && (f.Reason == core.HoldEnded || fault.Is(a.parent.Err(), fault.ErrLost))
	return again, cmp.Or(cycle, fault.Of(k.name, f))
}

func (k *call) beginSpan() { k.span = k.Client.BeginAcquire.Begin(k.ctx, k.name, k.Mode) }

func (k *call) endSpan(err error) {
	if k.span != nil {
		k.span.End(err)
	}
}

// reportWait tells the observer, once, that the call has to wait.
func (k *call) reportWait(holder string, pause error) {
	if k.waited {
		return
	}
	k.waited = true
	if pause != nil {
		pause = fault.Unavailable(k.name, pause)
	}
	k.report("wait", holder, pause)
}

func (k *call) report(event, holder string, err error) {
	if k.Client.Observe == nil {
		return
	}
	ctx := k.ctx
	if k.span != nil {
		ctx = k.span.Context
	}
	took := k.Client.Engine.Now().Sub(k.began)
	k.Client.Observe(ctx, hold.Event{Type: event, Name: k.name, Mode: k.Mode, Duration: took, Holder: holder, Err: err})
}

// conclude makes the outcome of a call known.
func (k *call) conclude(h *hold.Hold, err error) {
	if err != nil {
		k.report("fail", "", err)
	} else {
		h.Announce(k.Label, k.began)
	}
}
