package hold

import (
	"context"
	"errors"
	"slices"
)

// Start follows a hold's grant. A context that is to outlast its parent is made now, since it must see each end as that comes.
func (h *Hold) Start() {
	if writes := h.outlasts(); len(writes) > 0 && h.state.base.done != nil {
		h.setContext(h.outlast(writes))
	}
}

// Context returns the one to work under. It is made when it is first asked for, and ends as it would have
// if it had been made at the grant. Nobody gets it before the hold's end would cancel it.
func (h *Hold) Context() context.Context {
	s := h.state
	s.deriving.Lock()
	defer s.deriving.Unlock()
	if h.ctx != nil {
		return (*holdContext)(h)
	}
	h.setContext(context.WithCancelCause(&s.base))
	if s.hasStoppedFirst() {
		// The parent may have ended since, and have given that context its own cause.
		h.setContext(context.WithCancelCause(neverEnding{s.base.Context}))
	}
	return (*holdContext)(h)
}

func (h *Hold) setContext(ctx context.Context, cancel context.CancelCauseFunc) {
	h.ctx = ctx
	h.state.cancelOnEnd(cancel)
}

// NewGroup returns one hold that is made of several, which have started.
func NewGroup(ctx context.Context, members []*Hold) *Hold {
	h := New(ctx, members[0].state.env, nil, nil)
	h.group = &group{members: members, byID: make(map[ID]*Hold, len(members))}
	h.state.members, h.state.handle, h.span = int32(len(members)), nil, members[0].span
	h.Start()
	h.Context() // Its members may stop it for several reasons, of which the context is to have the first.
	for _, m := range members {
		h.group.byID[m.ID()] = m
		m.state.join(h.state)
	}
	return h
}

// outlasts returns the holds whose Unlock does not end h's context. Those are the ones of the
// same grant around a read that is inside a write, and the groups that they are in.
func (h *Hold) outlasts() (writes map[*State]bool) {
	for single := range h.Singles() {
		read, around := single.state, single.state.Parent()
		if around == nil || read.core.Mode().Exclusive() || !around.core.Mode().Exclusive() {
			continue
		}
		if writes == nil {
			writes = make(map[*State]bool)
		}
		for ; around != nil && around.core.SharesGrant(&read.core); around = around.Parent() {
			writes[around] = true
			if group := around.peek().group; group != nil {
				writes[group] = true
			}
		}
	}
	return writes
}

// outlast makes a context that ends as h's parent context would if writes were never unlocked.
//
// Unlocking a write ends every context between it and h, so those no longer pass anything on. The holds
// around h therefore end this context themselves, and at once. What the application cancels comes by a goroutine.
func (h *Hold) outlast(writes map[*State]bool) (context.Context, context.CancelCauseFunc) {
	base, sched := h.state.base.Context, h.state.env.Sched
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(base))
	stopTimer := func() {}
	if deadline, ok := base.Deadline(); ok {
		ctx, stopTimer = context.WithDeadline(ctx, deadline)
	}

	var around []*State
	outermostWrite := 0
	for outer := h.outer; outer != nil; outer = outer.outer {
		if writes[outer.state] {
			outermostWrite = len(around)
		}
		around = append(around, outer.state)
	}
	state := h.state // The goroutine must not keep h from being collected.
	for i, s := range around {
		s.addFollower(follower{state: state, cancel: cancel, lossOnly: writes[s] || i > outermostWrite})
	}

	sched.Go(func() {
		for parent := base; sched.Wait(ctx.Done(), parent.Done(), nil) == 1; {
			unlocked, ok := context.Cause(parent).(released) //nolint:errorlint // Only a hold's own cause counts.
			switch {
			case ok && writes[unlocked.state]:
				parent = unlocked.state.base.Context
			case errors.Is(parent.Err(), context.DeadlineExceeded):
				parent = context.Background() // The context has that deadline too, and ends with the right error.
			default:
				cancel(context.Cause(parent))
			}
		}
		stopTimer()
		for _, s := range around {
			s.removeFollower(state)
		}
	})
	return ctx, cancel
}

func (s *State) addFollower(f follower) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rarely().followers = append(s.rarely().followers, f)
}

func (s *State) removeFollower(state *State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rare.followers = slices.DeleteFunc(s.rare.followers, func(f follower) bool { return f.state == state })
}
