package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// handOverWindow is how long after a grant the lock may pass from goroutine to
// goroutine in memory, before other clients get their turn.
const handOverWindow = 2 * time.Millisecond

func (s step) onUnlock(w *Waiter, h *Hold, unused bool) {
	if h.link.item == nil {
		s.wake(w, Failure{Reason: HoldEnded})
		return
	}
	g := h.grant
	if !unused && h.keepUntil > g.peek().keepUntil {
		g.rarely().keepUntil = h.keepUntil
	}
	s.removeHold(h)

	// A caller whose lock is lost has nothing to wait for. After Close it often exits next.
	loss := g.peek().loss
	switch {
	case g.holds.empty() && s.handOver(g):
		s.wake(w, Failure{})
	case g.holds.empty() && loss != nil && loss.Cause != Closed:
		s.release(g)
		s.wake(w, Failure{})
	case g.holds.empty() && unused:
		s.wakeAfter(s.release(g), w, Failure{})
	case g.holds.empty():
		s.release(g).waiter, w.state = w, releasing
	case loss != nil:
		s.wake(w, Failure{Reason: WasLost, Loss: loss})
	case unused:
		s.renew(g, forUnlock, nil, 0, 0)
		s.wake(w, Failure{})
	default:
		s.renewFor(w, g, forUnlock, 0)
	}
}

// removeHold ends h and takes it out of its grant.
func (s step) removeHold(h *Hold) {
	s.endHold(h, unlocked, nil)
	h.grant.holds.remove(&h.link)
	*h.counter()--
	s.passTurn(h)
}

// handOver gives a grant that has no holds to the next local waiter, if it may. To Redis
// that is still one holder, and the new hold has the grant's deadline.
func (s step) handOver(g *grant) bool {
	if g.state != open || s.now.Sub(g.grantedAt) >= handOverWindow {
		return false
	}
	a := s.findShared(Want{Lock: g.owner.Lock})
	if a == nil {
		return false
	}
	if s.serve(a, g); a.waiters.empty() {
		s.keepListening(a)
	}
	s.advance(a)
	return true
}

// abandonNested takes back a nested hold that could not be recorded, and gives w f.
func (s step) abandonNested(w *Waiter, f Failure) {
	g := w.grant
	g.rare.calls.remove(&w.link)
	s.wake(w, f)
	if s.removeHold(w.Hold); g.holds.empty() {
		s.release(g)
	} else {
		s.renew(g, forUnlock, nil, 0, 0)
	}
}

func (s step) onReleaseAnswered(release *Release, r store.ReleaseResult) {
	if r.Heard && s.config.Quorum && release.grant != nil && !s.closed {
		s.yieldTo(s.now.Sub(release.sentAt))
	}
	switch w := release.waiter; {
	case w == nil || w.state == woken:
	case w.state == withdrawing:
		s.wake(w, w.Failure)
	case r.Outcome != store.NotHeld:
		s.wake(w, FailureOf(r.Result))
	case r.Repeated || s.now >= release.grant.deadline:
		// Its own first copy has freed it, or it ran out while the release was on its way.
		s.wake(w, Failure{})
	default:
		s.wake(w, Failure{Reason: WasLost, Loss: &Loss{Cause: Gone, Err: r.Err}})
	}
}
