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
	// firstHoldTimeout is how long All at first waits for one lock while holding others.
	firstHoldTimeout = 250 * time.Millisecond
	// firstWindow is how many locks All asks for at once just after it has had to wait.
	firstWindow = 4
)

// A member is one lock of a call to All or Any.
type member struct {
	*request
	// single and deadline are the whole call's once and limit.
	single   bool
	deadline core.Instant

	hold *Hold
	err  error
}

// callLimit is when the whole call gives up, or zero.
func (m *member) callLimit() core.Instant {
	if m.deadline == 0 {
		return 0
	}
	return m.deadline.Add(m.excused)
}

// try makes one attempt.
func (m *member) try(ctx context.Context) {
	m.once, m.limit = true, m.callLimit()
	m.hold, m.err = m.traced(ctx, m.acquire)
}

// wait waits until the call's limit, or for timeout if that is above zero and ends sooner.
func (m *member) wait(ctx context.Context, timeout time.Duration) {
	m.once, m.limit = false, m.callLimit()
	if limit := m.client.engine.Now().Add(timeout); timeout > 0 && (m.limit == 0 || limit < m.limit) {
		m.limit = limit
	}
	m.hold, m.err = m.traced(ctx, m.acquire)
}

// worthWaiting reports whether the call goes on after m's attempt has failed.
func (m *member) worthWaiting() bool {
	m.once, m.limit = m.single, m.callLimit()
	return m.goesOn(m.err)
}

// A multiAcquire is one call to All.
type multiAcquire struct {
	members []*member // by key
}

// run takes every lock, or returns the member that ended the attempt.
//
// It asks for all at once, and then waits for the first that is busy while holding only
// those before it, which cannot deadlock with another All. To be safe from callers who
// nest locks in another order, it lets those go too after a while; and so that it is not
// starved, that while keeps doubling.
//
// After a wait it asks for a few locks, and then for twice as many each time. So what it
// has to give back is never much more than what it has gained, and its work is linear.
func (g *multiAcquire) run(ctx context.Context) *member {
	all := len(g.members)
	if lead := g.lead(); lead.single {
		// Single attempts that each asked for everything at once could each get a part, and all
		// fail. This way one lock decides between them.
		if lead.try(ctx); lead.err != nil {
			return lead
		}
	}
	timeout := firstHoldTimeout
	for from, window := 0, all; ; {
		to := min(from+window, all)
		failed := g.try(ctx, from, to)
		if failed < 0 && to < all {
			from, window = to, 2*window
			continue
		} else if failed < 0 {
			if failed = g.firstLapsed(); failed < 0 {
				return nil
			}
		}

		m := g.members[failed]
		if !m.worthWaiting() {
			return m
		}
		discard(g.members[failed+1:])
		from, window = failed+1, firstWindow
		if failed > 0 {
			if m.wait(ctx, timeout+jitter(timeout/2)); m.err == nil {
				continue
			} else if !m.worthWaiting() {
				return m
			}
			discard(g.members[:failed])
			from, timeout = 0, min(2*timeout, time.Minute)
		}
		if m.wait(ctx, 0); m.err != nil {
			return m
		}
	}
}

// lead returns the first member that only one caller can have, or else the first.
func (g *multiAcquire) lead() *member {
	return g.members[max(slices.IndexFunc(g.members, func(m *member) bool { return m.target.Mode.Exclusive() }), 0)]
}

// try makes one attempt on each lock in a range that is not held. It returns the index of a
// member that failed for good, or else of the first that failed, or -1.
func (g *multiAcquire) try(ctx context.Context, from, to int) int {
	var wg sync.WaitGroup
	for _, m := range g.members[from:to] {
		if m.hold == nil {
			wg.Go(func() { m.try(ctx) })
		}
	}
	wg.Wait()
	g.shareExcuses()
	first := -1
	for i := from; i < to; i++ {
		m := g.members[i]
		if m.err != nil && !is(m.err, ErrBusy) && !outage(m.err) {
			return i
		}
		if m.err != nil && (first < 0 || m.single && outage(m.err)) {
			first = i
		}
	}
	return first
}

// shareExcuses puts off the limit of the whole call by the longest pause that any member has had.
func (g *multiAcquire) shareExcuses() {
	longest := slices.MaxFunc(g.members, func(a, b *member) int { return cmp.Compare(a.excused, b.excused) }).excused
	for _, m := range g.members {
		m.excused = longest
	}
}

// firstLapsed gives back the first member whose lease ran out while the others were being
// taken, and returns its index or -1.
func (g *multiAcquire) firstLapsed() int {
	i := slices.IndexFunc(g.members, func(m *member) bool { return !m.hold.Held() })
	if i >= 0 {
		m := g.members[i]
		discard(g.members[i : i+1])
		m.err = errorOf(m.name, core.Failure{Reason: core.TooLate})
	}
	return i
}

// discard gives back what the members hold.
func discard(members []*member) {
	var wg sync.WaitGroup
	for _, m := range members {
		if m.hold != nil {
			wg.Go(m.hold.state.discard)
			m.hold = nil
		}
	}
	wg.Wait()
}
