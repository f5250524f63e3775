package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// A waiter that listens asks only to keep its place, and in case a message is lost. So the
// asks of all a subscription's members fall due together, and go as one heartbeat.

const (
	beatEvery = time.Second
	// beatGrid is what the time of a heartbeat is rounded down to, so that those of many locks share a batch.
	beatGrid = Instant(beatEvery / 8)
	// asksInAHeartbeat keeps one to about a millisecond of a server's time.
	asksInAHeartbeat = 256
)

// nextBeat returns when sub's members next ask.
func (s step) nextBeat(sub *Subscription) Instant {
	if sub.nextBeat <= s.now || sub.members.second() == nil {
		at := s.now.Add(beatEvery)
		sub.nextBeat = at - at%beatGrid
	}
	return sub.nextBeat
}

// sendInHeartbeat sends ask in this step's heartbeat. The first of each beat looks at the lock
// for all. A heartbeat can do that only behind an exclusive holder whose lease lasts until the
// next; otherwise that one is sent as it is.
func (s step) sendInHeartbeat(sub *Subscription, ask *Ask) {
	beats := &s.out.Heartbeats
	switch {
	case sub.lastBeat != s.now:
		sub.lastBeat = s.now
		if sub.refusal.Behind == "" || sub.leaseEnd < s.now.Add(beatEvery) {
			s.out.Asks = append(s.out.Asks, ask)
			return
		}
		*beats = append(*beats, &Heartbeat{Request: store.Heartbeat{Behind: sub.refusal.Behind}})
	case len(*beats) == 0 || len((*beats)[len(*beats)-1].asks) == asksInAHeartbeat:
		*beats = append(*beats, &Heartbeat{})
	}
	h := (*beats)[len(*beats)-1]
	ask.inHeartbeat, h.asks, h.Request.Asks = true, append(h.asks, ask), append(h.Request.Asks, ask.Request)
}

// knownRefusal is what sub knows of the lock's holder.
func (sub *Subscription) knownRefusal(now Instant) store.Refusal {
	r := sub.refusal
	return store.Refusal{Holder: r.Holder, External: r.External, Own: r.Own, Left: max(sub.leaseEnd.Sub(now), 0)}
}
