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
// tokens [TokenOf] gives. A member's [Lease], [MaxHold] and [MinHold] count from the grant of the whole.
func All(locks ...Locker) Locker {
	a := &all{}
	seen := make(map[hold.ID]*lock)
	for _, l := range locks {
		if isNil(l) {
			return &all{err: invalid("All was given a nil Locker")}
		}
		parts, err := l.parts()
		if err != nil {
			return &all{err: err}
		}
		for _, part := range parts {
			if part.err != nil {
				return &all{err: part.err}
			}
			switch twin := seen[part.id()]; {
			case twin == nil:
				seen[part.id()] = part
				a.locks = append(a.locks, part)
			case twin.target != part.target || twin.opts.terms != part.opts.terms || twin.target.Permits > 0:
				return &all{err: invalidFor(part.name, "All was given it twice, in ways that cannot be taken as one")}
			}
		}
	}
	if len(a.locks) == 0 || len(a.locks) > maxMembers {
		a.err = invalid("All takes 1 to %d locks, not %d", maxMembers, len(a.locks))
	}
	return a
}

type all struct {
	locks []*lock
	err   error
}

func (a *all) parts() ([]*lock, error) { return a.locks, a.err }

func (a *all) Lock(ctx context.Context, opts ...Option) (*Hold, error) {
	return a.take(ctx, false, opts)
}

func (a *all) TryLock(ctx context.Context, opts ...Option) (*Hold, error) {
	return a.take(ctx, true, opts)
}

func (a *all) Do(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return do(ctx, a, fn, opts)
}

func (a *all) take(ctx context.Context, try bool, opts []Option) (*Hold, error) {
	if a.err != nil {
		return nil, a.err
	}
	if applied(opts).terms.Fenced {
		return nil, invalid("All has no one token: make its members Fenced")
	}
	requests, patience, err := requestsOf(a.locks, try, opts)
	if err != nil {
		return nil, err
	}
	return newHold(client.AcquireAll(ctx, requests, patience))
}
