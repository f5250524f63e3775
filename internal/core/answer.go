package core

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// onAskAnswered takes in the answer to an ask, and decides what comes next.
func (s step) onAskAnswered(ask *Ask, r store.AcquireResult) {
	a := ask.acquisition
	if a.ask != ask {
		return // Its owner has been released, and the store sees to what it may have left.
	}
	a.roundTrip, a.process = s.now.Sub(ask.sentAt), r.Process
	switch r.Outcome {
	case store.Done:
		if a.splits {
			s.continueSplit(a)
			return
		} else if !a.retimed && s.periodInDoubt(a, r) {
			a.retimed = true
			s.machine().ask(s, a)
			return
		} else if s.win(a, a.want.span(s.config.WatchdogLease), r) {
			return
		}
		s.stopListening(a)
		s.releaseOwner(a, false)
		a.last, a.refused = Failure{Reason: TooLate}, false
	case store.Finished:
		s.finish(a, r)
		return
	default:
		a.last = FailureOf(r.Result)
		a.last.Holder, a.last.Left = r.Holder, r.Left
	}

	m, w := s.machine(), a.waiters.first()
	excused := a.last.paused() && !r.Outage && s.excuseAll(a, r.Pause)
	if excused || a.waits() && w.waitsOn(a.last) || !w.overdue && m.triesAgain(s, a, r) {
		s.retry(a, r)
		return
	}
	if r.Outcome == store.Busy && !r.Repeated && !ask.Request.Queues && !s.config.Quorum && a.seq == 1 {
		a.owner = nil // It was turned away, and has left nothing to withdraw.
	}
	if a.waits() && a.last.passing() && a.waiters.second() != nil {
		// Only the first waiter is past its limit. The others keep the place.
		s.leave(w, a.last, false)
		s.retry(a, r)
		return
	}
	s.failFirst(a)
}

// finish gives a result to those of a's waiters for whom it counts. The others ask afresh.
func (s step) finish(a *acquisition, r store.AcquireResult) {
	sentAt := a.ask.sentAt
	if a.seq == 1 && !r.Repeated {
		s.stopListening(a)
		a.owner = nil // It has left nothing to withdraw.
	}
	s.machine().withdraw(s, a, true)
	s.reset(a)
	for w := range a.waiters.all() {
		if w.arrived <= sentAt && w.arrived < sentAt.Add(r.Left) {
			a.dequeue(w)
			w.Value = r.Value
			s.wake(w, FailureOf(r.Result))
		}
	}
	s.advance(a)
}

// onHeartbeatAnswered takes the answer to a heartbeat as that to each of its asks.
func (s step) onHeartbeatAnswered(h *Heartbeat, r store.HeartbeatResult) {
	for i, ask := range h.asks {
		if a := ask.acquisition; a.ask == ask {
			refusal := a.subscription.knownRefusal(s.now)
			refusal.SeenKey, refusal.NeedsConfirm, refusal.Unfinished = r.SeenKey, r.NeedsConfirm, slices.Contains(r.MustAsk, i)
			s.onAskAnswered(ask, store.AcquireResult{Result: r.Result, Refusal: refusal})
		}
	}
}

func (s step) retry(a *acquisition, r store.AcquireResult) {
	if a.last.paused() {
		s.pause(a, r.Result)
		return
	}
	if r.Outcome == store.Busy && !a.refused {
		for w := range a.waiters.all() {
			if s.block(w, r.Holder); !w.inCohort() {
				break // The others were told when they came.
			}
		}
	}
	s.machine().retry(s, a, r)
	s.actOnNotices(a)
}

// failFirst ends the attempt of a's first waiter, and starts afresh for the next.
func (s step) failFirst(a *acquisition) {
	w, f := a.waiters.first(), a.last
	release := s.machine().withdraw(s, a, !f.passing() || !a.waits())
	s.reset(a)
	a.dequeue(w)
	s.advance(a)
	switch {
	case a.style == firstAttempt && w.waitsOn(f):
		w.Failure = f
		s.joinShared(w)
	case release != nil && !f.outage():
		s.wakeAfter(release, w, f)
	default:
		s.wake(w, f)
	}
}

// onNotice passes what a subscription has heard to those whom it concerns.
func (s step) onNotice(sub *Subscription, n store.Notice) {
	switch n.Kind {
	case store.SubscriptionDown:
		sub.up = false
		for a := range sub.members.all() {
			if a.ask != nil {
				a.ask.listened = false
			}
		}
	case store.Granted:
		if a := sub.byOwner[n.Owner]; a != nil {
			a.grantNotice = n
			s.actOnNotices(a)
		}
	case store.SubscriptionUp, store.Freed:
		// A message may have passed just before the subscription came up.
		sub.up = sub.up || n.Kind == store.SubscriptionUp
		for a := range sub.members.all() {
			a.freed = true
			s.actOnNotices(a)
		}
	}
}

// actOnNotices takes a grant by message, or brings the next ask forward. While an ask is
// in flight the notices are kept, since its answer says whether they can be trusted.
func (s step) actOnNotices(a *acquisition) {
	if a.inFlight() {
		return
	}
	notice, freed := a.grantNotice, a.freed
	a.grantNotice, a.freed = store.Notice{}, false
	earliest := s.now
	switch {
	case notice.Kind == store.Granted:
		if s.trusts(a, notice) && s.win(a, notice.Lease, store.AcquireResult{Tokens: notice.Tokens}) {
			return
		}
	case freed:
		earliest = a.damper.woken()
	default:
		return
	}
	at := max(earliest, s.now.Add(s.machine().delay(s, a)))
	s.askAt(a, a.state, min(at, a.nextAsk))
}

// trusts reports whether a grant message is a grant, and not only a reason to ask.
func (s step) trusts(a *acquisition, n store.Notice) bool {
	if a.state != queued || a.needsConfirm || a.want.Fenced && n.Token == 0 {
		return false
	}
	// A new subscription may be on a new process, which a snapshot has given a's place in the
	// queue. Only the answer to an ask shows whether that process is in its grace period.
	if !a.ask.listened {
		return false
	}
	// Its lease counts from the ask that it echoes, and only the last ask's time is known.
	// It must also leave enough to be renewed in time.
	left := s.deadlineOf(a.ask.sentAt, n.Lease, a.want.renewUntil(a.ask.sentAt)).Sub(s.now)
	return n.Seq == a.seq && left > min(s.lease(a), time.Second)/2
}
