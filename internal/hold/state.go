package hold

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
)

// A State is the part of a Hold that the engine refers to, and is its engine.Holder.
type State struct {
	core     core.Hold
	env      *Env          // for a group, its first member's
	base     parentContext // the one that it was acquired with
	deadline atomic.Int64  // a core.Instant
	members  int32         // how many, if it is a group

	// deriving is held while the hold's context is made. That may run the application's code, so it cannot be mu.
	deriving sync.Mutex

	mu       sync.Mutex
	unlocked bool
	report   reportState
	// stoppedFirst is true if it was ended or revoked before its context was made, and before its parent context ended.
	stoppedFirst bool
	cancel       context.CancelCauseFunc // nil until its context is made
	done         chan struct{}           // made when it is first asked for
	err          error                   // why it has ended
	rare         *rare
	handle       *Hold // until the first renewal
}

// rare is what most holds never need.
type rare struct {
	parent     *State // the hold that it re-enters
	group      *State // the one that it is a member of
	followers  []follower
	revocation error
	label      string // for the history, since a leader's owner has none
	// span is that of the call until the hold is announced, with no end, and then the hold's own.
	span *Span
}

// A follower is a context that descends from a hold, but that package context does not end with it.
type follower struct {
	state    *State
	cancel   context.CancelCauseFunc
	lossOnly bool
}

// rarely needs the mutex, once the hold is shared.
func (s *State) rarely() *rare {
	if s.rare == nil {
		s.rare = &rare{}
	}
	return s.rare
}

func (s *State) peek() rare {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rare == nil {
		return rare{}
	}
	return *s.rare
}

func (s *State) key() string  { return s.core.Owner().Key }
func (s *State) name() string { return s.env.Name(s.key()) }

// Core is the hold as the core knows it.
func (s *State) Core() *core.Hold { return &s.core }

// Parent returns the hold that s re-enters, or nil.
func (s *State) Parent() *State { return s.peek().parent }

// HasEnded reports whether the hold has ended. Unlike Hold.Held, it does not read the clock.
func (s *State) HasEnded() bool { return s.ended() != nil }

// released is the end of a hold that was not lost. It is put into words only when it is
// looked at, which saves each Unlock the allocations.
type released struct{ state *State }

func (r released) Unwrap() error { return r.state.env.Export(explained(r)) }
func (r released) Error() string { return r.Unwrap().Error() }

// alreadyUnlocked is released in words.
type alreadyUnlocked released

func (alreadyUnlocked) Unwrap() error          { return fault.ErrNotHeld }
func (u alreadyUnlocked) Is(target error) bool { return target == released(u) }

func (u alreadyUnlocked) Error() string {
	if n := u.state.members; n > 0 {
		return fmt.Sprintf("redlatch: %d locks: already unlocked", n)
	}
	return "already unlocked"
}

// explained returns the end of a hold as an error that can be exported.
func explained(end error) error {
	switch r, ok := end.(released); { //nolint:errorlint // Only the bare one needs this.
	case !ok:
		return end
	case r.state.members > 0:
		return alreadyUnlocked(r) // A group has no name.
	default:
		return fault.New(r.state.name(), fault.ErrNotHeld, "%w", alreadyUnlocked(r))
	}
}

func isLoss(end error) bool {
	_, isFault := end.(*fault.Fault) //nolint:errorlint // To look inside the end of a released hold would allocate.
	return isFault && fault.Is(end, fault.ErrLost)
}

// stopContexts ends the hold's context and those of its followers. It needs the mutex.
func (s *State) stopContexts(why error) {
	cause := why
	if _, lazy := why.(released); !lazy { //nolint:errorlint // Only the bare one exports itself.
		cause = s.env.Export(why)
	}
	if s.cancel != nil {
		s.cancel(cause)
	} else if !s.base.hasEnded() {
		s.stoppedFirst = true
	}
	if s.rare == nil {
		return
	}
	for _, f := range s.rare.followers {
		if !f.lossOnly || isLoss(why) {
			f.cancel(cause)
		}
	}
}

// end does nothing if the hold has ended already.
func (s *State) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return
	}
	s.err = err
	s.stopContexts(err)
	if s.done != nil {
		close(s.done)
	}
	if s.rare != nil && s.rare.group != nil {
		s.rare.group.end(err)
	}
}

// revoke ends the hold's context, and leaves the hold live. It does nothing if the hold has ended.
func (s *State) revoke(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return
	}
	s.rarely().revocation = err
	s.stopContexts(err)
	if s.rare.group != nil {
		s.rare.group.revoke(err)
	}
}

// cancelOnEnd gives the hold its context's cancel function. It may have been stopped already.
func (s *State) cancelOnEnd(cancel context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel = cancel
	why := s.err
	if s.rare != nil {
		why = cmp.Or(s.rare.revocation, why)
	}
	if why != nil {
		s.stopContexts(why)
	}
}

func (s *State) hasStoppedFirst() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stoppedFirst
}

// join makes s a member of group, which is stopped when s is.
func (s *State) join(group *State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rarely().group = group
	if s.rare.revocation != nil {
		group.revoke(s.rare.revocation)
	}
	if s.err != nil {
		group.end(s.err)
	}
}

// markUnlocked reports whether this is the hold's first Unlock.
func (s *State) markUnlocked() (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, s.unlocked = !s.unlocked, true
	return first
}

func (s *State) isUnlocked() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.unlocked
}

func (s *State) doneChannel() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done == nil {
		s.done = make(chan struct{})
		if s.err != nil {
			close(s.done)
		}
	}
	return s.done
}

func (s *State) ended() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// check is ended for a hold on one lock, and first ends it if its deadline has passed.
func (s *State) check() error {
	if e := s.env.Engine; int64(e.Now()) >= s.deadline.Load() && s.ended() == nil {
		e.Step(s.key(), core.Tick{})
	}
	return s.ended()
}
