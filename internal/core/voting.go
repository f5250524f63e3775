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

// votingMachine is the machine on a quorum. That keeps no queue, so its contenders race,
// and this machine spaces them out. Each vote has a new owner.
type votingMachine struct{}

func spread(roundTrip time.Duration) time.Duration { return min(spreadTrips*roundTrip, longestSpread) }

func (m votingMachine) start(s step, a *acquisition) {
	if a.patience = patience; a.waits() {
		a.patience = firstPatience
	}
	if s.standBy(a, handOverWindow) {
		return
	}
	if s.yield == nil || !a.waits() || a.seq > 0 {
		m.ask(s, a)
		return
	}
	longest := s.yield.spread
	if first := a.waiters.first(); first.Limit != 0 {
		longest = min(longest, max(first.limit().Sub(s.now), 0)/4)
	}
	s.askAt(a, delaying, s.yield.at.Add(s.config.Jitter(longest)))
}

func (votingMachine) ask(s step, a *acquisition) {
	if a.owner == nil { // Only an owner that resumes a ticket outlasts a vote, since it cannot be given back.
		s.newOwner(a)
	}
	s.listenIfFree(a, "")
	ask := s.newAsk(a, voting)
	ask.Request.Patience, s.out.Asks = a.patience, append(s.out.Asks, ask)
}

func (votingMachine) retry(s step, a *acquisition, r store.AcquireResult) {
	// The minority goes back without a message, or those who were refused would wake each
	// other without end.
	s.releaseOwner(a, true)
	if r.Outcome != store.Busy {
		s.askAt(a, delaying, s.now.Add(s.noteOutage(a)))
		return
	}
	if a.waits() {
		s.listenAfterRefusal(a, r.SeenKey, "")
	}
	pause := s.noteRefusal(a, r.Refusal)
	if r.Split {
		// It backs off at random, further with each split. Slow nodes get longer too, in case
		// it is they who could have decided it.
		a.misses++
		a.patience = min(2*a.patience, patience)
		longest := min(max(a.roundTrip, time.Millisecond)<<min(a.misses, 10), time.Second)
		pause = longest/4 + s.config.Jitter(longest*3/4)
	}
	s.askAt(a, delaying, s.now.Add(untilWorthAsking(pause, r.Refusal)))
}

// Single attempts that split the vote on a free lock would all fail. So those who had a
// part of it go on for a moment.
func (votingMachine) triesAgain(s step, a *acquisition, r store.AcquireResult) bool {
	return r.Outcome == store.Busy && (r.Unfinished || r.Split && r.Partial && s.now.Sub(a.began) < patience)
}

func (votingMachine) delay(s step, a *acquisition) time.Duration {
	return s.config.Jitter(spread(a.roundTrip))
}

func (votingMachine) withdraw(s step, a *acquisition, refused bool) *Release {
	heldOffReaders := a.refused && a.want.Mode == store.Write && a.waits()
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
