package client

import (
	"cmp"
	"context"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/store"
)

// A Result is the end of a call for one lock. It has a Hold or an Err, unless it is Found.
type Result struct {
	Hold *hold.Hold
	Err  error
	// Found is true if the lock is for work that is done once, and was not taken because of an earlier run.
	Found  bool
	recall *core.Recall
}

// A single is a call for one lock.
type single struct {
	call
	oneAttempt bool
	limit      core.Instant // it is put off by what each attempt is excused
}

// Acquire takes one lock.
func Acquire(ctx context.Context, r *Request, p Patience) Result {
	k := beginSingle(ctx, r, p)
	return k.end(k.counted(k.acquire))
}

// run makes a call of the steps that take is made of. Acquire does without it, since take moves the call to the heap.
func run(ctx context.Context, r *Request, p Patience, take func(*single) Result) Result {
	k := beginSingle(ctx, r, p)
	return k.end(k.counted(func() Result { return take(&k) }))
}

func beginSingle(ctx context.Context, r *Request, p Patience) single {
	k := single{call: newCall(ctx, r), oneAttempt: p.OneAttempt}
	k.limit = p.limit(k.began)
	k.beginSpan()
	return k
}

// counted carries out the steps of the call, as one that a Shutdown waits for.
func (k *single) counted(take func() Result) Result {
	k.Client.calls.Add(1)
	defer k.Client.calls.Add(-1)
	return take()
}

// end makes the call's result known, and returns it.
func (k *single) end(result Result) Result {
	if result.Found {
		// The event comes first, since nothing else tells a Tracer that the span does not end in a grant.
		k.report("found", "", result.Err)
		k.endSpan(result.Err)
	} else {
		k.endSpan(result.Err)
		k.conclude(result.Hold, result.Err)
	}
	return result
}

func (k *single) acquire() Result {
	for {
		w := k.newWaiter()
		a, err := k.prepare(&w.Waiter)
		if err != nil {
			return Result{Err: err}
		}
		k.begin(a, &w.Waiter)
		result, again := k.await(a, w)
		if !again {
			return result
		}
	}
}

func (k *single) newWaiter() *engine.Call {
	w := k.Client.Engine.NewCall()
	w.OneAttempt, w.Limit, w.TellsBlocked = k.oneAttempt, k.limit, k.Client.Observe != nil
	return w
}

// await returns the hold of an attempt that has begun, once that has started. It uses up w.
func (k *single) await(a attempt, w *engine.Call) (r Result, again bool) {
	e := k.Client.Engine
	cancelled := e.Await(k.Key, w, k.ctx.Done(), k.waitDone(), k.reportWait)
	again, r.Err = k.finish(a, w.Failure)
	r.Found, r.recall = w.Failure.Outcome == store.Finished, w.Recall
	if k.limit != 0 {
		k.limit = k.limit.Add(w.Excused)
	}
	e.Recycle(w) // This is not deferred, since an observer may end the goroutine while it waits.

	if r.Found {
		return r, false
	}
	if r.Err != nil {
		if stopped := k.stopped(r.Err); cancelled && stopped != nil {
			r.Err = stopped
		}
		return r, again
	}
	a.hold.Start()
	// A context may have ended before the grant, or the hold been lost before this goroutine got to run. No work must start then.
	stopped := k.stopped(nil)
	if stopped == nil && a.hold.Held() {
		return Result{Hold: a.hold, recall: r.recall}, false
	}
	k.discard(a.hold)
	return Result{Err: cmp.Or(stopped, fault.TooLate(k.name))}, !k.oneAttempt || a.parent != nil && !a.parent.Held()
}

// discard unlocks a hold that its caller never gets.
func (k *single) discard(h *hold.Hold) {
	how := core.Unlock{Unused: true}
	if k.limit != 0 {
		how.By = k.limit.Add(core.Grace)
	}
	_ = h.Unlock(how) // Nobody is left to tell.
}

// resume puts a new owner in the place of a ticket's, in one attempt.
func (k *single) resume(t *core.Ticket, leaderValue *string) Result {
	w := k.newWaiter()
	a := attempt{hold: k.newHold(&w.Waiter, nil)}
	k.Client.Engine.Step(k.Key, core.Resume{Waiter: &w.Waiter, Ticket: t, LeaderValue: leaderValue})
	result, _ := k.await(a, w)
	return result
}
