package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// queueing is the machine on one store. An owner keeps its place in Redis's queue by
// asking again, and a release passes the lock to the first in that queue.
type queueing struct{}

func (m queueing) start(s step, a *acquisition) { m.ask(s, a) }

func (queueing) ask(s step, a *acquisition) {
	if a.owner == nil {
		s.newOwner(a)
		s.listenIfFree(a, a.owner.Name)
	}
	r := s.sendAsk(a, asking)
	// A Fair waiter keeps its place even when its subscription is down.
	r.Queues, r.Listens = a.waits(), a.listening() && !a.want.Fair && !a.passedOver
}

func (queueing) retry(s step, a *acquisition, r store.AcquireResult) {
	if r.Outcome != store.Busy {
		s.askAt(a, backoff, s.now.Add(s.noteOutage(a)))
		return
	}
	a.passedOver = a.passedOver || r.Joined && a.refused
	a.needsConfirm = r.NeedsConfirm || a.want.needsConfirm()
	if a.waits() {
		s.listenAfterRefusal(a, r.SeenKey, a.owner.Name)
	}
	if r.Holder != a.ahead {
		a.ahead, a.misses = r.Holder, 0 // The queue moves, so a poller's turn may be near.
	}
	s.askAt(a, queued, s.now.Add(untilWorthAsking(s.noteRefusal(a, r.Refusal), r.Refusal)))
}

func (queueing) triesAgain(_ step, _ *acquisition, r store.AcquireResult) bool { return r.Unfinished }

func (queueing) delay(step, *acquisition) time.Duration { return 0 }

func (queueing) withdraw(s step, a *acquisition, _ bool) *Release {
	s.stopListening(a)
	return s.releaseOwner(a, false)
}
