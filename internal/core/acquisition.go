package core

import "github.com/redlatch/redlatch/internal/store"

// This file has how waiters join and leave an acquisition.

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
	var a *acquisition
	if s.config.Quorum {
		v := &voter{began: s.now}
		a, v.machine = &v.acquisition, v
	} else {
		q := s.out.spares.queuers.Get()
		a, q.machine = &q.acquisition, q
	}
	a.style, a.want = style, w.Want
	s.listOf(a).push(&a.link, a)
	a.enqueue(w)
	return a
}

// enqueue keeps the waiters in the order of their arrival, since one may be back from an
// attempt of its own.
func (a *acquisition) enqueue(w *Waiter) {
	w.state, w.acquisition = waiting, a
	a.hasOverdue = a.hasOverdue || w.overdue()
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
			a.machine.start(s)
		}
		return nil
	}
	withdrawal := a.machine.withdraw(s, false)
	s.becomeFinished(a)
	if t := a.ticket(); t != nil {
		s.spend(t, a.swap.done)
	}
	if a.turn != nil {
		s.endTurn(a.turn)
	}
	return withdrawal
}

// leave takes w out of its acquisition, and gives it f.
func (s step) leave(w *Waiter, f Failure, awaitWithdrawal bool) {
	a := w.acquisition
	a.dequeue(w)
	withdrawal := s.advance(a)
	if withdrawal != nil && awaitWithdrawal {
		s.wakeAfter(withdrawal, w, f)
	} else {
		s.wake(w, f)
	}
}

// spend follows an attempt to resume a ticket.
func (s step) spend(t *Ticket, resumed bool) {
	if !resumed && !t.local {
		return // The ticket may still be good.
	}
	// After a success this is for a late ask, or a node that missed the swap.
	request := store.Release{Owner: t.Owner, Foreign: true, Recorded: true, NoNotify: resumed && s.config.Quorum}
	request.RetryFor = max(t.Lease, s.config.WatchdogLease)
	s.send(request)
	if s.config.Quorum && t.Was != "" {
		// A node that missed the transfer still has the owner from before it.
		request.Owner = &store.Owner{Lock: t.Owner.Lock, Name: t.Was}
		s.send(request)
	}
}
