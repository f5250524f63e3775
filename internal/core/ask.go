package core

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// This file has what the two machines for acquisitions share.

// deadlineFor is when the holds must end if a's last ask has got the given lease.
func (s step) deadlineFor(a *acquisition, lease time.Duration) Instant {
	return s.deadlineOf(a.ask.sentAt, lease, a.want.Watchdog, a.want.renewUntil(a.ask.sentAt))
}

// ticket returns the one that a resumes, if any.
func (a *acquisition) ticket() *Ticket {
	if a.swap == nil {
		return nil
	}
	return a.swap.ticket
}

func (s step) newOwner(a *acquisition) {
	traits := a.want.traits(s.config.WatchdogLease)
	if a.swap != nil && a.swap.leaderValue != nil {
		traits = traits.OfLeader(a.swap.ticket.Token, *a.swap.leaderValue)
	}
	a.owner = &store.Owner{Lock: a.want.Lock, Name: s.config.NewOwner(traits)}
}

// newAsk makes the next ask for a's owner, for the machine to complete and send.
func (s step) newAsk(a *acquisition) *Ask {
	first := a.waiters.first()
	a.seq++
	ask := s.out.spares.asks.Get()
	ask.acquisition, ask.sentAt, ask.listened = a, s.now, a.listening()
	s.becomeAsking(a, ask)

	r := &ask.Request
	*r = store.Acquire{
		Origin: first.Origin, Owner: a.owner, Lease: a.want.asked(s.config.WatchdogLease), Seq: a.seq, Patience: a.machine.patience(),
		Waits: !first.OneAttempt, Fair: a.want.Fair, SkipQueue: a.style == queueJump || a.swap != nil,
	}
	if a.turn != nil {
		r.Over = [...]string{a.turn.grant.owner.Name, a.turn.grant.peek().recipient}
	}
	r.Once, r.Passed = a.want.Once, a.want.Passed
	if t := a.ticket(); t != nil {
		r.From = t.Owner.Name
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
	return ask
}

// endStandBy has those who stand by ask at the given time.
func (s step) endStandBy(at Instant) {
	for a := range s.shared.all() {
		if a.state == standingBy {
			s.askAt(a, at)
		}
	}
}

// noteRefusal takes in a busy answer, and returns how long to sleep if nothing wakes a.
func (s step) noteRefusal(a *acquisition, r store.Refusal) time.Duration {
	a.refusedBy = anotherClient
	if r.Own {
		a.refusedBy = thisClient
	}
	a.throttle.refused(r, a.ask.sentAt, s.now)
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

// releaseOwner takes a's owner out of Redis for good, if it has one.
func (s step) releaseOwner(a *acquisition, noNotify bool) *Release {
	owner := a.owner
	if owner == nil {
		return nil
	}
	a.owner = nil
	// An alarm may have had it ask earlier in this step, and releases are sent first.
	s.out.Asks = slices.DeleteFunc(s.out.Asks, func(ask *Ask) bool { return ask.Request.Owner == owner })
	r := s.send(store.Release{Owner: owner, RetryFor: a.want.asked(s.config.WatchdogLease), NoNotify: noNotify, Recorded: a.ticket() != nil})
	if a.ask != nil {
		r.Request.Origin = a.ask.Request.Origin
	}
	return r
}

func (s step) send(request store.Release) *Release {
	r := s.out.spares.releases.Get()
	r.Request, r.sentAt = request, s.now
	s.out.Releases = append(s.out.Releases, r)
	return r
}
