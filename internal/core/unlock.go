package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

func (s step) onUnlock(w *Waiter, h *Hold, unused bool, finish *store.Finish) {
	if h.link.item == nil {
		s.wake(w, Failure{Reason: HoldEnded})
		return
	}
	g := h.grant
	if !unused && h.keepUntil > g.peek().keepUntil {
		g.rarely().keepUntil = h.keepUntil
	}
	if finish != nil {
		g.rarely().finish = finish
	}
	trees := g.trees
	s.removeHold(h)

	// A caller whose lock is lost has nothing to wait for. After Close it often exits next.
	loss := g.peek().loss
	switch next := s.nextToServe(g, h.mode); {
	case g.holds.empty() && next != nil:
		s.handOver(g, next)
		s.wake(w, Failure{})
	case g.holds.empty() && loss != nil && loss.Cause != Closed:
		s.release(g, w.Origin)
		s.wake(w, Failure{})
	case g.holds.empty() && unused:
		s.wakeAfter(s.release(g, w.Origin), w, Failure{})
	case g.holds.empty():
		release := s.release(g, w.Origin)
		release.waiter, w.state = w, releasing
	case loss != nil:
		s.wake(w, Failure{Reason: WasLost, Loss: loss})
	case finish != nil: // That is stored with the release, which its caller cannot wait for.
		s.renew(g, forUnlock, nil, 0, 0)
		s.wake(w, Failure{Reason: OutlivedByNested})
	case g.trees < trees: // It leaves a cohort, whose size Redis does not know.
		s.wake(w, Failure{})
	case unused:
		s.renew(g, forUnlock, nil, 0, 0)
		s.wake(w, Failure{})
	default:
		s.renewFor(w, g, forUnlock, 0)
	}
	s.endUpgrade(g)
}

// abandonNested takes back a nested hold that could not be recorded, and gives w f.
func (s step) abandonNested(w *Waiter, f Failure) {
	g := w.grant
	g.rare.calls.remove(&w.link)
	s.wake(w, f)
	s.removeHold(w.Hold)
	if g.holds.empty() {
		s.release(g, w.Origin)
	} else {
		s.renew(g, forUnlock, nil, 0, 0)
	}
	s.endUpgrade(g)
}

func (s step) onReleaseAnswered(release *Release, r store.ReleaseResult) {
	switch {
	case release.grant == nil || s.draining:
	case s.config.Quorum && r.Heard:
		s.yieldFor(spread(s.now.Sub(release.sentAt)))
		s.endStandBy(s.now.Add(s.config.Jitter(s.yield.spread)))
	case s.config.Quorum:
		s.endStandBy(s.now)
	case release.Request.Brief && r.Heard:
		s.yieldFor(linger)
	}
	switch w := release.waiter; {
	case w == nil || w.state == woken:
	case w.state == withdrawing:
		s.wake(w, w.Failure)
	case r.Outcome != store.NotHeld:
		s.wake(w, FailureOf(r.Result))
	case release.Request.Finish == nil && (r.Repeated || s.now >= release.grant.deadline):
		// Its own first copy has freed it, or it ran out while the release was on its way.
		s.wake(w, Failure{})
	default:
		s.wake(w, Failure{Reason: WasLost, Loss: &Loss{Cause: Gone, Err: r.Err}})
	}
}

// yieldFor records a release that has woken other clients.
func (s step) yieldFor(d time.Duration) {
	if s.yield == nil {
		s.yield = &yield{}
	}
	s.yield.at, s.yield.spread = s.now, d
	s.alarms.Set(&s.yield.alarm, s.yield, int64(s.now.Add(d)))
}
