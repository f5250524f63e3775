package redlatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// firstGrip is how long All at first waits for one lock while holding others.
const firstGrip = 250 * time.Millisecond

// All returns a Locker that takes all of locks or none. They may be of any kinds
// and Clients, in any order, and one that is given twice is taken once. Its hold
// ends if any member is lost, and its context re-enters each of them.
//
// A call's options apply to every member, except that [Wait] bounds the whole,
// and a member's own Wait is ignored. [Fenced] belongs on the members, whose
// tokens [Hold.Members] gives.
func All(locks ...Locker) Locker {
	a := &all{}
	seen := make(map[lockID]*lock)
	for _, l := range locks {
		if l == nil {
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

// A member is one lock of a call to All.
type member struct {
	*request
	hold *Hold
	err  error
}

// A gathering is one call to All.
type gathering struct {
	members []*member // by key
	once    bool
	limit   time.Time
}

func (a *all) take(ctx context.Context, try bool, opts []Option) (*Hold, error) {
	call := applied(opts)
	switch {
	case a.err != nil:
		return nil, a.err
	case call.fenced:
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
	g := gathering{members: slices.SortedStableFunc(slices.Values(members), func(a, b *member) int {
		return cmp.Compare(a.target.Key, b.target.Key)
	})}
	g.once, g.limit = call.bounds(try, members[0].began)

	if failed := g.gather(ctx); failed != nil {
		g.release(g.members, ctx.Err() == nil && errors.Is(failed.err, ErrBusy))
		return failed.conclude(ctx, nil, failed.err)
	}
	return unite(ctx, members), nil
}

// gather takes every lock, or returns the member that ended the attempt.
//
// It asks for all at once, and then waits for the first that is busy while
// holding only those before it, which cannot deadlock with another All. To be
// safe from callers who nest locks in another order, it lets those go too after
// a while; and so that it is not starved, that while keeps doubling.
func (g *gathering) gather(ctx context.Context) *member {
	for grip := firstGrip; ; {
		i := g.tryMissing(ctx)
		if i < 0 {
			return nil
		}
		m := g.members[i]
		if !g.waitsFor(m) {
			return m
		}
		g.release(g.members[i+1:], false)
		if i > 0 {
			m.wait(ctx, earliest(g.limit, time.Now().Add(grip+jitter(grip/2))))
			if m.err == nil {
				continue
			} else if !g.waitsFor(m) {
				return m
			}
			g.release(g.members[:i], false)
			grip = min(2*grip, time.Minute)
		}
		if m.wait(ctx, g.limit); m.err != nil {
			return m
		}
	}
}

func (g *gathering) waitsFor(m *member) bool {
	m.once, m.limit = g.once, g.limit
	return m.goesOn(m.err)
}

func (m *member) wait(ctx context.Context, limit time.Time) {
	m.once, m.limit = false, limit
	m.hold, m.err = m.acquire(ctx)
}

// tryMissing makes one attempt on each lock that is not held. It returns the
// index of a member that failed for good, or else of the first that failed, or -1.
func (g *gathering) tryMissing(ctx context.Context) int {
	var wg sync.WaitGroup
	for _, m := range g.members {
		if m.hold == nil {
			m.once, m.limit = true, g.limit
			wg.Go(func() { m.hold, m.err = m.acquire(ctx) })
		}
	}
	wg.Wait()
	first := -1
	for i, m := range g.members {
		if m.hold != nil && !m.hold.Held() {
			// Its lease ran out while the others were being taken.
			_ = m.hold.unlock(false)
			m.hold, m.err = nil, refusal(m.name, tooLate)
		}
		if m.err != nil && !errors.Is(m.err, ErrBusy) && !outage(m.err) {
			return i
		}
		if m.err != nil && (first < 0 || g.once && outage(m.err)) {
			first = i
		}
	}
	return first
}

func (g *gathering) release(members []*member, wait bool) {
	var holds []*Hold
	for _, m := range members {
		if m.hold != nil {
			holds, m.hold = append(holds, m.hold), nil
		}
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = each(holds, func(h *Hold) error { return h.unlock(wait) })
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

func earliest(limit, t time.Time) time.Time {
	if limit.IsZero() || t.Before(limit) {
		return t
	}
	return limit
}

// unite makes one hold of the members' holds.
func unite(ctx context.Context, members []*member) *Hold {
	h := newHold(ctx)
	var downgraded []*tenure
	h.byName = make(map[lockID]*Hold, len(members))
	h.depth = members[0].hold.depth
	for _, m := range members {
		h.members = append(h.members, m.hold)
		h.byName[m.id()] = m.hold
		h.depth = min(h.depth, m.hold.depth)
		if m.hold.downgrades() {
			downgraded = append(downgraded, m.hold.tenure)
		}
	}
	h.derive(downgraded...)
	for _, m := range members {
		m.hold.mu.Lock()
		m.hold.group = h
		lost := m.hold.err
		m.hold.mu.Unlock()
		if lost != nil {
			h.end(lost)
		}
		m.hold.announce(m.request)
	}
	return h
}
