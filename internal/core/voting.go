package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

const (
	// After a message all contenders ask within so many round trips, however long
	// they have backed off, or those who lost before would go on losing.
	spreadTrips   = 8
	longestSpread = 50 * time.Millisecond
	// firstPatience is how long a waiter's first vote waits for a slow node.
	firstPatience = 10 * time.Millisecond
)

// A voter is an acquisition on a quorum. A quorum keeps no queue, so its contenders race,
// and this machine spaces them out. Each vote has a new owner.
type voter struct {
	acquisition
	began     Instant
	roundTrip time.Duration // of the last vote that was refused
	slowNodes time.Duration // how long a vote waits for them
}

func spread(roundTrip time.Duration) time.Duration { return min(spreadTrips*roundTrip, longestSpread) }

func (v *voter) start(s step) {
	a := &v.acquisition
	v.slowNodes = patience
	if a.waits() {
		v.slowNodes = firstPatience
	}
	switch {
	case s.mayStandBy(a):
		s.standBy(a, handOverWindow)
	case s.yield == nil || !a.waits() || a.seq > 0:
		v.sendAsk(s)
	default:
		longest := s.yield.spread
		if first := a.waiters.first(); first.Limit != 0 {
			longest = min(longest, max(first.limit().Sub(s.now), 0)/4)
		}
		s.becomeBackoff(a, s.yield.at.Add(s.config.Jitter(longest)))
	}
}

func (v *voter) sendAsk(s step) {
	a := &v.acquisition
	if a.owner == nil { // Only an owner that resumes a ticket outlasts a vote, since it cannot be given back.
		s.newOwner(a)
	}
	if a.waits() {
		s.listenIfFree(a, "")
	}
	s.out.Asks = append(s.out.Asks, s.newAsk(a))
}

func (v *voter) onRefusal(s step, r store.Refusal) {
	a := &v.acquisition
	v.roundTrip = s.now.Sub(a.ask.sentAt)
	v.giveBackMinority(s)
	if a.waits() {
		s.listenAfterRefusal(a, r, "")
	}
	pause := s.noteRefusal(a, r)
	if r.Split {
		// It backs off at random, further with each split. Slow nodes get longer too, in case
		// it is they who could have decided it.
		a.misses++
		v.slowNodes = min(2*v.slowNodes, patience)
		longest := min(max(v.roundTrip, time.Millisecond)<<min(a.misses, 10), time.Second)
		pause = longest/4 + s.config.Jitter(longest*3/4)
	}
	s.becomeBackoff(a, s.now.Add(untilWorthAsking(pause, r)))
}

func (v *voter) onOutage(s step) { v.giveBackMinority(s) }

// giveBackMinority sends no message, or those who were refused would wake each other without end.
func (v *voter) giveBackMinority(s step) { s.releaseOwner(&v.acquisition, true) }

// Single attempts that split the vote on a free lock would all fail. So those who had a
// part of it go on for a moment.
func (v *voter) triesAgain(s step, r store.AcquireResult) bool {
	return r.Outcome == store.Busy && (r.Unfinished || r.Split && r.Partial && s.now.Sub(v.began) < patience)
}

func (*voter) trusts(step, store.Notice) bool { return false }

func (v *voter) delay(s step) time.Duration { return s.config.Jitter(spread(v.roundTrip)) }

func (v *voter) patience() time.Duration { return v.slowNodes }

func (v *voter) withdraw(s step, refused bool) *Release {
	a := &v.acquisition
	heldOffReaders := a.refused() && a.want.Mode == store.Write && a.waits()
	if !heldOffReaders || refused {
		return s.releaseOwner(a, refused)
	}
	// A waiting writer holds off readers, also between votes, until any writer's release.
	if a.owner == nil {
		s.newOwner(a)
	}
	r := s.releaseOwner(a, false)
	r.Request.Foreign = true
	return r
}
