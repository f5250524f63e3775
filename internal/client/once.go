package client

import (
	"context"
	"strings"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/once"
	"github.com/redlatch/redlatch/internal/store"
)

// This file has the call that runs work once, or finds that it has been run.

// longestFailure is how many bytes of an error's text are kept.
const longestFailure = 4096

// A Turn is the end of that call. With a Hold its caller is to run the work. If it is
// Found, it has the Value of a success or the Err of a kept failure.
type Turn struct {
	Result
	Value string

	policy              once.Policy
	calledAt, periodEnd int64
}

// AcquireOnce takes the mutex of work that is done once, unless an earlier run counts for the caller.
func AcquireOnce(ctx context.Context, r *Request, p Patience, policy once.Policy) Turn {
	c := onceCall{turn: Turn{policy: policy}}
	result := run(ctx, r, p, func(k *single) Result {
		k.Once, k.NoReentry = true, true
		for {
			result, again := c.attempt(k)
			if !again {
				return result
			}
		}
	})
	c.turn.Result = result
	return c.turn
}

// A onceCall is what such a call keeps from one attempt to the next.
type onceCall struct {
	turn Turn
	// The call was made between these times of the server's.
	earliest, latest int64
	retimed          bool // it has asked again, only to bring them closer
}

// attempt asks for the mutex, and judges the runs that it is told of instead. Redis cannot
// judge them, since a Schedule is the application's code. For the same reason the core cannot.
func (c *onceCall) attempt(k *single) (result Result, again bool) {
	asked := k.acquire()
	if asked.Hold == nil && !asked.Found {
		return asked, false
	}
	defer func() {
		if asked.Hold != nil && result.Hold == nil { // That is so after a panic in the Schedule too.
			k.discard(asked.Hold)
		}
	}()

	c.narrow(asked.recall, k.began)
	t := &c.turn
	end, ticks := t.policy.PeriodEnd(c.earliest)
	if !ticks {
		return Result{Err: NoTick(k.name)}, false
	}
	if inDoubt := end != 0 && c.latest >= end; inDoubt && !c.retimed {
		c.retimed = true
		return Result{}, true
	}
	// Where the period is still in doubt, the work may run twice in one, but is never left out of the next.
	if asked.Hold != nil {
		t.calledAt, t.periodEnd = c.earliest, end
		return asked, false
	}
	verdict := t.policy.Judge(asked.recall.Runs, c.latest)
	switch {
	case verdict.Run == nil:
		k.Passed = asked.recall.IDs()
		return Result{}, true
	case verdict.Failed:
		return Result{Found: true, Err: fault.Failed(k.name, verdict.Owner, verdict.Value)}, false
	}
	t.Value = verdict.Value
	return Result{Found: true}, false
}

// narrow takes in what an answer says about the time of a call that began at the given instant.
func (c *onceCall) narrow(r *core.Recall, began core.Instant) {
	earliest, latest := r.ServerTime-r.AnsweredAt.Sub(began).Milliseconds(), r.ServerTime-r.SentAt.Sub(began).Milliseconds()
	if c.latest == 0 {
		c.earliest, c.latest = earliest, latest
	}
	// After a long wait the clocks have drifted, so a later answer never moves the bounds outwards.
	c.earliest = min(max(c.earliest, earliest), c.latest)
	c.latest = max(min(c.latest, latest), c.earliest)
}

// NoTick is the error for a Schedule that gives no tick.
func NoTick(name string) error {
	return fault.New(name, fault.ErrInvalid, "its schedule has no tick to come, and has had none in ten years")
}

// Succeed unlocks, and leaves the work's result.
func (t *Turn) Succeed(value string) error {
	return t.Hold.Unlock(core.Unlock{Finish: &store.Finish{Value: value, CalledAt: t.calledAt, Keep: t.policy.Keep, Until: t.periodEnd}})
}

// Fail unlocks, and leaves the text of the work's error if the caller keeps failures.
func (t *Turn) Fail(failure error) error {
	if t.policy.KeepFailure == 0 || stopped(t.Hold) || t.pastDeadline() {
		return t.Hold.Unlock(core.Unlock{}) // The error of work that was told to stop says nothing about the next try.
	}
	text := failure.Error()
	if len(text) > longestFailure {
		text = strings.ToValidUTF8(text[:longestFailure], "") + "…"
	}
	finish := &store.Finish{Failed: true, Value: text, CalledAt: t.calledAt, Keep: t.policy.KeepFailure, Until: t.periodEnd}
	return t.Hold.Unlock(core.Unlock{Finish: finish})
}

// pastDeadline reports whether the work's context is about to end. Work that gives its deadline
// to a socket can fail for that before the context's own timer has fired.
func (t *Turn) pastDeadline() bool {
	clock := t.Hold.ID().Env.Sched
	deadline, has := t.Hold.Context().Deadline()
	return has && !clock.Time(clock.Now()).Before(deadline)
}

// stopped reports whether the work under h has been told to stop, or would be if a timer were not late.
func stopped(h *hold.Hold) bool { return !h.Held() || h.Context().Err() != nil }
