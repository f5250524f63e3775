package core

import (
	"cmp"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// close keeps a grant that is no longer as it was given from being handed over.
func (g *grant) close() {
	if g.state == open {
		g.state = closed
	}
}

// conflicts reports whether Redis could not have granted a what it wants while it had g.
func (s step) conflicts(g *grant, a *acquisition) bool {
	held, want := g.owner.Lock, a.want.Lock
	if g.downgraded {
		held.Mode = store.Read
	}
	switch {
	case a.turn != nil && a.turn.grant == g:
		return false
	case held.Mode != want.Mode || held.Mode.Exclusive():
		return true
	case held.Resizable || want.Resizable:
		return false // The limit that let g in may have been higher.
	}
	return held.Limit != want.Limit || s.permits+want.Permits > want.Limit
}

// startGrant records a grant to a's owner that lasts until deadline.
func (s step) startGrant(a *acquisition, tokens store.Tokens, deadline Instant) *grant {
	owner, want := a.owner, &a.want
	// A conflict shows that Redis has lost the older grant. Of several permits it is not known
	// which, and the oldest have had the longest for it. An upgrade comes after its read.
	for old := s.grants.first(); old != nil && s.conflicts(old, a); old = s.grants.first() {
		s.lose(old, &Loss{Cause: Gone})
	}
	for old := s.grants.last(); old != nil && s.conflicts(old, a); old = s.grants.last() {
		s.lose(old, &Loss{Cause: Gone})
	}
	g := &grant{
		state: open, owner: owner, Tokens: tokens, lease: want.Lease, maxHold: want.MaxHold, watchdog: want.Watchdog,
		grantedAt: s.now, deadline: deadline, renewAt: Never, fair: want.Fair, recorded: want.Upgrade,
		unopposed: !a.refused(), process: a.process,
	}
	if !want.passesOn() {
		g.state = closed
	}
	if want.Label != "" {
		g.rarely().label = want.Label
	}
	s.grants.push(&g.link, g)
	s.permits += owner.Permits
	return g
}

func (g *grant) label() string {
	if g.rare == nil {
		return ""
	}
	return g.rare.label
}

// schedule sets g's alarm for whatever it needs next.
func (s step) schedule(g *grant) {
	at := min(g.deadline, g.renewAt)
	if r := g.rare; r != nil {
		at = min(at, orNever(r.recountAt), orNever(r.verifyAt))
		if r.reclaim != nil {
			at = min(at, r.reclaim.by, r.reclaim.retryAt)
		}
	}
	if !g.lasted {
		at = min(at, g.grantedAt.Add(lastsFrom))
	}
	s.alarms.Set(&g.alarm, g, int64(at))
}

// endGrant takes g out of the live ones, and wakes those who wait for its renewals.
func (s step) endGrant(g *grant, state grantState, f Failure) {
	if g.live() {
		s.grants.remove(&g.link)
		s.permits -= g.owner.Permits
		s.alarms.Clear(&g.alarm)
		if g.lasted {
			s.lasting--
		}
	}
	g.state = state
	if g.rare == nil {
		return
	}
	for w := range g.rare.calls.all() {
		g.rare.calls.remove(&w.link)
		switch {
		case w.state == confirming:
			s.wake(w, Failure{}) // Its caller finds the hold lost, and unlocks it.
		case w.purpose == forUnlock && state != lost:
			s.wake(w, Failure{}) // Its counts no longer matter.
		default:
			s.wake(w, f)
		}
	}
}

// lose ends every hold of g. It leaves the key alone, since work may still be running.
func (s step) lose(g *grant, loss *Loss) {
	if !g.live() {
		return
	}
	g.rarely().loss = loss
	for h := range g.holds.all() {
		s.endHold(h, holdLost, loss)
	}
	s.endGrant(g, lost, Failure{Reason: WasLost, Loss: loss})
	if upgrade := g.rare.upgrade; upgrade != nil {
		s.lose(upgrade, loss) // It ends with its read, as a nested hold would.
	}
}

// revoke tells g's holds to stop, if r is news. The grant goes on as it was, but passes to nobody.
func (s step) revoke(g *grant, r store.Revocation) {
	if !r.Revoked || g.peek().revocation.Revoked {
		return
	}
	g.close()
	g.rarely().revocation = r
	for h := range g.holds.all() {
		s.out.Revoked = append(s.out.Revoked, Revoked{h, r.Reason})
	}
}

// release gives a grant that has no holds back to Redis.
func (s step) release(g *grant, origin store.Origin) *Release {
	s.endGrant(g, grantReleasing, Failure{Reason: HoldEnded})
	r := s.send(store.Release{
		Origin: origin, Owner: g.owner, Recipient: g.peek().recipient, Held: true, Patience: patience,
		Fenced: g.Token != 0, Brief: s.brief(g), Recorded: g.recorded, Fair: g.fair, Age: s.now.Sub(g.grantedAt),
		Keep: max(g.peek().keepUntil.Sub(s.now), 0),
		// A renewal may have got through without its answer.
		RetryFor: max(g.deadline.Sub(s.now), s.watchdogLease(g)),
	})
	r.Request.Finish = g.peek().finish
	r.grant = g
	if s.config.Quorum {
		// An ask that left with the release would always win. The answer says whether others wait.
		s.endStandBy(s.now.Add(longestSpread))
	} else {
		s.endStandBy(s.now)
	}
	return r
}

// brief reports whether g has been too short, and too quiet, for anybody to be waiting for it.
func (s step) brief(g *grant) bool {
	quiet := s.shared.empty() && s.private.empty() && s.uncontended()
	return g.unopposed && quiet && s.now.Sub(g.grantedAt) < handOverWindow && !s.config.Quorum
}

// uncontended reports whether there has been no sign of other clients lately.
func (s step) uncontended() bool { return s.subscriptions.empty() && s.yield == nil }

// maxHoldEnd is when the outermost hold's MaxHold is over, or Never.
func (g *grant) maxHoldEnd() Instant {
	if g.maxHold == 0 {
		return Never
	}
	return max(g.grantedAt, g.peek().refreshedAt).Add(g.maxHold)
}

// renewUntil is when the watchdog may stop: never after the outermost hold's MaxHold, and
// under a fixed lease as soon as no nested hold needs it.
func (g *grant) renewUntil() Instant {
	if g.lease == 0 {
		return g.maxHoldEnd()
	}
	var until Instant
	for h := range g.holds.all() {
		until = max(until, h.renewUntil)
	}
	return min(until, g.maxHoldEnd())
}

// watchdogLease is the lease that g is renewed for.
func (s step) watchdogLease(g *grant) time.Duration {
	return cmp.Or(g.watchdog, s.config.WatchdogLease)
}

// watchdogSpan is the lease that the watchdog would ask for now.
func (s step) watchdogSpan(g *grant) time.Duration {
	return min(s.watchdogLease(g), covering(min(max(g.renewUntil().Sub(s.now), 0), MaxLease)))
}
