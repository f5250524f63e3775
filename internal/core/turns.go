package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// onNest queues w for a turn under parent.
func (s step) onNest(w *Waiter, parent *Hold) {
	// A hold that has ended may have given its grant back, or to another waiter.
	if parent.state != live {
		s.wake(w, Failure{Reason: HoldEnded})
		return
	}
	if reason := parent.Admits(w.Want); reason != None {
		s.wake(w, Failure{Reason: reason})
		return
	}
	if parent.nesting == nil {
		parent.nesting = &nesting{}
	}
	w.state, w.parent = waitingTurn, parent
	parent.nesting.waiting.push(&w.link, w)
	switch s.admit(parent); {
	case w.state != waitingTurn:
	case w.Once:
		s.giveUpTurn(w)
	default:
		s.block(w, parent.grant.owner.Name)
	}
}

func (s step) giveUpTurn(w *Waiter) {
	w.parent.nesting.waiting.remove(&w.link)
	s.wake(w, Failure{Reason: SiblingInside})
	s.admit(w.parent)
}

// admit starts nested holds under parent, in order, for as long as they fit.
func (s step) admit(parent *Hold) {
	n, g := parent.nesting, parent.grant
	for w := range n.waiting.all() {
		exclusive := w.Mode != store.Read || w.Upgradeable
		if n.inside > 0 && (exclusive || n.exclusive) {
			return
		}
		n.waiting.remove(&w.link)
		n.inside, n.exclusive = n.inside+1, exclusive

		s.startHold(w, g, holdConfirming)
		w.Hold.depth, w.Hold.nesting = parent.depth+1, &nesting{parent: parent}
		w.state, w.grant, w.Failure = confirming, g, Failure{Reason: NoAnswer}
		g.rarely().calls.push(&w.link, w)
		g.close()
		if w.Lease == 0 {
			s.resumeWatchdog(g)
		}
		s.record(w)
	}
}

// record tells Redis of a nested hold, which also proves that the lock is still there.
func (s step) record(w *Waiter) {
	s.renew(w.grant, forNest, w, s.nestedSpan(w), w.MinHold)
}

// nestedSpan is the lease that a nested hold asks for.
func (s step) nestedSpan(w *Waiter) time.Duration {
	switch g := w.grant; {
	case w.Lease == 0:
		return s.watchdogSpan(g)
	case g.maxHold > 0:
		return min(w.Lease, covering(max(g.maxHoldEnd().Sub(s.now), 0)))
	}
	return w.Lease
}

// removeHold ends h and takes it out of its grant. A hold gives up its turn, or an outermost one
// its place in the grant, once it and all inside it are unlocked.
func (s step) removeHold(h *Hold) {
	s.endHold(h, unlocked, nil)
	h.grant.holds.remove(&h.link)
	*h.counter()--
	for ; h.link.item == nil && !h.hasHoldsInside(); h = h.parent() {
		if h.parent() == nil {
			h.grant.trees--
			return
		}
		h.parent().nesting.inside--
		s.admit(h.parent())
	}
}
