package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

const (
	// shortGrantRenewal is how soon a short grant is made whole, once the hold looks like lasting.
	shortGrantRenewal = 50 * time.Millisecond
	// usualQueueing is how long a renewal may have to wait for a batch when there is no overload.
	usualQueueing = 250 * time.Millisecond
)

func (s step) period(g *grant) time.Duration { return s.watchdogLease(g) / 3 }

// watchdogInside returns the Watchdog that a new hold on the given terms has inside g. Its own counts only if
// nothing renews the lock yet. Otherwise code that merely re-enters would change how soon the lock fails
// over, and the owner's name would no longer tell when a renewal is overdue.
func (s step) watchdogInside(g *grant, t Terms) time.Duration {
	if g.lease == 0 || s.now < g.renewUntil() {
		return g.watchdog
	}
	if turn := g.peek().turn; turn != nil {
		return s.watchdogInside(turn.grant, t) // The read around an upgrade may be renewed.
	}
	return t.Watchdog
}

// nextRenewal is a period after sentAt. It is rounded down a little, so that renewals
// which are nearly due together share a batch.
func (s step) nextRenewal(g *grant, sentAt Instant) Instant {
	at := sentAt.Add(s.period(g))
	return at - at%Instant(s.period(g)/64)
}

// startWatchdog plans the first renewal of a grant of the given lease.
func (s step) startWatchdog(g *grant, sentAt Instant, lease time.Duration) {
	switch {
	case g.lease > 0:
	case lease < 3*s.period(g):
		g.renewAt = s.now.Add(min(g.deadline.Sub(s.now)/3, shortGrantRenewal))
	default:
		g.renewAt = max(s.nextRenewal(g, sentAt), s.now+1)
	}
	s.schedule(g)
}

// resumeWatchdog has g renewed, if it is not already.
func (s step) resumeWatchdog(g *grant) {
	if g.renewAt == Never {
		g.renewAt = s.now.Add(min(s.period(g), g.deadline.Sub(s.now)/3))
		s.schedule(g)
	}
}

// attemptRenewal sends the watchdog's renewal, and plans the next attempt. That does not wait
// for this one, which may hang.
//
// If more renewals fall due than Redis can serve, each grant can still do with fewer than three in
// a lease. So an attempt that is stuck in a queue is given up when the next is made, or Redis would
// spend its time on repeats. And grants that are running out go before those that have time.
func (s step) attemptRenewal(g *grant) {
	left := g.deadline.Sub(s.now)
	pause := min(s.period(g)/4, max(left/4, time.Millisecond))
	g.renewAt = s.now.Add(pause)
	r := &s.renew(g, forWatchdog, nil, s.watchdogSpan(g), 0).Request
	r.Routine = left > s.period(g)
	r.LeaveWithin = max(pause, min(usualQueueing, left/2))
}

// renew tells Redis the hold counts, and makes the lease at least lease and the key's
// life at least keep.
func (s step) renew(g *grant, why purpose, w *Waiter, lease, keep time.Duration) *Renewal {
	// Redis is not told the size of a cohort, so that joining and leaving it take no call.
	count, reads := g.count, g.reads
	if g.owner.Mode == store.Read {
		count -= g.trees - 1
	} else {
		reads -= g.trees - 1
	}
	if count == 0 && g.peek().keepUntil > s.now && !g.downgraded {
		count = 1 // MinHold keeps the write.
	}
	g.downgraded = count == 0
	if g.downgraded {
		g.close() // Other clients' readers may come in now, so no writer must take it over.
	}
	if w != nil && !w.lent { // One that is lent may have been woken, and its caller be reading this.
		w.lent = true
	}
	var origin store.Origin
	if w != nil {
		origin = w.Origin
	} else if !g.holds.empty() {
		origin = g.holds.first().Caller
	}
	g.recorded = true
	r := &Renewal{
		grant: g, purpose: why, waiter: w, sentAt: s.now, lease: lease, suspicions: g.suspicions, reclaims: g.peek().reclaims,
		Request: store.Renew{
			Origin: origin, Owner: g.owner, Lease: max(lease, keep), Count: int(count), Reads: int(reads),
			Recipient: g.peek().recipient, Transfer: why == forTransfer, Shown: g.peek().shown, Age: s.now.Sub(g.grantedAt),
		},
	}
	s.out.Renewals = append(s.out.Renewals, r)
	return r
}

// renewAgain sends a renewal in the place of r, whose answer has told nothing.
func (s step) renewAgain(g *grant, r *Renewal) {
	s.renew(g, r.purpose, r.waiter, r.lease, r.Request.Lease).Request.Verifies = r.Request.Verifies
}

// look finds out whether g is still there or has been revoked, and changes nothing.
func (s step) look(g *grant) { s.renew(g, forUnlock, nil, 0, 0) }

// renewFor is renew on behalf of w, which waits for the answer.
func (s step) renewFor(w *Waiter, g *grant, why purpose, lease time.Duration) {
	w.state, w.purpose, w.grant = renewing, why, g
	g.rarely().calls.push(&w.link, w)
	g.close()
	s.renew(g, why, w, lease, w.MinHold)
}
