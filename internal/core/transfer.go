package core

import (
	"cmp"

	"github.com/redlatch/redlatch/internal/store"
)

// transferable says why h cannot be transferred, or returns None.
func (h *Hold) transferable() Reason {
	switch {
	case h.state != live:
		return HoldEnded
	case h.parent() != nil || h.hasHoldsInside() || h.grant.owner.Upgrade:
		return NotAlone
	}
	return None
}

func (s step) onTransfer(w *Waiter, h *Hold, local bool) {
	g := h.grant
	w.Hold = h
	switch reason := h.transferable(); {
	case reason != None:
		s.wake(w, Failure{Reason: reason})
		return
	case g.trees > 1 || h.mode != g.owner.Mode:
		// This shows that the grant is still there, and downgrades it if it is a write's.
		s.renewFor(w, g, forSplit, s.watchdogSpan(g))
		return
	case local:
		s.detach(w, &Ticket{Owner: g.owner, local: true})
		return
	}
	// A late copy of an ask could bring the present owner back after the ticket is spent, so
	// the ticket gets an owner that no ask has named. If the swap's answer is lost, the hold
	// goes on under whichever of the two Redis has.
	if g.peek().recipient == "" {
		g.rarely().recipient = s.config.NewOwner(store.Traits{})
	}
	s.renewFor(w, g, forTransfer, s.watchdogSpan(g))
	g.state = transferring
}

// endTransfer gives w, which has left the grant's calls, the result of its swap.
func (s step) endTransfer(w *Waiter, f Failure) {
	g := w.grant
	g.state = closed
	if f.Reason != None {
		s.wake(w, f)
		return
	}
	s.detach(w, &Ticket{Owner: &store.Owner{Lock: g.owner.Lock, Name: g.rare.recipient}, Was: g.owner.Name})
}

// detach ends w's hold and its grant, if it can be transferred, and leaves the lock in Redis.
func (s step) detach(w *Waiter, t *Ticket) {
	h, g := w.Hold, w.Hold.grant
	if reason := h.transferable(); reason != None {
		s.wake(w, Failure{Reason: reason})
		return
	}
	t.Token, t.Keep = h.token, max(max(h.keepUntil, g.peek().keepUntil).Sub(s.now), 0)
	t.Lease = cmp.Or(g.lease, s.watchdogLease(g))
	s.endHold(h, holdTransferred, nil)
	g.holds.remove(&h.link)
	s.endGrant(g, transferred, Failure{Reason: HoldEnded})
	w.Ticket = t
	s.wake(w, Failure{})
}

func (s step) onResume(w *Waiter, t *Ticket, leaderValue *string) {
	if !s.accepts(w) {
		s.wake(w, Failure{Reason: ClientClosed})
		s.spend(t, false)
		return
	}
	w.OneAttempt = true
	s.arrive(w)
	a := s.newAcquisition(w, singleAttempt)
	a.swap = &swap{ticket: t, leaderValue: leaderValue}
	s.advance(a)
}
