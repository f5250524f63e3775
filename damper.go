package redlatch

import (
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/wakeup"
)

// leaseSlack allows for Redis's rounding when two readings of one lease are compared.
const leaseSlack = 2 * time.Millisecond

// A damper tells which of a bid's asks a message has caused for nothing.
type damper struct {
	wakeup.Damper
	pending bool // a message has come since the last refusal

	// The holder, and the span in which its lease ends, when the lock last changed.
	holder           string
	earliest, latest time.Time
}

// woken notes a message, and returns the earliest time to ask because of it.
func (d *damper) woken() time.Time {
	d.pending = true
	return d.Until()
}

// refused takes in the refusal of an ask that was sent at sentAt.
func (d *damper) refused(r protocol.Reply, sentAt time.Time, took time.Duration) {
	earliest, latest := sentAt.Add(r.Left-leaseSlack), sentAt.Add(took+r.Left+leaseSlack)
	sameLease := earliest.Before(d.latest) && latest.After(d.earliest)
	// Our owners name one acquisition each. Redisson's name a thread, which may
	// have let go and locked again, so for those only the lease can tell.
	sameHold := r.Holder == d.holder && protocol.IsOurs(r.Holder)
	switch {
	case r.Split || !sameHold && !sameLease:
		d.Changed()
		d.holder, d.earliest, d.latest = r.Holder, earliest, latest
	case d.pending:
		d.Unchanged(sentAt.Add(took))
	}
	d.pending = false
}
