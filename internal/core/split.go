package core

import "github.com/redlatch/redlatch/internal/store"

// A reader that shares its grant is transferred by way of an owner of its own. That asks for
// the lock beside the cohort, and then gives its place to the ticket's owner, as in a Resume.
// So this ticket too has an owner that no late copy of an acquire can bring back.

// startSplit follows the renewal that w, which has left the grant's calls, has waited for.
func (s step) startSplit(w *Waiter, f Failure) {
	if f.Reason != None {
		s.wake(w, f)
		return
	}
	w.OneAttempt, w.UnderHold, w.Want = true, true, cohortOf(w.grant)
	w.Lease = min(max(covering(w.grant.deadline.Sub(s.now)), s.watchdogLease(w.grant)), MaxLease)
	a := s.newAcquisition(w, singleAttempt)
	a.swap = &swap{split: true}
	s.advance(a)
}

// continueSplit follows the success of either of a's two asks.
func (s step) continueSplit(a *acquisition) {
	w, owner := a.waiters.first(), a.owner
	if a.swap.ticket == nil {
		a.swap.ticket = &Ticket{Owner: owner, Lease: a.want.Lease, local: true}
		s.becomeIdle(a)
		s.advance(a)
		return
	}

	h, g := w.Hold, w.Hold.grant
	reason := h.transferable()
	if reason == None {
		// An acquisition that finishes releases its owner, so this one must forget it.
		s.becomeIdle(a)
		a.swap.done = true
		w.Ticket = &Ticket{Owner: &store.Owner{Lock: owner.Lock, Name: owner.Name}, Was: a.swap.ticket.Owner.Name, Lease: s.watchdogLease(g)}
		s.endHold(h, holdTransferred, nil)
		s.removeHold(h)
		if g.holds.empty() {
			s.release(g, nil)
		}
	}
	s.leave(w, Failure{Reason: reason}, false)
}
