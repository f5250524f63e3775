package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// This file says whom an open grant may serve with no call to Redis.

// openUntil is the end of g's window. A successor inherits g's clock, so it is short enough
// to take no more than a hundredth of a Lease or a MaxHold.
func (g *grant) openUntil() Instant {
	window := handOverWindow
	if g.lease > 0 {
		window = min(window, g.lease/100)
	}
	if g.maxHold > 0 {
		window = min(window, g.maxHold/100)
	}
	return g.grantedAt.Add(window)
}

// want is what g was asked for.
func (g *grant) want() Want {
	return Want{g.owner.Lock, Terms{Lease: g.lease, MaxHold: g.maxHold, Watchdog: g.watchdog, Fenced: g.Token != 0, Label: g.label()}}
}

// cohortOf is the want of the readers that can share a grant on g's key.
func cohortOf(g *grant) Want {
	return Want{store.Lock{Key: g.owner.Key, Mode: store.Read}, Terms{Label: g.label(), Watchdog: g.watchdog}}
}

// serves reports whether g, which may be nil, could give a hold for want once there is room.
func (s step) serves(g *grant, want Want) bool {
	switch {
	case g == nil || g.state != open || s.now >= g.openUntil():
		return false
	case want.inCohort():
		return g.owner.Mode.ReadWrite() && g.lease == 0 && g.maxHold == 0 && want.Terms == cohortOf(g).Terms
	}
	return want == g.want() && (!want.Fenced || g.Token < g.LastToken)
}

// mayStandBy reports whether an open grant may serve a's waiters. An ask would then only have to be withdrawn.
func (s step) mayStandBy(a *acquisition) bool {
	g := s.grants.last()
	return g != nil && a.style == sharedWait && s.serves(g, a.want) && g.owner.Mode.Exclusive()
}

// standBy keeps a from asking until overtime after that grant's window, or until endStandBy.
func (s step) standBy(a *acquisition, overtime time.Duration) {
	g := s.grants.last()
	a.last, a.lastAt = g.inTheWay(), s.now
	s.block(a.waiters.first(), g.owner.Name)
	s.becomeStandingBy(a, g.openUntil().Add(overtime))
}

// inTheWay is the Failure of one who waits for g.
func (g *grant) inTheWay() Failure {
	return Failure{Reason: Answered, Outcome: store.Busy, Holder: g.owner.Name}
}

// startTree gives w, which is in no list, an outermost hold on g.
func (s step) startTree(w *Waiter, g *grant) {
	g.trees++
	s.startHold(w.Hold, w.Want, g, live)
	s.wake(w, Failure{})
	if w.Mode != g.owner.Mode && g.peek().recountAt == 0 {
		// Readers that outlast a write's window must not keep other clients' readers out.
		g.rarely().recountAt = g.openUntil().Add(handOverWindow)
		s.schedule(g)
	}
}
