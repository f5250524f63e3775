package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// shortGrantRenewal is how soon a short grant is made whole, once the hold looks like lasting.
const shortGrantRenewal = 50 * time.Millisecond

func (s step) period() time.Duration { return s.config.WatchdogLease / 3 }

// nextRenewal is a period after sentAt. It is rounded down a little, so that renewals
// which are nearly due together share a batch.
func (s step) nextRenewal(sentAt Instant) Instant {
	at := sentAt.Add(s.period())
	return at - at%Instant(s.period()/64)
}

// startWatchdog plans the first renewal of a grant of the given lease.
func (s step) startWatchdog(g *grant, sentAt Instant, lease time.Duration) {
	switch {
	case g.lease > 0:
	case lease < 3*s.period():
		g.renewAt = s.now.Add(min(g.deadline.Sub(s.now)/3, shortGrantRenewal))
	default:
		g.renewAt = max(s.nextRenewal(sentAt), s.now+1)
	}
	s.schedule(g)
}

// resumeWatchdog has g renewed, if it is not already.
func (s step) resumeWatchdog(g *grant) {
	if g.renewAt == Never {
		g.renewAt = s.now.Add(min(s.period(), g.deadline.Sub(s.now)/3))
		s.schedule(g)
	}
}

// renew tells Redis the hold counts, and makes the lease at least lease and the key's
// life at least keep.
func (s step) renew(g *grant, why purpose, w *Waiter, lease, keep time.Duration) {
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
	if g.downgraded = count == 0; g.downgraded {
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
	s.out.Renewals = append(s.out.Renewals, &Renewal{
		grant: g, purpose: why, waiter: w, sentAt: s.now, lease: lease,
		Request: store.Renew{
			Origin: origin, Owner: g.owner, Lease: max(lease, keep), Count: int(count), Reads: int(reads),
			Heir: g.peek().heir, Transfer: why == forTransfer, Shown: g.peek().shown, Age: s.now.Sub(g.grantedAt),
		},
	})
}

// look finds out whether g is still there or has been revoked, and changes nothing.
func (s step) look(g *grant) { s.renew(g, forUnlock, nil, 0, 0) }

// renewFor is renew on behalf of w, which waits for the answer.
func (s step) renewFor(w *Waiter, g *grant, why purpose, lease time.Duration) {
	w.state, w.purpose, w.grant = renewing, why, g
	g.rarely().calls.push(&w.link, w)
	g.close()
	s.renew(g, why, w, lease, 0)
}

// confirm records that Redis has made the lease at least r.lease. A deadline never moves back.
func (s step) confirm(g *grant, r *Renewal) {
	// The lease may have begun as early as the moment the request left, so it is counted
	// from sentAt and not from the answer.
	if deadline := r.sentAt.Add(validFor(r.lease)); r.lease > 0 && deadline > g.deadline {
		g.deadline = deadline
		for h := range g.holds.all() {
			s.out.Extended = append(s.out.Extended, h)
		}
	}
	if g.renewAt != Never && r.lease >= 3*s.period() {
		g.renewAt = max(g.renewAt, s.nextRenewal(r.sentAt))
	}
	s.schedule(g)
}

// onGrantAlarm ends a grant at its deadline, or sends the renewal that is due.
func (s step) onGrantAlarm(g *grant) {
	if s.now >= g.deadline {
		s.lose(g, g.expiry())
		return
	}
	if !g.lasted && s.now >= g.grantedAt.Add(lastsFrom) {
		g.lasted = true
		if s.lasting++; g.maxHold > 0 && !g.recorded {
			s.look(g) // No renewal may follow, and near its end the TTL would not tell its age.
		}
	}
	if recountAt := g.peek().recountAt; recountAt != 0 && s.now >= recountAt {
		g.rare.recountAt = 0
		s.renew(g, forUnlock, nil, 0, 0)
	}
	if s.now >= g.renewAt {
		if g.renewAt = Never; g.deadline < g.renewUntil() {
			// The next attempt does not wait for this one, which may hang.
			g.renewAt = s.now.Add(min(s.period()/4, max(g.deadline.Sub(s.now)/4, time.Millisecond)))
			s.renew(g, forWatchdog, nil, s.watchdogSpan(g), 0)
		}
	}
	s.schedule(g)
}

// expiry says why g has reached its deadline.
func (g *grant) expiry() *Loss {
	meant, trouble := g.deadline >= g.renewUntil(), g.peek().trouble
	switch {
	case meant && g.lease > 0:
		return &Loss{Cause: LeaseOver}
	case meant:
		return &Loss{Cause: MaxHoldOver, MaxHold: g.maxHold}
	case trouble != nil:
		return &Loss{Cause: RenewalsFailed, Err: trouble}
	}
	return &Loss{Cause: Unconfirmed}
}
