package redlatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/engine"
)

// A holdState is the part of a Hold that the engine refers to, and is its engine.Holder.
// It is apart so that a Hold which its caller has dropped can be collected, and reported.
type holdState struct {
	core   core.Hold
	client *Client       // nil for a hold from All
	base   parentContext // the one that it was acquired with
	// members are those of a hold from All.
	members  *[]*holdState
	deadline atomic.Int64 // a core.Instant

	mu     sync.Mutex
	cancel context.CancelCauseFunc
	done   chan struct{} // made when it is first asked for
	err    error
	rare   *rareState
	handle *Hold // until the first renewal

	downgrades  bool // it is a read directly inside a write
	upgradeable bool
	internal    bool // it is a part of an upgradeable read or its write, and is never reported
	unlocked    bool
	announced   bool
	recorded    bool // its grant is in the history, and its end is not yet
}

// rareState is what most holds never need. It is guarded by the hold's mutex.
type rareState struct {
	group   *holdState // the hold from All that it is a member of
	gate    *holdState // the mutex that keeps other upgradeable reads out
	revoked error
	label   string // for the history, since a leader's owner has none
	// span is that of the call until the hold is announced, with no end, and then the hold's own.
	span *span
}

func (s *holdState) rarely() *rareState {
	if s.rare == nil {
		s.rare = &rareState{}
	}
	return s.rare
}

func (s *holdState) peek() rareState {
	if s.rare == nil {
		return rareState{}
	}
	return *s.rare
}

// released is the error of a hold that ended as it should. It becomes an *Error only when it
// is asked for, which saves each Unlock an allocation.
type released struct{ hold *holdState }

func (released) Unwrap() error { return ErrNotHeld }

func (released) namesLock() {}

func (r released) asError() *Error {
	if r.hold.members != nil {
		return &Error{Err: r}
	}
	return &Error{Name: r.hold.name(), Err: r}
}

func (r released) As(target any) bool {
	e, ok := target.(**Error)
	if ok {
		*e = r.asError()
	}
	return ok
}

// exported returns a hold's error as callers get it.
func exported(err error) error {
	if r, ok := err.(released); ok { //nolint:errorlint // Only the bare one needs this.
		return r.asError()
	}
	return err
}

func (r released) Error() string {
	if r.hold.members != nil {
		return fmt.Sprintf("redlatch: %d locks: already unlocked", len(*r.hold.members))
	}
	return fmt.Sprintf("redlatch: lock %.100q: already unlocked", r.hold.name())
}

func (s *holdState) key() string  { return s.core.Owner().Key }
func (s *holdState) name() string { return s.client.name(s.key()) }

// sharesGrant reports whether s, or a member of it, is a hold of the same grant as other.
func (s *holdState) sharesGrant(other *holdState) bool {
	if s.members != nil {
		return slices.ContainsFunc(*s.members, other.sharesGrant)
	}
	return s.core.SharesGrant(&other.core)
}

// Trace implements batch.Caller.
func (s *holdState) Trace() context.Context {
	if span := s.span(); span != nil {
		return span.added
	}
	return nil
}

// context is the one that the hold was acquired with, and its span if it has one.
func (s *holdState) context() context.Context {
	if span := s.span(); span != nil {
		return span.ctx
	}
	return s.base.Context
}

func (s *holdState) span() *span {
	if s.client.tracer == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peek().span
}

// revoke ends the hold's context, and leaves the hold live.
func (s *holdState) revoke(err error) {
	s.mu.Lock()
	if s.rarely().revoked = err; s.cancel != nil {
		s.cancel(err)
	}
	group := s.rare.group
	s.mu.Unlock()
	if group != nil {
		group.revoke(err)
	}
}

// keepGate has gate unlocked when s ends, which it may have already.
func (s *holdState) keepGate(gate *holdState) {
	s.mu.Lock()
	ended := s.err != nil
	if !ended {
		s.rarely().gate = gate
	}
	s.mu.Unlock()
	if ended {
		gate.discard()
	}
}

func (s *holdState) gate() *holdState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peek().gate
}

// takeGate returns the hold's gate, if it has one, to the first caller.
func (s *holdState) takeGate() (gate *holdState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rare != nil {
		gate, s.rare.gate = s.rare.gate, nil
	}
	return gate
}

// end reports whether it was the first to end the hold.
func (s *holdState) end(err error) bool {
	s.mu.Lock()
	if s.err != nil {
		s.mu.Unlock()
		return false
	}
	if s.err = err; s.cancel != nil {
		s.cancel(err)
	}
	if s.done != nil {
		close(s.done)
	}
	group := s.peek().group
	s.mu.Unlock()
	if group != nil {
		group.end(err)
	}
	return true
}

// cancelOnEnd gives the hold its context's cancel function. It may have ended already.
func (s *holdState) cancelOnEnd(cancel context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel = cancel
	if err := cmp.Or(s.peek().revoked, s.err); err != nil {
		cancel(err)
	}
}

// join makes s a member of group, which ends when s does.
func (s *holdState) join(group *holdState) {
	s.mu.Lock()
	s.rarely().group = group
	err, revocation := s.err, s.rare.revoked
	s.mu.Unlock()
	if revocation != nil {
		group.revoke(revocation)
	}
	if err != nil {
		group.end(err)
	}
}

func (s *holdState) isRevoked() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peek().revoked != nil
}

func (s *holdState) isMember() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peek().group != nil
}

func (s *holdState) doneChannel() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.done == nil {
		if s.done = make(chan struct{}); s.err != nil {
			close(s.done)
		}
	}
	return s.done
}

func (s *holdState) ended() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// check returns why the hold has ended, if it has. It reads the clock, since after a
// pause the engine's timer may not have fired yet.
func (s *holdState) check() error {
	if s.members != nil {
		for _, m := range *s.members {
			// Whoever has ended the member may not have got as far as ending s.
			if err := m.check(); err != nil {
				s.end(err)
			}
		}
	} else if e := s.client.engine; int64(e.Now()) >= s.deadline.Load() && s.ended() == nil {
		e.Step(s.key(), core.Tick{})
	}
	return exported(s.ended())
}

// await gives the hold's lock an event, and returns the error of its call.
func (s *holdState) await(ctx context.Context, call *engine.Call, event core.Event) error {
	c := s.client
	call.Origin = s
	c.engine.Step(s.key(), event)
	interrupted := c.engine.Await(ctx, s.key(), call)
	err := errorOf(s.name(), call.Failure)
	if err != nil && interrupted {
		return c.stopped(ctx, s.name(), err)
	}
	return err
}

// discard unlocks a hold that its caller never gets.
func (s *holdState) discard() {
	if gate := s.takeGate(); gate != nil {
		defer gate.discard()
	}
	call := s.client.engine.NewCall()
	_ = s.await(context.Background(), call, core.Unlock{Waiter: &call.Waiter, Hold: &s.core, Unused: true}) // Nobody is left to tell.
}
