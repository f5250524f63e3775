package core

import (
	"slices"

	"github.com/redlatch/redlatch/internal/store"
)

// onAskAnswered takes in the answer to an ask, and decides what comes next.
func (s step) onAskAnswered(ask *Ask, r store.AcquireResult) {
	a := ask.acquisition
	if a.ask != ask {
		recycle(&s.out.spares.asks, ask)
		return // Its owner has been released, and the store sees to what it may have left.
	}
	ask.answered, a.process = true, r.Process
	lease := a.want.span(s.config.WatchdogLease)
	switch {
	case a.turn != nil && a.turn.state != live:
		s.failFirst(a, Failure{Reason: WasLost, Loss: a.turn.grant.rare.loss})
	case a.turn != nil && r.Outcome == store.NotHeld:
		s.failFirst(a, Failure{Reason: CannotUpgrade})
	case r.Outcome == store.Finished:
		s.shareRuns(a, r)
	case r.Outcome != store.Done:
		f := FailureOf(r.Result)
		f.Holder, f.Left = r.Holder, r.Left
		s.onNotGranted(a, f, r)
	case a.swap != nil && a.swap.split:
		s.continueSplit(a)
	case s.now < s.deadlineFor(a, lease):
		s.win(a, lease, r)
	default:
		s.stopListening(a)
		s.releaseOwner(a, false)
		a.refusedBy = nobody
		s.onNotGranted(a, Failure{Reason: TooLate}, r)
	}
}

// onNotGranted has a ask again, or else fails its first waiter. f is what the answer r comes to.
func (s step) onNotGranted(a *acquisition, f Failure, r store.AcquireResult) {
	a.last = f
	if !a.ask.inHeartbeat { // A heartbeat only repeats what an earlier ask has found.
		a.lastAt = a.ask.sentAt
	}
	shortPause := f.paused() && !r.Outage
	if shortPause {
		s.excuseAll(a, r.Pause)
	}
	s.recallOverdue(a)

	w := a.waiters.first()
	excused := shortPause && w.excusedTo >= a.excusedTo
	if excused || a.waits() && f.passing() || !w.overdue() && a.machine.triesAgain(s, r) {
		s.retry(a, r)
		return
	}
	if r.Outcome == store.Busy && !r.Repeated && !a.ask.Request.Queues && !s.config.Quorum && a.seq == 1 {
		a.owner = nil // It was turned away, and has left nothing to withdraw.
	}
	s.failFirst(a, f)
}

func (s step) retry(a *acquisition, r store.AcquireResult) {
	switch {
	case a.last.paused():
		s.pause(a, r.Result)
		return
	case a.last.Outcome == store.Busy:
		s.blockFirst(a, r.Holder)
		a.machine.onRefusal(s, r.Refusal)
	default:
		a.machine.onOutage(s)
		s.out.Outages = append(s.out.Outages, a.last)
		s.becomeBackoff(a, s.now.Add(s.config.PollPause(false, a.misses)))
		a.misses++
	}
	s.actOnNotices(a)
}

// blockFirst reports, at a's first refusal, the waiters that were not told when they came.
func (s step) blockFirst(a *acquisition, holder string) {
	if a.refused() {
		return
	}
	for w := range a.waiters.all() {
		s.block(w, holder)
		if !w.inCohort() {
			return
		}
	}
}

// failFirst ends the attempt of a's first waiter with f, and starts afresh for the next.
func (s step) failFirst(a *acquisition, f Failure) {
	w := a.waiters.first()
	withdrawal := a.machine.withdraw(s, true)
	s.becomeIdle(a)
	a.dequeue(w)
	s.advance(a)
	switch {
	case w.waitsOn(f):
		s.joinShared(w) // This was its first attempt.
		if shared := w.acquisition; shared.last.Reason == None {
			shared.last, shared.lastAt = f, a.lastAt
		}
	case withdrawal != nil && !f.outage():
		s.wakeAfter(withdrawal, w, f)
	default:
		s.wake(w, f)
	}
}

// shareRuns gives what earlier runs of work that is done once have left to a's waiters. Those who came
// after the ask was sent ask afresh, since a run may have been forgotten before they came.
func (s step) shareRuns(a *acquisition, r store.AcquireResult) {
	recall := s.recallOf(a, r)
	if a.seq == 1 && !r.Repeated {
		s.stopListening(a)
		a.owner = nil // It has left nothing to withdraw.
	}
	a.machine.withdraw(s, true)
	s.becomeIdle(a)
	for w := range a.waiters.all() {
		if w.arrived <= recall.SentAt {
			a.dequeue(w)
			w.Recall = recall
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
			a.notices.grant = n
			s.actOnNotices(a)
		}
	case store.SubscriptionUp, store.Freed:
		// A message may have passed just before the subscription came up.
		sub.up = sub.up || n.Kind == store.SubscriptionUp
		for a := range sub.members.all() {
			a.notices.freed = true
			s.actOnNotices(a)
		}
	}
}

// actOnNotices takes a grant by message, or brings the next ask forward. While an ask is
// in flight the notices are kept, since its answer says whether they can be trusted.
func (s step) actOnNotices(a *acquisition) {
	if a.state == asking {
		return
	}
	heard, earliest := a.notices, s.now
	a.notices = notices{}
	switch {
	case heard.grant.Kind == store.Granted && a.machine.trusts(s, heard.grant):
		s.win(a, heard.grant.Lease, store.AcquireResult{Tokens: heard.grant.Tokens})
		return
	case heard.grant.Kind == store.Granted:
	case heard.freed:
		earliest = a.throttle.woken()
	default:
		return
	}
	s.askAt(a, min(max(earliest, s.now.Add(a.machine.delay(s))), a.nextAsk))
}
