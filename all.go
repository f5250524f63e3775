package redlatch

import (
	"cmp"
	"context"
	"slices"

	"github.com/redlatch/redlatch/internal/driver"
)

// All returns a Locker that takes all of locks or none. They may be of any kinds
// and Clients, in any order, and one that is given twice is taken once. Its hold
// ends if any member is lost, and its context re-enters each of them.
//
// A call's options apply to every member, except that [Wait] bounds the whole,
// and a member's own Wait is ignored. [Fenced] belongs on the members, whose
// tokens [TokenOf] gives.
func All(locks ...Locker) Locker {
	a := &all{}
	seen := make(map[lockID]*lock)
	for _, l := range locks {
		if isNil(l) {
			return &all{err: invalid("All was given a nil Locker")}
		}
		parts, err := l.parts()
		if err != nil {
			return &all{err: err}
		}
		for _, part := range parts {
			switch twin := seen[part.id()]; {
			case part.err != nil:
				return &all{err: part.err}
			case twin == nil:
				seen[part.id()] = part
				a.locks = append(a.locks, part)
			case twin.target != part.target || twin.opts.terms != part.opts.terms || twin.target.Permits > 0:
				return &all{err: failure(part.name, ErrInvalid, "All was given it twice, in ways that cannot be taken as one")}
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
	call := applied(opts)
	switch {
	case a.err != nil:
		return nil, a.err
	case call.terms.Fenced:
		return nil, invalid("All has no one token: make its members Fenced")
	}
	members := make([]*member, len(a.locks))
	for i, l := range a.locks {
		r, err := l.request(try, opts)
		if err != nil {
			return nil, err
		}
		members[i] = &member{request: r}
	}
	g := multiAcquire{members: slices.SortedStableFunc(slices.Values(members), func(a, b *member) int {
		return cmp.Compare(a.target.Key, b.target.Key)
	})}
	// Each member's client has a clock of its own.
	for _, m := range members {
		m.single, m.deadline = call.bounds(try, m.began)
	}

	if failed := g.run(ctx); failed != nil {
		discard(g.members)
		return failed.conclude(ctx, nil, failed.err)
	}
	return newGroup(ctx, members), nil
}

// newGroup makes one hold of the members' holds.
func newGroup(ctx context.Context, members []*member) *Hold {
	h := newHold(ctx, nil)
	u := &union{byName: make(map[lockID]*Hold, len(members)), depth: members[0].hold.Depth()}
	var states, downgraded []*holdState
	for _, m := range members {
		u.members, u.byName[m.id()], u.depth = append(u.members, m.hold), m.hold, min(u.depth, m.hold.Depth())
		if states = append(states, m.hold.state); m.hold.state.downgrades {
			downgraded = append(downgraded, m.hold.state)
		}
	}
	h.union, h.state.members = u, &states
	h.derive(downgraded...)
	for _, m := range members {
		m.hold.state.join(h.state)
		m.announce(m.hold)
	}
	if first := members[0].hold.state.span(); first != nil {
		h.ctx.Context = driver.Overlay(h.ctx.Context, first.added)
	}
	return h
}
