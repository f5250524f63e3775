package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/hold"
)

// All returns a Locker that takes all of locks or none. They may be of any kinds
// and Clients, in any order, and one that is given twice is taken once. Its hold
// ends if any member is lost, and its context re-enters each of them.
//
// A call's options apply to every member, except that [Wait] bounds the whole,
// and a member's own Wait is ignored. [Fenced] belongs on the members, whose
// tokens [TokenOf] gives. A member's [Lease], [MaxHold] and [MinHold] count from
// the grant of the whole.
func All(locks ...Locker) Locker {
	all := &several{}
	seen := make(map[hold.ID]*lock)
	for _, l := range locks {
		if isNil(l) {
			return &several{err: invalid("All was given a nil Locker")}
		}
		parts := l.parts()
		if parts.takesAny {
			return &several{err: invalid("All cannot take a Locker from Any")}
		} else if parts.err != nil {
			return &several{err: parts.err}
		}
		for _, part := range parts.locks {
			switch twin := seen[part.id()]; {
			case twin == nil:
				seen[part.id()], all.locks = part, append(all.locks, part)
			case twin.target != part.target || twin.opts.terms != part.opts.terms || twin.target.Permits > 0:
				return &several{err: invalidFor(part.name, "All was given it twice, in ways that cannot be taken as one")}
			}
		}
	}
	if len(all.locks) == 0 || len(all.locks) > maxMembers {
		all.err = invalid("All takes 1 to %d locks, not %d", maxMembers, len(all.locks))
	}
	return all
}

// Any returns a Locker that takes exactly one of locks: one that the caller holds already, or
// else the first in the list that is free, or else the first to come free. [Hold.Name] says which.
// They may be of any kinds and Clients, but not from [All]; nor can All take an Any.
//
// A call's options apply to every member, and a member's own [Wait] is ignored.
func Any(locks ...Locker) Locker {
	choice := &several{takesAny: true}
	for _, l := range locks {
		if isNil(l) {
			return &several{err: invalid("Any was given a nil Locker")}
		}
		parts := l.parts()
		if !parts.takesAny && len(parts.locks) > 1 {
			return &several{err: invalid("Any cannot choose a Locker from All")}
		} else if parts.err != nil {
			return &several{err: parts.err}
		}
		choice.locks = append(choice.locks, parts.locks...)
	}
	if len(choice.locks) == 0 || len(choice.locks) > maxChoices {
		choice.err = invalid("Any takes 1 to %d locks, not %d", maxChoices, len(choice.locks))
	}
	return choice
}

// several is the Locker of All and Any.
type several struct {
	locks    []*lock
	takesAny bool
	err      error
}

func (s *several) parts() several { return *s }

func (s *several) Lock(ctx context.Context, opts ...Option) (*Hold, error) {
	return s.take(ctx, false, opts)
}

func (s *several) TryLock(ctx context.Context, opts ...Option) (*Hold, error) {
	return s.take(ctx, true, opts)
}

func (s *several) Do(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return do(ctx, s, fn, opts)
}

func (s *several) take(ctx context.Context, try bool, opts []Option) (*Hold, error) {
	call := noOptions.with(opts...)
	if s.err != nil {
		return nil, s.err
	} else if call.terms.Fenced && !s.takesAny {
		return nil, invalid("All has no one token: make its members Fenced")
	}
	requests := make([]*client.Request, len(s.locks))
	for i, l := range s.locks {
		r, _, err := l.request(try, opts)
		if err != nil {
			return nil, err
		}
		requests[i] = &r
	}
	if s.takesAny {
		return newHold(client.AcquireAny(ctx, requests, call.patience(try)))
	}
	return newHold(client.AcquireAll(ctx, requests, call.patience(try)))
}
