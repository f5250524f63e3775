package wakeup

import "time"

// longestGap holds a waiter to ten looks a second.
const longestGap = 100 * time.Millisecond

// A Damper slows a waiter that messages keep waking for nothing. Channels belong
// to a server and not to a database, so a busy lock of the same name in another
// database does that. The zero value holds nothing back.
type Damper struct {
	since, until time.Time
}

// Changed records that a look has found something new.
func (d *Damper) Changed() { *d = Damper{} }

// Unchanged records that a message has led to a look that found nothing new. The
// next must wait for as long as that has been going on, so one stray message costs
// nothing.
func (d *Damper) Unchanged(now time.Time) {
	if d.since.IsZero() {
		d.since = now
	}
	d.until = now.Add(min(now.Sub(d.since), longestGap))
}

// Until is the earliest time at which a message may lead to a look.
func (d *Damper) Until() time.Time { return d.until }
