package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// A queuer is an acquisition on one store. Its owner keeps its place in Redis's queue by
// asking again, and a release passes the lock to the first in that queue.
type queuer struct {
	acquisition
	ahead        string  // the holder at the last refusal
	beatAt       Instant // an ask that is due at this time is only a heartbeat
	needsConfirm bool    // a grant message is only a reason to ask
	passedOver   bool    // it lost its place while listening, so it no longer claims to listen
}

// If any waiters are left when a grant that they stood by ends, their ask leaves with its release.
func (q *queuer) start(s step) {
	q.passedOver, q.beatAt = false, Never
	if s.mayStandBy(&q.acquisition) {
		s.standBy(&q.acquisition, 0)
	} else {
		q.sendAsk(s)
	}
}

func (q *queuer) sendAsk(s step) {
	a := &q.acquisition
	isNew, beats := a.owner == nil, a.state == queued && a.nextAsk == q.beatAt && a.listening()
	if isNew {
		s.newOwner(a)
	}
	if isNew && a.waits() {
		s.listenIfFree(a, a.owner.Name)
	}
	ask := s.newAsk(a)
	r := &ask.Request
	// A Fair waiter keeps its place even when its subscription is down. So does an upgradeable read, which
	// cannot know whether it will wait at the gate or at the lock.
	r.Queues, r.Listens = a.waits(), a.listening() && !a.want.Fair && !a.want.Upgradeable && !q.passedOver
	r.ExpectsToWait = isNew && r.Listens && a.want.Mode == store.Mutex
	// One with a Limit needs its first answer soon, and a Fair one its place.
	r.ExpectsFree = a.seq == 1 && a.style == sharedWait && a.waiters.first().Limit == 0 && s.grants.empty() && s.uncontended()
	r.TokenByMessage = r.Fenced && r.Queues && !a.want.needsConfirm()
	if beats {
		s.sendInHeartbeat(a.subscription, ask)
	} else {
		s.out.Asks = append(s.out.Asks, ask)
	}
}

func (q *queuer) onRefusal(s step, r store.Refusal) {
	a := &q.acquisition
	q.passedOver = q.passedOver || r.Joined && a.refused()
	q.needsConfirm = r.NeedsConfirm || a.want.needsConfirm()
	if a.waits() {
		s.listenAfterRefusal(a, r, a.owner.Name)
	}
	if r.Holder != q.ahead {
		q.ahead, a.misses = r.Holder, 0 // The queue moves, so a poller's turn may be near.
	}
	pause := s.noteRefusal(a, r)
	q.beatAt = Never
	if a.listening() {
		pause = s.nextBeat(a.subscription).Sub(s.now)
		// Another waiter's ask can pass the lock to any in the queue, but not to an upgrade. And
		// only its own ask keeps the gate of an upgradeable read.
		if !a.want.Upgrade && !a.want.Upgradeable {
			q.beatAt = s.now.Add(pause)
		}
	}
	if !a.ask.inHeartbeat || r.Unfinished {
		pause = untilWorthAsking(pause, r)
	}
	if a.subscription != nil && !a.ask.inHeartbeat {
		a.subscription.refusal, a.subscription.leaseEnd = r, a.ask.sentAt.Add(r.Left)
	}
	s.becomeQueued(a, s.now.Add(pause))
}

// Its owner keeps whatever place it has.
func (*queuer) onOutage(step) {}

func (*queuer) triesAgain(_ step, r store.AcquireResult) bool { return r.Unfinished }

func (q *queuer) trusts(s step, n store.Notice) bool {
	if q.state != queued || q.needsConfirm || q.want.Fenced && n.Token == 0 {
		return false
	}
	// A new subscription may be on a new process, which a snapshot has given this owner's place in
	// the queue. Only the answer to an ask shows whether that process is in its grace period.
	if !q.ask.listened {
		return false
	}
	// Its lease counts from the ask that it echoes, and only the last ask's time is known.
	// It must also leave enough to be renewed in time.
	left := s.deadlineFor(&q.acquisition, n.Lease).Sub(s.now)
	return n.Seq == q.seq && left > min(q.ask.Request.Lease, time.Second)/2
}

func (*queuer) delay(step) time.Duration { return 0 }

func (*queuer) patience() time.Duration { return 0 }

func (q *queuer) withdraw(s step, _ bool) *Release {
	s.stopListening(&q.acquisition)
	return s.releaseOwner(&q.acquisition, false)
}
