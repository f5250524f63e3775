package redis

import (
	"slices"
	"strconv"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/store"
)

// This file says what becomes of an ask on a server that has lost data.

// recoveryOf returns owner's, locked.
func recoveryOf(owner *store.Owner) *store.Recovery {
	owner.Delivery.Recovery.CompareAndSwap(nil, new(store.Recovery))
	m := owner.Delivery.Recovery.Load()
	m.Lock()
	return m
}

// keepToWaits returns the result of an ask, as far as the grace period and the lock-delay let r count.
func (c *call) keepToWaits(r reply, result *batch.Result) store.Result {
	if result.Strayed && c.op.verb == verbAcquire && c.op.flags&confirms == 0 {
		m := recoveryOf(c.op.owner)
		m.Probation.Spoil(c.store.bit)
		m.Unlock()
	}
	standing, waited := result.Standing, r.Result
	switch {
	case r.Outcome == store.Finished:
	case standing.Grace > 0:
		c.noteUnusedTokens(r)
		waited.Outcome, waited.Err = store.Withheld, standing.GraceError()
		waited.Pause = store.Pause{Lasts: guard.Stretched(standing.Grace), Outage: standing.LongGrace}
	case c.op.flags&confirms != 0 && r.Outcome == store.NotHeld:
		waited.Outcome, waited.Err, waited.Outage = store.Withheld, guard.ErrKeyNotKept, standing.LongDelay
	case standing.Delay > 0 && r.Outcome == store.Done && c.op.verb == verbAcquire:
		// A ticket's owner needs no probation: it was granted, and a deletion brings nothing back.
		return c.judgeProbation(r.Result, standing)
	}
	return waited
}

func (c *call) judgeProbation(r store.Result, standing guard.Standing) store.Result {
	m := recoveryOf(c.op.owner)
	defer m.Unlock()
	left, possible := m.Probation.Judge(c.store.bit, c.op.flags&confirms != 0, c.store.router.Sched.Now(), standing.Delay)
	switch {
	case !possible:
		r.Outcome, r.Err, r.Outage = store.Withheld, standing.DelayError(standing.Delay), standing.LongDelay
	case left > 0:
		r.Outcome, r.Err, r.Pause = store.Delayed, standing.DelayError(left), store.Pause{Lasts: left, Outage: standing.LongDelay}
	}
	return r
}

// An ask that meets a grace period unawares may have raised the token counter. That would
// keep the holder from reclaiming its lock, so the owner's release puts the counter back.

func (c *call) noteUnusedTokens(r reply) {
	if word := r.words.text(0); (word == "token" || word == "again") && r.words.number(2) > 0 {
		m := recoveryOf(c.op.owner)
		defer m.Unlock()
		m.Unused = append(m.Unused, store.UnusedTokens{Node: c.store.bit, Last: r.words.number(2), Was: r.words.number(3)})
	}
}

// returnTokens adds that to the release of an owner that has not been granted the lock.
func (s *Store) returnTokens(release *op) {
	m := release.owner.Delivery.Recovery.Load()
	if m == nil {
		return
	}
	m.Lock()
	defer m.Unlock()
	if i := slices.IndexFunc(m.Unused, func(u store.UnusedTokens) bool { return u.Node == s.bit }); i >= 0 {
		release.flags |= returnsTokens | fenced
		release.number, release.text = m.Unused[i].Last, strconv.FormatInt(m.Unused[i].Was, 10)
	}
}
