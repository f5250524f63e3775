package redlatch

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

const (
	maxChoices = 1000
	// firstAnswer is how long a member's server may be silent before the next member is tried.
	firstAnswer = 250 * time.Millisecond
)

// Any returns a Locker that takes exactly one of locks: one that the caller holds already, or
// else the first in the list that is free, or else the first to come free. [Hold.Name] says which.
// They may be of any kinds and Clients, but not from [All]; nor can All take an Any.
//
// A call's options apply to every member, and a member's own [Wait] is ignored.
func Any(locks ...Locker) Locker {
	a := &anyOf{}
	for _, l := range locks {
		if isNil(l) {
			return &anyOf{err: invalid("Any was given a nil Locker")}
		}
		parts, err := l.parts()
		if inner, ok := l.(*anyOf); ok {
			parts, err = inner.locks, inner.err
		} else if len(parts) > 1 {
			err = invalid("Any cannot choose a Locker from All")
		}
		if a.locks = append(a.locks, parts...); err != nil {
			return &anyOf{err: err}
		}
	}
	if len(a.locks) == 0 || len(a.locks) > maxChoices {
		a.err = invalid("Any takes 1 to %d locks, not %d", maxChoices, len(a.locks))
	}
	return a
}

type anyOf struct {
	locks []*lock
	err   error
}

func (a *anyOf) parts() ([]*lock, error) { return nil, invalid("All cannot take a Locker from Any") }

func (a *anyOf) Lock(ctx context.Context, opts ...Option) (*Hold, error) {
	return a.take(ctx, false, opts)
}

func (a *anyOf) TryLock(ctx context.Context, opts ...Option) (*Hold, error) {
	return a.take(ctx, true, opts)
}

func (a *anyOf) Do(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return do(ctx, a, fn, opts)
}

func (a *anyOf) take(ctx context.Context, try bool, opts []Option) (*Hold, error) {
	if a.err != nil {
		return nil, a.err
	}
	call := applied(opts)
	var held, others []*member
	for _, l := range a.locks {
		r, err := l.request(try, opts)
		if err != nil {
			return nil, err
		}
		m := &member{request: r}
		m.single, m.deadline = call.bounds(try, r.began)
		if r.alternative = true; r.wouldReenter(ctx) {
			held = append(held, m)
		} else {
			others = append(others, m)
		}
	}
	m := choose(ctx, slices.Concat(held, others))
	return m.conclude(ctx, m.hold, m.err)
}

// wouldReenter reports whether ctx has a live hold that r can nest in.
func (r *request) wouldReenter(ctx context.Context) bool {
	for outer, _ := HoldFrom(ctx); outer != nil; outer = outer.outer {
		if parent := outer.on(r.id()); parent != nil && parent.Held() {
			return r.target.Permits == 0 && r.mayNest(parent) == nil
		}
	}
	return false
}

// choose returns the member that it has taken, or else the one whose error ends the call.
//
// It tries them one at a time, since a caller that took several at once, however briefly,
// would turn away others for whom one was left.
func choose(ctx context.Context, members []*member) *member {
	var candidates []*member
	for i, m := range members {
		if i > 0 {
			m.excused = members[i-1].excused
		}
		// Neither a Wait nor the limit on a silent server is to count once for each member.
		late := len(candidates) > 0 && m.deadline != 0 && m.client.engine.Now() >= m.callLimit()
		if i := slices.IndexFunc(candidates, func(c *member) bool { return outage(c.err) && c.sharesServer(ctx, m) }); i >= 0 {
			m.err = candidates[i].err
		} else if late {
			break
		} else {
			m.tryBriefly(ctx)
		}
		switch {
		case is(m.err, ErrBusy) || outage(m.err):
			candidates = append(candidates, m)
		case !is(m.err, ErrDeadlock): // One that the caller cannot have twice leaves the others.
			return m
		}
	}
	if len(candidates) == 0 {
		return members[0]
	}
	if slices.ContainsFunc(candidates, (*member).worthWaiting) {
		if m := race(ctx, candidates); m != nil {
			return m
		}
	}
	// A lock that Redis could not be asked about may be free, so that is not ErrBusy.
	return candidates[max(slices.IndexFunc(candidates, func(m *member) bool { return outage(m.err) }), 0)]
}

// sharesServer reports whether two members' locks are in one place.
func (m *member) sharesServer(ctx context.Context, other *member) bool {
	return m.client == other.client && (m.client.quorum || m.client.nodes[0].Router().Together(ctx, m.target.Key, other.target.Key))
}

// tryBriefly is try, but a call that can wait for m later does not wait for a silent server now.
func (m *member) tryBriefly(ctx context.Context) {
	if m.single {
		m.try(ctx)
		return
	}
	// An attempt that is past its limit still has core.Grace for its answer.
	m.once, m.limit = true, m.client.engine.Now().Add(firstAnswer-core.Grace)
	if m.deadline != 0 {
		m.limit = min(m.limit, m.callLimit())
	}
	m.hold, m.err = m.traced(ctx, m.acquire)
}

// race waits for all members at once, and returns the first that is granted or fails for good.
// It returns nil if the wait has run out.
func race(ctx context.Context, members []*member) (first *member) {
	var decided sync.Once
	var wg sync.WaitGroup
	stops := make([]context.CancelFunc, len(members))
	for i, m := range members {
		m.waitCtx, stops[i] = context.WithCancel(cmp.Or(m.waitCtx, context.Background()))
		defer stops[i]()
	}
	for _, m := range members {
		wg.Go(func() {
			if m.wait(ctx, 0); is(m.err, ErrBusy) || outage(m.err) {
				return
			}
			decided.Do(func() {
				first = m
				for _, stop := range stops {
					stop()
				}
			})
			if m != first {
				discard([]*member{m})
			}
		})
	}
	wg.Wait()
	return first
}
