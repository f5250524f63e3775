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
	s.arrive(w)
	w.state, w.parent = waitingTurn, parent
	parent.nesting.waiting.push(&w.link, w)
	s.admit(parent)
	switch {
	case w.state != waitingTurn:
	case w.OneAttempt:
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
		if w.Mode == store.Write && g.downgraded {
			// Its upgradeable read was inside a write, and has been a plain read since that was unlocked.
			s.wake(w, Failure{Reason: WriteInsideRead})
			continue
		}
		n.inside, n.exclusive = n.inside+1, exclusive
		if g.upgradedBy(w.Want) {
			s.startTurn(w, parent)
			continue
		}
		s.startInside(w.Hold, w.Want, parent, holdConfirming)
		w.state, w.grant, w.Failure = confirming, g, Failure{Reason: NoAnswer}
		g.rarely().calls.push(&w.link, w)
		s.record(w)
	}
}

// startInside puts h, which has its turn, into parent's grant.
func (s step) startInside(h *Hold, want Want, parent *Hold, state holdState) {
	g := parent.grant
	if want.Lease == 0 {
		g.watchdog = s.watchdogInside(g, want.Terms) // This comes first, since h itself will have g renewed.
	}
	s.startHold(h, want, g, state)
	h.depth, h.nesting = parent.depth+1, &nesting{parent: parent}
	g.close()
	if want.Lease == 0 {
		s.resumeWatchdog(g)
	}
}

// startTurn begins an upgrade. The write will be a grant of its own. A hold with no caller stands
// for it inside the read, and keeps the read's grant for as long as a nested hold on its terms would.
func (s step) startTurn(w *Waiter, read *Hold) {
	w.state, w.parent, w.grant = upgrading, &Hold{}, read.grant
	s.startInside(w.parent, Want{w.grant.owner.Lock, w.Terms}, read, live)
	s.refreshTurn(w.parent, w.Terms)
	s.alarms.Set(&w.alarm, w, int64(s.now))
}

// refreshTurn has an upgrade's read kept for a write on the given terms that begins now.
func (s step) refreshTurn(turn *Hold, t Terms) {
	s.startTimes(turn, t)
	if t.Lease == 0 {
		s.resumeWatchdog(turn.grant)
	}
	if turn.grant.lease > 0 {
		s.renew(turn.grant, forUnlock, nil, s.nestedSpan(turn.grant, t), 0)
	}
}

// endTurn lets other holds inside an upgradeable read go on.
func (s step) endTurn(turn *Hold) {
	read := turn.grant
	s.removeHold(turn)
	if read.holds.empty() {
		s.release(read, nil)
	} else if read.live() {
		s.renew(read, forUnlock, nil, 0, 0)
	}
}

// record tells Redis of a nested hold, which also proves that the lock is still there.
func (s step) record(w *Waiter) {
	s.renew(w.grant, forNest, w, s.nestedSpan(w.grant, w.Terms), w.MinHold)
}

// nestedSpan is the lease that a hold on the given terms asks for, on a grant that is there already.
func (s step) nestedSpan(g *grant, t Terms) time.Duration {
	switch {
	case t.Lease == 0:
		return s.watchdogSpan(g)
	case g.maxHold > 0:
		return min(t.Lease, covering(max(g.maxHoldEnd().Sub(s.now), 0)))
	}
	return t.Lease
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
