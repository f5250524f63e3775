package core

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// This file has what the two machines for acquisitions share.

// A machine is how an acquisition asks, which differs between one store and a quorum.
type machine interface {
	// start begins the asking for the first waiter of an idle acquisition.
	start(step, *acquisition)
	// ask sends the next ask.
	ask(step, *acquisition)
	// retry follows an answer that did not grant, after which a is to ask again.
	retry(step, *acquisition, store.AcquireResult)
	// triesAgain reports whether even a single attempt goes on after r.
	triesAgain(step, *acquisition, store.AcquireResult) bool
	// delay is how long to wait between a notice and the ask that it causes.
	delay(step, *acquisition) time.Duration
	// withdraw takes a out of Redis, and returns the release if one is needed. refused is
	// true if that follows the answer to its last ask.
	withdraw(s step, a *acquisition, refused bool) *Release
}

func (a *acquisition) inFlight() bool { return a.state == asking || a.state == voting }

// lease is what each of a's asks is for.
func (s step) lease(a *acquisition) time.Duration {
	return max(a.want.span(s.config.WatchdogLease), a.want.MinHold)
}

func (s step) newOwner(a *acquisition) {
	if a.ownerName == "" {
		traits := store.Traits{Lease: s.lease(a), Label: a.want.Label}
		if a.want.Lease == 0 && (a.want.MaxHold == 0 || a.want.MaxHold > s.config.WatchdogLease) {
			traits.Renewal = s.config.WatchdogLease
		}
		a.ownerName = s.config.NewOwner(traits)
	}
	a.owner, a.ownerName = &store.Owner{Lock: a.want.Lock, Name: a.ownerName}, ""
}

// newAsk makes the next ask for a's owner, for the machine to complete and send.
func (s step) newAsk(a *acquisition, state acquisitionState) *Ask {
	first := a.waiters.first()
	a.seq++
	a.state, a.ask = state, &Ask{acquisition: a, sentAt: s.now, listened: a.listening()}
	s.alarms.Clear(&a.alarm)

	r := &a.ask.Request
	*r = store.Acquire{Origin: first.Origin, Owner: a.owner, Lease: s.lease(a), Seq: a.seq, Waits: !first.Once, SkipQueue: a.skipQueue, Over: a.want.Over}
	if a.want.doneOnce() {
		r.Once, r.Waited = true, s.now.Sub(first.arrived)
	}
	if a.ticket != nil {
		r.From = a.ticket.Owner.Name
	} else if a.want.Fenced {
		r.Fenced, r.Permanent = true, s.config.PermanentTokens
		// A lone caller's token is the counter's value, as Redisson's is.
		r.Block = a.style == sharedWait && (a.hasServed || a.waiters.second() != nil || !s.grants.empty())
	}
	if first.Limit != 0 && a.last.Reason == None {
		// Under overload an ask that leaves too late to be heard is work for nothing. It has half
		// of its caller's Grace to leave in, and the other half to come back.
		r.LeaveWithin = max(first.limit().Sub(s.now), 0) + Grace/2
	}
	return a.ask
}

// askAt has a ask again at the given time.
func (s step) askAt(a *acquisition, state acquisitionState, at Instant) {
	a.state, a.nextAsk, a.beats = state, at, false
	s.alarms.Set(&a.alarm, a, int64(at))
}

// endStandBy has those who stand by ask at the given time.
func (s step) endStandBy(at Instant) {
	for a := range s.shared.all() {
		if a.state == standingBy {
			s.askAt(a, standingBy, at)
		}
	}
}

// noteRefusal takes in a busy answer, and returns how long to sleep if nothing wakes a.
func (s step) noteRefusal(a *acquisition, r store.Refusal) time.Duration {
	a.refused, a.crowded = true, !r.Own
	a.damper.refused(r, a.ask.sentAt, s.now)
	pause := s.config.PollPause(a.listening(), a.misses)
	if !a.listening() && !r.Split {
		a.misses++
	}
	return pause
}

// untilWorthAsking shortens a pause to what a refusal says about the lock's future.
func untilWorthAsking(pause time.Duration, r store.Refusal) time.Duration {
	const leaseUnknown = 100 * time.Millisecond
	switch {
	case r.Unfinished:
		return 0
	case r.Left > 0:
		return min(pause, max(r.Left+time.Millisecond, MinLease))
	case r.Behind != "":
		return min(pause, leaseUnknown)
	}
	return pause
}

// noteOutage takes in a passing error, and returns how long to back off.
func (s step) noteOutage(a *acquisition) time.Duration {
	s.out.Outages = append(s.out.Outages, a.last)
	a.misses++
	return s.config.PollPause(false, a.misses-1)
}

// releaseOwner takes a's owner out of Redis for good, if it has one.
func (s step) releaseOwner(a *acquisition, noNotify bool) *Release {
	owner := a.owner
	if a.owner = nil; owner == nil {
		return nil
	}
	// An alarm may have had it ask earlier in this step, and releases are sent first.
	s.out.Asks = slices.DeleteFunc(s.out.Asks, func(ask *Ask) bool { return ask.Request.Owner == owner })
	r := s.send(store.Release{Owner: owner, RetryFor: s.lease(a), NoNotify: noNotify, Recorded: a.ticket != nil})
	if a.ask != nil {
		r.Request.Origin = a.ask.Request.Origin
	}
	return r
}

func (s step) send(request store.Release) *Release {
	r := &Release{Request: request, sentAt: s.now}
	s.out.Releases = append(s.out.Releases, r)
	return r
}

// reset makes a idle, with no owner and no memory of the last one's wait.
func (s step) reset(a *acquisition) {
	s.stopListening(a)
	s.alarms.Clear(&a.alarm)
	a.state, a.owner, a.ask, a.beats = idle, nil, nil, false
	a.refused, a.passedOver, a.freed, a.poked, a.retimed = false, false, false, false, false
	a.grantNotice, a.damper = store.Notice{}, askDamper{}
}
