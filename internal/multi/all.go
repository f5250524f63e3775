package multi

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

const (
	// firstHoldTimeout is how long All at first waits for one lock while it holds others.
	firstHoldTimeout = 250 * time.Millisecond
	// firstWindow is how many locks All asks for at once just after it has had to wait.
	firstWindow = 4
)

type allState uint8

const (
	starting      allState = iota
	leading                // a single attempt tries one member first
	tryingWindow           // it tries the members from from up to to
	waitingBehind          // it waits for one member for a while, and holds those before it
	waitingAlone           // it waits for one member, and holds nothing
)

// all asks for every member at once, and then waits for the first that is busy while it holds only
// those before it. That cannot deadlock with another All. To be safe from callers who nest locks in
// another order, it lets those go too after a while; and so that it is not starved, that while keeps doubling.
//
// After a wait it asks for a few members, and then for twice as many each time. So what it has to
// give back is never much more than what it has gained, and its work is linear.
type all struct {
	state    allState
	from, to int
	awaited  int
	timeout  time.Duration
}

// All returns the Machine that takes every member. They must be in an order that all callers agree on.
func All(config Config) *Machine { return newMachine(config, &all{timeout: firstHoldTimeout}) }

func (a *all) advance(m *Machine) core.Instant {
	for m.asking == 0 && m.phase == taking {
		granted := m.members[a.awaited].status == held
		switch {
		case a.state == starting && m.config.OneAttempt:
			a.lead(m)
		case a.state == starting, a.state == leading && granted:
			a.tryWindow(m, 0, len(m.members))
		case a.state == tryingWindow:
			a.afterWindow(m)
		case a.state == waitingBehind && granted:
			a.tryWindow(m, a.awaited+1, firstWindow)
		case a.state == waitingAlone && granted:
			a.tryWindow(m, 0, firstWindow)
		case a.state == waitingBehind && m.mayWait():
			a.timeout = min(2*a.timeout, time.Minute)
			a.waitAlone(m)
		default:
			m.fail(a.awaited)
		}
	}
	return core.Never
}

// lead lets one lock decide between single attempts. If each asked for everything at once, each
// could get a part, and all would fail.
func (a *all) lead(m *Machine) {
	a.state, a.awaited = leading, max(slices.IndexFunc(m.members, func(mb member) bool { return mb.Exclusive }), 0)
	m.attempt(Try, a.awaited, 0)
}

func (a *all) tryWindow(m *Machine, from, size int) {
	a.state, a.from, a.to = tryingWindow, from, min(from+size, len(m.members))
	for i := a.from; i < a.to; i++ {
		if m.members[i].status == idle {
			m.attempt(Try, i, 0)
		}
	}
}

func (a *all) afterWindow(m *Machine) {
	missing := -1
	for i := a.from; i < a.to; i++ {
		// A lock that Redis could not be asked about may be free, so that is not ErrBusy.
		mb := &m.members[i]
		if mb.status != held && (missing < 0 || m.config.OneAttempt && mb.last.Outcome != Busy) {
			missing = i
		}
	}
	switch {
	case missing < 0 && a.to < len(m.members):
		a.tryWindow(m, a.to, 2*(a.to-a.from))
	case missing < 0:
		a.from = 0 // If a member lapses, the Machine comes back to a window of all.
		m.grant(0)
	case !m.mayWait():
		m.fail(missing)
	case missing == 0:
		a.awaited = missing
		a.waitAlone(m)
	default:
		a.awaited = missing
		a.waitBehind(m)
	}
}

func (a *all) waitBehind(m *Machine) {
	for i := a.awaited + 1; i < len(m.members); i++ {
		m.release(i)
	}
	a.state = waitingBehind
	m.attempt(Wait, a.awaited, a.timeout+m.config.Jitter(a.timeout/2))
}

func (a *all) waitAlone(m *Machine) {
	for i := range m.members {
		m.release(i)
	}
	a.state = waitingAlone
	m.attempt(Wait, a.awaited, 0)
}
