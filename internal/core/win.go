package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// This file has what follows the answer, or the message, that grants.

// win turns a's owner into a grant for its first waiter, and starts afresh for the next.
func (s step) win(a *acquisition, lease time.Duration, r store.AcquireResult) {
	g := s.startGrant(a, r.Tokens, s.deadlineFor(a, lease))
	if t := a.ticket(); t != nil {
		// Its owner may be a leader's, which shows the token and is not to be passed on.
		g.state, g.Tokens, g.recorded, a.swap.done = closed, store.Tokens{Token: t.Token}, true, true
		s.revoke(g, r.Revocation)
	}
	if a.turn != nil {
		g.rarely().turn, a.turn.grant.rarely().upgrade, a.turn = a.turn, g, nil
		s.refreshTurn(g.rare.turn, a.want.Terms)
	}
	if a.want.Once {
		a.waiters.first().Recall = s.recallOf(a, r)
	}
	s.startWatchdog(g, a.ask.sentAt, lease)
	s.keepListening(a)

	won := a.attempt
	s.becomeIdle(a)
	a.misses, a.last, a.lastAt = 0, g.inTheWay(), s.now
	s.serve(a, g)
	if won.mustVerify {
		s.verify(g)
	}
	if a.want.Mode == store.Read && !a.want.Upgradeable {
		// The readers who have waited go in with the first, before any writer that came later.
		for w := range a.waiters.all() {
			s.attemptAlone(w, queueJump)
		}
	}
	s.advance(a)
	if a.want.Mode == store.Semaphore && won.refusedBy != anotherClient {
		s.askForMorePermits(a)
	}
}

// recallOf returns what the answer r tells those who wait for work that is done once.
func (s step) recallOf(a *acquisition, r store.AcquireResult) *Recall {
	return &Recall{Runs: r.Runs, ServerTime: r.ServerTime, SentAt: a.ask.sentAt, AnsweredAt: s.now}
}

// serve starts holds on g for a's first waiter, or for all if they make a cohort.
func (s step) serve(a *acquisition, g *grant) {
	for w := range a.waiters.all() {
		a.dequeue(w)
		a.hasServed = true
		s.startTree(w, g)
		if !w.inCohort() {
			break
		}
	}
	s.recallOverdue(a)
}

// attemptAlone takes w out of its acquisition, for one ask of its own.
func (s step) attemptAlone(w *Waiter, style style) {
	from := w.acquisition
	from.dequeue(w)
	alone := s.newAcquisition(w, style)
	alone.last, alone.lastAt = from.last, from.lastAt
	s.advance(alone)
}

// askForMorePermits has some of a's waiters ask beside its first, as far as this client's
// own grants leave room. Otherwise a client would gain only one grant in a round trip.
func (s step) askForMorePermits(a *acquisition) {
	const most = 15
	for range min((a.want.Limit-s.permits)/a.want.Permits-1, most) {
		if a.waiters.second() == nil {
			return
		}
		s.attemptAlone(a.waiters.second(), firstAttempt)
	}
}
