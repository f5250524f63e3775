// Package hold is what a caller gets for a lock: a context that ends with the hold, a place among
// the holds around it, and the calls that extend, transfer or end it.
//
// A [Hold] is two objects. The engine refers only to its [State], so a Hold that its caller has
// dropped can be collected, and reported.
package hold

import (
	"context"
	"iter"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

// A Hold is one acquisition of a lock, or a group of them from All.
type Hold struct {
	// Handle is what the API has given its caller for the Hold.
	Handle any

	// ctx is nil until it is asked for, which most holds are spared.
	ctx context.Context
	// span has the values that a Tracer has added to the context, if any. They lead to no other context's.
	span *Span

	state *State
	outer *Hold // the innermost hold in the context that it was acquired with
	group *group
}

// A group is the holds that make up one from All.
type group struct {
	members []*Hold
	byID    map[ID]*Hold
}

// New returns a hold that is yet to be asked for. parent is the hold that it re-enters, and
// call the span of the call that asks; either may be nil.
func New(ctx context.Context, env *Env, parent *Hold, call *Span) *Hold {
	h := &Hold{state: &State{env: env, base: parentOf(ctx)}, outer: From(ctx)}
	s := h.state
	s.core.Caller, s.handle = s, h
	if parent != nil {
		s.rarely().parent = parent.state
	}
	if call != nil {
		s.rarely().span = &Span{Context: call.Context, values: call.values}
	}
	return h
}

// Core is the hold as the core knows it. A group has none.
func (h *Hold) Core() *core.Hold { return &h.state.core }

// State is the part of the hold that the engine refers to.
func (h *Hold) State() *State { return h.state }

// ID is that of the lock. A group has none.
func (h *Hold) ID() ID { return ID{h.state.env, h.state.key()} }

// Name is that of the lock. A group has none.
func (h *Hold) Name() string { return h.state.name() }

// Outer returns the hold that h's context descends from, or nil.
func (h *Hold) Outer() *Hold { return h.outer }

// Members returns those of a group, or nil.
func (h *Hold) Members() []*Hold {
	if h.group == nil {
		return nil
	}
	return h.group.members
}

// Singles yields h's members, or else h.
func (h *Hold) Singles() iter.Seq[*Hold] {
	return func(yield func(*Hold) bool) {
		if h.group == nil {
			yield(h)
			return
		}
		for _, m := range h.group.members {
			if !yield(m) {
				return
			}
		}
	}
}

// On returns h, or its member, if that is a hold on the given lock.
func (h *Hold) On(id ID) *Hold {
	if h.group != nil {
		return h.group.byID[id]
	} else if h.ID() == id {
		return h
	}
	return nil
}

// Under returns a live hold of env that ctx descends from, or nil.
func Under(ctx context.Context, env *Env) *Hold {
	for outer := From(ctx); outer != nil; outer = outer.outer {
		for h := range outer.Singles() {
			if h.state.env == env && h.Held() {
				return h
			}
		}
	}
	return nil
}

// Done is closed when the hold ends.
func (h *Hold) Done() <-chan struct{} { return h.state.doneChannel() }

// Held reports whether Err is nil.
func (h *Hold) Held() bool { return h.check() == nil }

// Err says why the hold has ended, if it has.
func (h *Hold) Err() error { return explained(h.check()) }

// check reads the clock, since after a pause the engine's timer may not have fired yet.
func (h *Hold) check() error {
	for single := range h.Singles() {
		// Whoever has ended a member may not have got as far as ending its group.
		if err := single.state.check(); err != nil {
			h.state.end(err)
		}
	}
	return h.state.ended()
}

// Revoked reports whether the hold has been asked to stop.
func (h *Hold) Revoked() bool { return h.state.peek().revocation != nil }

// ValidUntil is when the hold will be lost unless it is renewed first.
func (h *Hold) ValidUntil() (earliest time.Time) {
	for single := range h.Singles() {
		s := single.state
		if until := s.env.Sched.Time(time.Duration(s.deadline.Load())); earliest.IsZero() || until.Before(earliest) {
			earliest = until
		}
	}
	return earliest
}
