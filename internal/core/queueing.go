package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// queueing is the machine on one store. An owner keeps its place in Redis's queue by
// asking again, and a release passes the lock to the first in that queue.
type queueing struct{}

// If any waiters are left when a grant that they stood by ends, their ask leaves with its release.
func (m queueing) start(s step, a *acquisition) {
	if !s.standBy(a, 0) {
		m.ask(s, a)
	}
}

func (queueing) ask(s step, a *acquisition) {
	isNew := a.owner == nil
	if isNew {
		s.newOwner(a)
		s.listenIfFree(a, a.owner.Name)
	}
	ask := s.newAsk(a, asking)
	r := &ask.Request
	// A Fair waiter keeps its place even when its subscription is down.
	r.Queues, r.Listens = a.waits(), a.listening() && !a.want.Fair && !a.passedOver
	r.ExpectsToWait = isNew && r.Listens && a.want.Mode == store.Mutex
	// One with a Limit needs its first answer soon, and a Fair one its place.
	r.ExpectsFree = a.seq == 1 && a.style == sharedWait && a.waiters.first().Limit == 0 && s.grants.empty() && s.uncontended()
	r.TokenByMessage = r.Fenced && r.Queues && !a.want.needsConfirm()
	if !a.beats || !a.listening() || !s.addToHeartbeat(a.subscription, ask) {
		s.out.Asks = append(s.out.Asks, ask)
	}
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
	pause := s.noteRefusal(a, r.Refusal)
	if a.listening() {
		pause = s.nextBeat(a.subscription).Sub(s.now)
	}
	worth := pause
	if !a.ask.inHeartbeat || r.Unfinished {
		worth = untilWorthAsking(pause, r.Refusal)
	}
	if a.subscription != nil && !a.ask.inHeartbeat {
		a.subscription.refusal, a.subscription.leaseEnd = r.Refusal, a.ask.sentAt.Add(r.Left)
	}
	s.askAt(a, queued, s.now.Add(worth))
	// Another waiter's ask can pass the lock to any in the queue but an upgrade.
	a.beats = a.listening() && worth == pause && !a.want.Upgrade
}

func (queueing) triesAgain(_ step, _ *acquisition, r store.AcquireResult) bool { return r.Unfinished }

func (queueing) delay(step, *acquisition) time.Duration { return 0 }

func (queueing) withdraw(s step, a *acquisition, _ bool) *Release {
	s.stopListening(a)
	return s.releaseOwner(a, false)
}
