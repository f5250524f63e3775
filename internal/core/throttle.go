package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

const (
	// longestGap holds a waiter to ten looks a second.
	longestGap = 100 * time.Millisecond
	// leaseSlack allows for Redis's rounding when two readings of one lease are compared.
	leaseSlack = 2 * time.Millisecond
)

// A Throttle slows a waiter that messages keep waking for nothing. Channels belong
// to a server and not to a database, so a busy lock of the same name in another
// database does that. The zero value holds nothing back.
type Throttle struct {
	since, until Instant
}

// Changed records that a look has found something new.
func (d *Throttle) Changed() { *d = Throttle{} }

// Unchanged records that a message has led to a look that found nothing new. The
// next must wait for as long as that has been going on, so one stray message costs
// nothing.
func (d *Throttle) Unchanged(now Instant) {
	if d.until == 0 {
		d.since = now
	}
	d.until = now.Add(min(now.Sub(d.since), longestGap))
}

// Until is the earliest time at which a message may lead to a look.
func (d *Throttle) Until() Instant { return d.until }

// An askThrottle tells which of an acquisition's asks a message has caused for nothing.
type askThrottle struct {
	Throttle
	pending bool // a message has come since the last refusal

	// The holder, and the span in which its lease ends, when the lock last changed.
	holder           string
	earliest, latest Instant
}

// woken notes a message, and returns the earliest time to ask because of it.
func (d *askThrottle) woken() Instant {
	d.pending = true
	return d.Until()
}

// refused takes in the refusal of an ask that was sent at sentAt.
func (d *askThrottle) refused(r store.Refusal, sentAt, now Instant) {
	earliest, latest := sentAt.Add(r.Left-leaseSlack), now.Add(r.Left+leaseSlack)
	sameLease := earliest < d.latest && latest > d.earliest
	// Our owners name one acquisition each. Redisson's name a thread, which may
	// have let go and locked again, so for those only the lease can tell.
	sameHold := r.Holder == d.holder && !r.External
	switch {
	case r.Split || !sameHold && !sameLease:
		d.Changed()
		d.holder, d.earliest, d.latest = r.Holder, earliest, latest
	case d.pending:
		d.Unchanged(now)
	}
	d.pending = false
}
