package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// silence is how long an ask may go unanswered before an earlier refusal no
// longer counts as the reason for a failed wait.
const silence = 500 * time.Millisecond

func (s step) machine() machine {
	if s.config.Quorum {
		return votingMachine{}
	}
	return queueing{}
}

func (s step) listOf(a *acquisition) *list[acquisition] {
	if a.style == sharedWait {
		return &s.shared
	}
	return &s.private
}

// findShared returns the acquisition that waiters with the given want join, or nil.
func (s step) findShared(want Want) *acquisition {
	for a := range s.shared.all() {
		if a.want == want {
			return a
		}
	}
	return nil
}

// newAcquisition returns an idle one with w as its waiter.
func (s step) newAcquisition(w *Waiter, style style) *acquisition {
	a := &acquisition{style: style, want: w.Want, began: s.now, last: w.Failure}
	s.listOf(a).push(&a.link, a)
	a.enqueue(w)
	return a
}

// enqueue keeps the waiters in the order of their arrival, since one may be back from an
// attempt of its own.
func (a *acquisition) enqueue(w *Waiter) {
	w.state, w.acquisition = waiting, a
	if last := a.waiters.last(); last != nil && last.arrived > w.arrived {
		for other := range a.waiters.all() {
			if other.arrived > w.arrived {
				a.waiters.insert(&w.link, w, &other.link)
				return
			}
		}
	}
	a.waiters.push(&w.link, w)
}

func (a *acquisition) dequeue(w *Waiter) {
	w.acquisition = nil
	a.waiters.remove(&w.link)
}

func (s step) joinShared(w *Waiter) {
	a := s.findShared(w.Want)
	if a == nil {
		s.advance(s.newAcquisition(w, sharedWait))
		return
	}
	a.enqueue(w)
	if s.now < a.excusedTo {
		s.excuse(w, s.now, a)
	} else if !w.inCohort() || a.last.Outcome == store.Busy {
		s.block(w, a.last.Holder)
	}
}

// advance follows every change to a's waiters. It starts an idle acquisition that has
// any, and finishes one that has none, returning its withdrawal if it needs one.
func (s step) advance(a *acquisition) *Release {
	if !a.waiters.empty() {
		if a.state == idle {
			s.machine().start(s, a)
		}
		return nil
	}
	r := s.machine().withdraw(s, a, false)
	s.reset(a)
	a.state = finished
	s.listOf(a).remove(&a.link)
	if a.ticket != nil {
		s.spend(a.ticket, a.resumed)
	}
	return r
}

// spend follows an attempt to resume a ticket.
func (s step) spend(t *Ticket, resumed bool) {
	if !resumed && !t.local {
		return // The ticket may still be good.
	}
	// After a success this is for a late ask, or a node that missed the swap.
	request := store.Release{Owner: t.Owner, Foreign: true, Recorded: true, NoNotify: resumed && s.config.Quorum, RetryFor: s.config.WatchdogLease}
	s.send(request)
	if s.config.Quorum && t.Was != "" {
		// A node that missed the transfer still has the owner from before it.
		request.Owner = &store.Owner{Lock: t.Owner.Lock, Name: t.Was}
		s.send(request)
	}
}

// win turns a's owner into a grant for its first waiter. It reports false if the lease,
// which counts from the last ask, is over already.
func (s step) win(a *acquisition, lease time.Duration, r store.AcquireResult) bool {
	sentAt := a.ask.sentAt
	deadline := s.deadlineOf(sentAt, lease, a.want.renewUntil(sentAt))
	if s.now >= deadline {
		return false
	}
	g := s.startGrant(a.owner, a.want, r.Tokens, deadline)
	g.unopposed, g.process = !a.refused, a.process
	if a.ticket != nil {
		// Its owner may be a leader's, which shows the token and is not to be passed on.
		g.state, g.Tokens, a.resumed = closed, store.Tokens{Token: a.ticket.Token}, true
		g.recorded = true
		s.revoke(g, r.Revocation)
	}
	if turn := a.waiters.first().Turn; turn != nil {
		g.rarely().turn = turn
	}
	if a.want.doneOnce() {
		// Where the period is in doubt, the work may run twice in one but is never left out of the next.
		earliest, _ := s.calledAt(a, r)
		g.rarely().success = successOf(a.want.Memory, earliest)
	}
	s.startWatchdog(g, sentAt, lease)
	s.keepListening(a)
	crowded, poked := a.refused && a.crowded, a.poked
	s.reset(a)
	a.misses, a.last = 0, g.inTheWay()
	s.serve(a, g)
	if poked {
		s.verify(g)
	}

	if a.want.Mode == store.Read {
		// The readers who have waited go in with the first, before any writer that came later.
		for w := range a.waiters.all() {
			s.attemptAlone(w, true)
		}
	}
	if s.advance(a); a.want.Mode == store.Semaphore && !crowded {
		s.askForMorePermits(a)
	}
	return true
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
		if s.startTree(w, g); !w.inCohort() {
			return
		}
	}
}

// attemptAlone takes w out of its acquisition, for one ask of its own.
func (s step) attemptAlone(w *Waiter, skipQueue bool) {
	w.acquisition.dequeue(w)
	w.Failure = Taken()
	alone := s.newAcquisition(w, firstAttempt)
	alone.skipQueue = skipQueue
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
		s.attemptAlone(a.waiters.second(), false)
	}
}

// obstacle is the reason to give for a wait that ends now.
func (s step) obstacle(a *acquisition) Failure {
	silent := a.inFlight() && s.now.Sub(a.ask.sentAt) > silence
	// An error says more than silence does, but a quorum can say how its vote stands.
	if a.last.Reason == None || silent && (s.config.Quorum || !a.last.outage()) {
		return Failure{Reason: NoAnswer, Asker: a.owner}
	}
	return a.last
}

// leave takes w out of its acquisition, and gives it f.
func (s step) leave(w *Waiter, f Failure, awaitWithdrawal bool) {
	a := w.acquisition
	a.dequeue(w)
	if r := s.advance(a); r != nil && awaitWithdrawal {
		s.wakeAfter(r, w, f)
	} else {
		s.wake(w, f)
	}
}

// giveUp ends the wait of w, whose context has ended or whose limit has passed.
func (s step) giveUp(w *Waiter, pastLimit bool) {
	if pastLimit && w.Excused > 0 && s.now < w.limit() {
		s.alarms.Set(&w.alarm, w, int64(w.limit()))
		return
	}
	a := w.acquisition
	answering := (!a.last.outage() || a.last.paused()) && (!a.inFlight() || s.now.Sub(a.ask.sentAt) <= silence)
	asksForIt := w == a.waiters.first() || w.inCohort()
	if pastLimit && asksForIt && a.inFlight() && (a.last.Reason == None || a.justExcused()) && answering {
		// To withdraw the ask would take longer than to hear its answer. Under overload
		// every short wait would otherwise end just before its grant arrives.
		s.giveGrace(w)
		return
	}
	s.leave(w, s.obstacle(a), answering)
}
