package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// This file has what becomes of a grant when Redis has restarted without it.

const (
	// reclaimPause is how long after a reclaim that has failed, or has not fitted, the next is sent.
	reclaimPause = 25 * time.Millisecond
	// reclaimPatience is how long an owner that is in the way is given to withdraw. One that stays
	// has come back with a snapshot, and nobody will release it.
	reclaimPatience = time.Second
)

// A reclaim is the attempt to put a grant back. Its holds stay live meanwhile, since the server
// grants nothing.
type reclaim struct {
	// by is when the server may begin to grant. The holds end then at the latest.
	by Instant
	// process is the one that has offered it.
	process uint32
	retryAt Instant // Never while one is on its way
	// parked are the renewals that have said "not held". They are sent again after it.
	parked []*Renewal
	// opposed is true once another owner has been in the way.
	opposed bool
}

// mayReclaim reports whether g, which a renewal has not found, can be put back.
func (g *grant) mayReclaim(result store.RenewResult) bool {
	switch underWay := g.peek().reclaim; {
	case result.ReclaimWithin == 0:
		return false // Somebody else may have had the lock.
	case underWay != nil && result.Process <= underWay.process:
		return result.Process == underWay.process
	case result.Process <= g.process || g.process == 0:
		return false // This very process has had the grant, so it was flushed, evicted or broken.
	case g.owner.Upgrade:
		return false // It is known to fit only beside its read, which may not be back yet.
	}
	return !g.mayHavePassedOn()
}

// mayHavePassedOn reports whether g has been in a transfer, so that it is not known which owner is the holder.
func (g *grant) mayHavePassedOn() bool { return g.peek().recipient != "" }

// reclaimAfter has g put back, and r, which has not found it, sent again after that.
func (s step) reclaimAfter(g *grant, r *Renewal, result store.RenewResult) {
	underWay := g.peek().reclaim
	if underWay != nil && result.Process == underWay.process {
		underWay.parked = append(underWay.parked, r)
		return
	}
	next := &reclaim{by: r.sentAt.Add(validFor(result.ReclaimWithin)), process: result.Process, retryAt: s.now, parked: []*Renewal{r}}
	if underWay != nil { // The server has restarted again.
		next.parked = append(underWay.parked, r)
	}
	g.close()
	g.rarely().reclaim = next
	s.schedule(g)
}

// onReclaimAlarm sends g's reclaim if that is due, or ends g if it has run out of time.
func (s step) onReclaimAlarm(g *grant) {
	switch r := g.peek().reclaim; {
	case r == nil || s.now < min(r.by, r.retryAt):
	case s.now >= r.by, g.mayHavePassedOn(): // A transfer can begin between two tries.
		s.lose(g, &Loss{Cause: NotReclaimed, Err: g.rare.trouble})
	default:
		r.retryAt = Never
		g.suspicions++
		renewal := s.renewAsItStands(g, forReclaim)
		renewal.reclaim = r
		request := &renewal.Request
		request.Reclaim, request.Token, request.Permanent = true, max(g.Token, g.LastToken), s.config.PermanentTokens
	}
}

func (s step) onReclaimAnswered(g *grant, renewal *Renewal, result store.RenewResult) {
	r, f := renewal.reclaim, FailureOf(result.Result)
	switch {
	case r != g.rare.reclaim: // A later one has taken its place.
	case result.Outcome == store.Done && result.Process == r.process && result.ReclaimWithin > 0:
		// The server had still granted nothing when it had run the reclaim.
		s.endReclaim(g, r)
		s.revoke(g, result.Revocation)
	case result.Outcome == store.Busy && result.Rival == store.Waiting:
		if !r.opposed {
			r.opposed, r.by = true, min(r.by, s.now.Add(reclaimPatience))
		}
		r.retryAt = s.now.Add(reclaimPause)
		s.schedule(g)
	case f.outage():
		g.rare.trouble, r.retryAt = result.Err, s.now.Add(reclaimPause)
		s.schedule(g)
	default:
		s.lose(g, &Loss{Cause: NotReclaimed, Err: result.Err})
	}
}

func (s step) endReclaim(g *grant, r *reclaim) {
	g.process, g.rare.reclaim, g.rare.trouble = r.process, nil, nil
	g.rare.reclaims++
	for h := range g.holds.all() {
		if h == g.holds.first() || h.parent() == nil {
			s.out.Reclaimed = append(s.out.Reclaimed, h)
		}
	}
	for _, parked := range r.parked {
		// The reclaim has done all that a verification does, unless it is an earlier one than Redis
		// may have lost since. And it has put a leader back under its first name.
		if parked.purpose != forVerify || parked != r.parked[0] || g.rare.shown != "" {
			s.renewAgain(g, parked)
		}
	}
	s.schedule(g)
}
