package hold

import (
	"cmp"
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/fault"
)

// This file has what a caller can do with a hold. A group's members all begin before any is
// waited for, so that their calls share batches.

// begin gives the hold's lock the event that is made for a new call.
func (s *State) begin(event func(*core.Waiter) core.Event) *engine.Call {
	call := s.env.Engine.NewCall()
	call.Origin = s
	s.env.Engine.Step(s.key(), event(&call.Waiter))
	return call
}

// await returns the error of a call that has begun.
func (s *State) await(ctx context.Context, call *engine.Call) error {
	cancelled := s.env.Engine.Await(s.key(), call, ctx.Done(), nil, nil)
	err := fault.Of(s.name(), call.Failure)
	if err != nil && cancelled {
		return s.env.Stopped(ctx, s.name(), err)
	}
	return err
}

// graver returns the first error, unless the second is a loss and the first is not.
func graver(a, b error) error {
	if a == nil || isLoss(b) && !isLoss(a) {
		return b
	}
	return a
}

// renew has each of h's locks take an event that is answered with a renewal.
func (h *Hold) renew(ctx context.Context, event func(*core.Waiter, *core.Hold) core.Event) (err error) {
	for single := range h.Singles() {
		if err := cmp.Or(single.Err(), single.state.env.Stopped(ctx, single.Name(), nil)); err != nil {
			return err
		}
	}
	var calls []*engine.Call
	for single := range h.Singles() {
		calls = append(calls, single.state.begin(func(w *core.Waiter) core.Event { return event(w, single.Core()) }))
	}
	for single := range h.Singles() {
		failed := single.state.await(ctx, calls[0])
		err, calls = graver(err, cmp.Or(single.Err(), failed)), calls[1:]
	}
	return err
}

// Extend makes the lease at least d from now.
func (h *Hold) Extend(ctx context.Context, d time.Duration) error {
	return h.renew(ctx, func(w *core.Waiter, h *core.Hold) core.Event { return core.Extend{Waiter: w, Hold: h, Lease: d} })
}

// Show changes the value that a leader shows.
func (h *Hold) Show(ctx context.Context, value string) error {
	return h.renew(ctx, func(w *core.Waiter, h *core.Hold) core.Event { return core.Show{Waiter: w, Hold: h, Value: value} })
}

// Expel loses a reader that shares its grant with others, and reports whether it has.
func (h *Hold) Expel() bool {
	call := h.state.begin(func(w *core.Waiter) core.Event { return core.Expel{Waiter: w, Hold: h.Core()} })
	return h.state.await(context.Background(), call) == nil
}

// Transfer ends the hold and leaves the lock in Redis. With local, Redis is not told.
func (h *Hold) Transfer(ctx context.Context, local bool) (*core.Ticket, error) {
	s := h.state
	if err := cmp.Or(h.Err(), s.env.Stopped(ctx, s.name(), nil)); err != nil {
		return nil, err
	}
	if s.peek().group != nil {
		return nil, fault.New(s.name(), fault.ErrInvalid, "a member of All cannot be transferred")
	}
	call := s.begin(func(w *core.Waiter) core.Event { return core.Transfer{Waiter: w, Hold: &s.core, Local: local} })
	if err := s.await(ctx, call); err != nil {
		return nil, cmp.Or(h.Err(), err)
	}
	s.reportEnd("transfer", s.timeForHistory(), nil)
	return call.Ticket, nil
}

// Unlock ends the hold. how says whether it was used, and what its work has come to.
func (h *Hold) Unlock(how core.Unlock) error {
	if h.group == nil {
		return h.state.beginUnlock(how).finish()
	}
	first := h.state.markUnlocked()
	if !first {
		return explained(released{h.state})
	}
	// The work is told to stop before anybody else can be let in.
	ended := h.Err()
	h.state.end(released{h.state})
	var unlocks []unlocking
	for _, m := range h.group.members {
		unlocks = append(unlocks, m.state.beginUnlock(how))
	}
	var err error
	for _, u := range unlocks {
		err = graver(err, u.finish())
	}
	return cmp.Or(ended, err)
}

// An unlocking is an Unlock that has begun.
type unlocking struct {
	state *State
	call  *engine.Call // nil if the hold had been unlocked before
	// at is from before the release. The next holder may be in before that is answered, and must come later in the history.
	at time.Time
}

func (s *State) beginUnlock(how core.Unlock) unlocking {
	u := unlocking{state: s, at: s.timeForHistory()}
	first := s.markUnlocked()
	if first {
		u.call = s.env.Engine.NewCall()
		u.call.Origin, how.Waiter, how.Hold = s, &u.call.Waiter, &s.core
		s.env.Engine.Step(s.key(), how)
	}
	return u
}

func (u unlocking) finish() error {
	s := u.state
	if u.call == nil {
		return explained(released{s})
	}
	defer s.env.Engine.Recycle(u.call)
	err := s.await(context.Background(), u.call)
	if ended := s.ended(); isLoss(ended) || u.call.Failure.Reason == core.HoldEnded {
		return explained(ended) // It had been lost or transferred, which is reported already.
	}
	if u.call.Failure.Reason == core.Answered {
		s.env.Log.Warn("redlatch: release failed; trying on until the lease ends", "lock", s.name(), "cause", u.call.Failure.Err)
	}
	s.reportEnd("release", u.at, err)
	return err
}
