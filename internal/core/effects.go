package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// Effects are what a step wants done, in the order of the fields. A hold ends before any
// waiter wakes or any release leaves, so its work is told to stop before anybody else
// can be let in.
type Effects struct {
	Ended []Ending
	// Revoked are the holds whose work is to stop, though they go on.
	Revoked []Revoked
	// Extended are the holds whose Deadline is new.
	Extended []*Hold
	Renewed  []Renewed
	// Reclaimed are the outermost holds whose grant has been put back after a restart.
	Reclaimed []*Hold

	Blocked     []Blocked
	Successions []Succession
	Woken       []*Waiter

	Renewals    []*Renewal
	Releases    []*Release
	Asks        []*Ask
	Heartbeats  []*Heartbeat
	Subscribe   []*Subscription
	Unsubscribe []*Subscription

	// Outages are failures that somebody is waiting out.
	Outages []Failure

	spares spares
}

// An Ending is the end of a hold. Loss is nil if it was unlocked or transferred.
type Ending struct {
	Hold *Hold
	Loss *Loss
}

// Revoked tells a hold, once, that it has been asked to stop.
type Revoked struct {
	Hold   *Hold
	Reason string
}

// Renewed tells a grant's oldest hold, and its other outermost ones, how the watchdog's renewal went.
type Renewed struct {
	Hold    *Hold
	Took    time.Duration
	Failure Failure
}

// Blocked says, once at most, that a waiter has to wait, and for whom if that is known.
type Blocked struct {
	Waiter *Waiter
	Holder string
	// Pause says why, if it waits for a server that has lost data.
	Pause error
}

// A Succession says who is likely to get the lock after a waiter that it has just been handed to.
// It is only a hint, and gives Next nothing.
type Succession struct{ Served, Next *Waiter }

// An Ask is to be sent, and its result given back in AskAnswered. That must be its last use.
type Ask struct {
	Request     store.Acquire
	acquisition *acquisition
	sentAt      Instant
	answered    bool
	inHeartbeat bool
	listened    bool // its subscription has been up ever since it was sent
}

// A Heartbeat is to be sent in place of its asks, and its result given back in HeartbeatAnswered.
type Heartbeat struct {
	Request store.Heartbeat
	asks    []*Ask
}

type purpose uint8

const (
	forWatchdog purpose = iota
	forExtend
	forNest
	forUnlock // an inner one, which changes the counts; or a look at the grant
	forTransfer
	forSplit // the first step of a transfer from a shared grant
	forVerify
	forReclaim
)

// A Renewal is to be sent, and its result given back in RenewalAnswered.
type Renewal struct {
	Request store.Renew
	grant   *grant
	purpose purpose
	waiter  *Waiter // nil if nobody waits
	sentAt  Instant
	lease   time.Duration // what the deadline may count on, which leaves out MinHold
	// These are its grant's counts when it was sent.
	suspicions uint16
	reclaims   int
	reclaim    *reclaim // the one that it is, if any
}

// A Release is to be sent, and its result given back in ReleaseAnswered. That must be its last use.
type Release struct {
	Request store.Release
	grant   *grant  // nil for a withdrawal
	waiter  *Waiter // nil if nobody waits
	sentAt  Instant
}

// Reset empties e for another step, and keeps its memory unless that is large.
func (e *Effects) Reset() {
	reset(&e.Ended)
	reset(&e.Revoked)
	reset(&e.Extended)
	reset(&e.Renewed)
	reset(&e.Reclaimed)
	reset(&e.Blocked)
	reset(&e.Successions)
	reset(&e.Woken)
	reset(&e.Renewals)
	reset(&e.Releases)
	reset(&e.Asks)
	reset(&e.Heartbeats)
	reset(&e.Subscribe)
	reset(&e.Unsubscribe)
	reset(&e.Outages)
}

func reset[T any](s *[]T) {
	const large = 64
	if len(*s) > large {
		*s = nil
	} else if len(*s) > 0 {
		clear(*s)
		*s = (*s)[:0]
	}
}
