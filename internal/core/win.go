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
	if a.want.doneOnce() {
		// Where the period is in doubt, the work may run twice in one but is never left out of the next.
		earliest, _ := s.calledAt(a, r)
		g.rarely().success = successOf(a.want.Memory, earliest)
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

// calledAt returns the server's times between which a's first waiter came, by the answer r.
func (s step) calledAt(a *acquisition, r store.AcquireResult) (earliest, latest int64) {
	arrived := a.waiters.first().arrived
	return r.ServerTime - s.now.Sub(arrived).Milliseconds(), r.ServerTime - a.ask.sentAt.Sub(arrived).Milliseconds()
}

// periodInDoubt reports whether a period began during the round trip that r ends. Redis
// has then looked for the later one's success, which may be the wrong one.
func (s step) periodInDoubt(a *acquisition, r store.AcquireResult) bool {
	earliest, latest := s.calledAt(a, r)
	return a.want.Memory.Period > 0 && *successOf(a.want.Memory, earliest) != *successOf(a.want.Memory, latest)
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
