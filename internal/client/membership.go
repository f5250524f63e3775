package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/partition"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file has how one member of a Partitions joins and leaves, and how it knows who the others are.

// countBase is what is added to the number of partitions to give the limit of the semaphore that tells that number.
const countBase = 100_000

// A membership is used by one goroutine.
type membership struct {
	*Partitions
	ctx context.Context
	// id is the label of each permit that it takes of the members' semaphore, so that it is the same member after it has lost one.
	id string

	count  *hold.Hold // of the semaphore that tells the number of partitions, or nil
	permit *hold.Hold // of the members' semaphore; nil before it has joined, and after it has dropped out
	joins  int

	roster roster
}

// A roster is the members at one moment.
type roster struct {
	ids []string // oldest first
	// It is good while so many permits are in use, and until the first of the members' leases could be over.
	used  int
	until core.Instant
}

// join sees to it that the member has its two permits. It takes the place of one that is lost or revoked.
func (m *membership) join() error {
	if err := m.takeCount(); err != nil {
		return err
	}
	if m.permit != nil && !stopped(m.permit) {
		return nil
	}
	giveBack(&m.permit)
	result := m.takePermit(membersPart, partition.MaxMembers, m.id, Patience{OneAttempt: true})
	if fault.Outage(result.Err) {
		// Only a call that waits gets through a long lock-delay. It has a limit, since the fleet may be full.
		result = m.takePermit(membersPart, partition.MaxMembers, m.id, Patience{Wait: time.Minute + m.Client.config.Servers.Guard.Wait})
	}
	switch {
	case result.Err == nil:
		m.permit, m.roster = result.Hold, roster{}
		m.joins++
	case fault.Is(result.Err, fault.ErrBusy) && m.joins == 0: // Otherwise its own last permit may be in the way.
		return fault.New(m.Client.Name(m.Key), fault.ErrInvalid, "it has %d members already, which is the most", partition.MaxMembers)
	}
	return result.Err
}

// takeCount sees to the permit under which all the member's work runs.
func (m *membership) takeCount() error {
	if m.count != nil && !stopped(m.count) {
		return nil
	}
	giveBack(&m.permit) // It does no work meanwhile, so the others are to have its share.
	result := m.takePermit(countPart, countBase+m.N, m.Terms.Label, Patience{})
	if fault.Is(result.Err, fault.ErrWrongKind) {
		return cmp.Or(m.otherCount(), result.Err)
	} else if result.Err != nil {
		return result.Err
	}
	giveBack(&m.count) // One that was only revoked is kept until now, since work under it may be yet to stop.
	m.count = result.Hold
	return nil
}

func (m *membership) takePermit(part string, limit int, label string, p Patience) Result {
	r := m.request(part, core.Terms{Watchdog: m.Terms.Watchdog, Label: label})
	r.Mode, r.Permits, r.Limit = store.Semaphore, 1, int32(limit)
	return Acquire(m.ctx, r, p)
}

// otherCount returns the error that names the others' number of partitions, or nil if that cannot be read.
func (m *membership) otherCount() error {
	s, err := m.Client.read(m.ctx, m.keyOf(countPart), redisstore.Summary)
	if err != nil || s.Limit <= countBase {
		return nil
	}
	return fault.New(m.Client.Name(m.Key), fault.ErrWrongKind,
		"its members have %d partitions, not %d: stop them all first, or use a new name", s.Limit-countBase, m.N)
}

// giveBack unlocks a permit, if there is one.
func giveBack(permit **hold.Hold) {
	if *permit != nil {
		_ = (*permit).Unlock(core.Unlock{}) // If that fails, its lease does the same.
		*permit = nil
	}
}

// checkRoster lists the members again if they may have changed.
func (m *membership) checkRoster() error {
	if m.Client.Engine.Now() < m.roster.until {
		s, err := m.Client.read(m.ctx, m.keyOf(membersPart), redisstore.Summary)
		if err != nil || s.Used == m.roster.used {
			return err
		}
	}
	return m.listMembers()
}

func (m *membership) listMembers() error {
	m.roster = roster{}
	sent := m.Client.Engine.Now()
	s, err := m.Client.read(m.ctx, m.keyOf(membersPart), redisstore.Usual)
	if err != nil {
		return err
	}
	slices.SortFunc(s.Holders, func(a, b store.Holder) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.Owner, b.Owner)) })
	listed := roster{used: s.Used, until: core.Never}
	for _, h := range s.Holders[:min(len(s.Holders), partition.MaxMembers)] {
		listed.until = min(listed.until, sent.Add(h.Left))
		if !slices.Contains(listed.ids, h.Label) { // A permit that a member has lost can outlast the taking of its next.
			listed.ids = append(listed.ids, h.Label)
		}
	}
	if !slices.Contains(listed.ids, m.id) {
		// Redis has lost the permit, and perhaps the others'. A renewal reclaims it, or ends it.
		return cmp.Or(m.permit.Extend(m.ctx, core.MinLease), fault.TooLate(m.permit.Name()))
	}
	m.roster = listed
	return nil
}
