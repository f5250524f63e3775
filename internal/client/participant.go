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

// This file has how one member of a Partitions joins, reads the plan, and keeps that right for the present members.

// planLife is for how long a plan is stored. The members store it again when half of that is over.
const planLife = 10 * time.Minute

// A participant is this process as one member. It is used by one goroutine.
type participant struct {
	*Partitions
	ctx context.Context

	permit *hold.Hold // nil before it has joined, and after it has dropped out
	id     string     // that of its latest permit

	// plan is the last that it has seen, and planID the run that stored it. If Redis loses the plan, the
	// next is made from this one, so that no partition moves for that.
	plan   partition.Plan
	planID string
	// share has the partitions that this plan gave it when it was read. A member that has dropped out keeps
	// to that until it sees a newer plan.
	share []bool

	roster roster
}

// A roster is the members at one moment.
type roster struct {
	ids []string // oldest first
	// It is good while so many permits are in use, and until the first of the members' leases could be over.
	used  int
	until core.Instant
}

// update makes one round of a member's duties. At rest that is two reads, whose cost does not grow with the
// members. It returns where changes to the plan are announced, if it has got that far.
func (m *participant) update() (store.Topic, error) {
	// The plan comes first, so that a member that cannot join again still gives up what has gone to others.
	stored, err := m.readPlan()
	if err != nil {
		return store.Topic{}, err
	}
	topic := store.Topic{Key: m.keyOf(planPart), SeenKey: stored.SeenKey, Mode: store.Mutex}
	if err := m.join(); err != nil {
		return topic, err
	}
	if err := m.checkRoster(); err != nil {
		return topic, err
	}
	run := stored.Runs.Succeeded
	isStored := run != nil && run.ID == m.planID && run.Until-stored.ServerTime > planLife.Milliseconds()/2
	if isStored && m.plan.IsFor(m.roster.ids) {
		return topic, nil
	}
	return topic, m.replan(stored.Runs)
}

// bookkeeping returns the terms of the two locks that are no partition's.
func (m *participant) bookkeeping() core.Terms {
	return core.Terms{Watchdog: m.Terms.Watchdog, Label: m.Terms.Label}
}

// join sees to it that the member has a permit. One that has lost its own, or had it revoked, joins as a newcomer.
func (m *participant) join() error {
	if m.permit != nil && !stopped(m.permit) {
		return nil
	}
	m.leave()
	// A member takes as many permits as there are partitions. The limit thus tells that number, and
	// Redis refuses a member that has another, whose partitions would stand for other data.
	r := m.request(membersPart, m.bookkeeping())
	r.Mode, r.Permits, r.Limit = store.Semaphore, int32(m.N), int32(m.N*partition.MaxMembers)
	result := Acquire(m.ctx, r, Patience{OneAttempt: true})
	name := m.Client.Name(m.Key)
	switch {
	case result.Err == nil:
		m.permit, m.id, m.roster = result.Hold, redisstore.IDOf(result.Hold.Core().Owner().Name), roster{}
	case fault.Is(result.Err, fault.ErrBusy) && m.id == "": // Otherwise its own last permit may be in the way.
		return fault.New(name, fault.ErrInvalid, "it has %d members already, which is the most", partition.MaxMembers)
	case fault.Is(result.Err, fault.ErrWrongKind):
		if s, err := m.Client.read(m.ctx, r.Key, redisstore.Summary); err == nil && s.Limit > 0 {
			return fault.New(name, fault.ErrWrongKind, "its members have %d partitions, not %d: stop them all first, or use a new name", s.Limit/partition.MaxMembers, m.N)
		}
	}
	return result.Err
}

// leave gives the permit back. The others see that at their next round, and one of them makes a new plan.
func (m *participant) leave() {
	if m.permit != nil {
		_ = m.permit.Unlock(core.Unlock{}) // If that fails, its lease does the same.
		m.permit = nil
	}
}

// readPlan returns the state of the plan's lock, and takes in the plan if that is a new one.
func (m *participant) readPlan() (store.Status, error) {
	s, err := m.Client.read(m.ctx, m.keyOf(planPart), redisstore.Summary)
	if err != nil || s.Runs.Succeeded == nil || s.Runs.Succeeded.ID == m.planID {
		return s, err
	}
	s, err = m.Client.read(m.ctx, m.keyOf(planPart), redisstore.WithValue)
	if run := s.Runs.Succeeded; run != nil {
		if plan, valid := partition.Decode(run.Value, m.N); valid {
			m.adopt(plan, run.ID)
			m.roster = roster{} // It may be older than the plan.
		}
	}
	return s, err
}

func (m *participant) adopt(plan partition.Plan, id string) {
	m.plan, m.planID = plan, id
	for i := range m.share {
		m.share[i] = plan.Gives(i, m.id)
	}
}

// checkRoster lists the members again if they may have changed.
func (m *participant) checkRoster() error {
	if m.Client.Engine.Now() < m.roster.until {
		s, err := m.Client.read(m.ctx, m.keyOf(membersPart), redisstore.Summary)
		if err != nil || s.Used == m.roster.used {
			return err
		}
	}
	return m.listMembers()
}

func (m *participant) listMembers() error {
	m.roster = roster{}
	sent := m.Client.Engine.Now()
	s, err := m.Client.read(m.ctx, m.keyOf(membersPart), redisstore.Usual)
	if err != nil {
		return err
	}
	slices.SortFunc(s.Holders, func(a, b store.Holder) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.Owner, b.Owner)) })
	listed := roster{used: s.Used, until: core.Never}
	for _, h := range s.Holders[:min(len(s.Holders), partition.MaxMembers)] {
		listed.ids, listed.until = append(listed.ids, redisstore.IDOf(h.Owner)), min(listed.until, sent.Add(h.Left))
	}
	if !slices.Contains(listed.ids, m.id) {
		// Redis has lost the permit, and perhaps the others'. A renewal reclaims it, or ends it.
		return cmp.Or(m.permit.Extend(m.ctx, core.MinLease), fault.TooLate(m.permit.Name()))
	}
	m.roster = listed
	return nil
}

// replan stores the plan for the present members in the place of the one that has been seen. It leaves that
// to another member who is at it, or has done it since. That member's release brings on the next round.
func (m *participant) replan(seen store.Runs) error {
	r := m.request(planPart, m.bookkeeping())
	r.Once, r.Passed = true, seen.IDs()
	result := Acquire(m.ctx, r, Patience{OneAttempt: true})
	if result.Hold == nil {
		return result.Err
	}
	// The call may have waited through a grace period, in which members have reclaimed their permits.
	if err := m.listMembers(); err != nil {
		_ = result.Hold.Unlock(core.Unlock{}) // The other error says more.
		return err
	}
	next, id := m.plan.Next(m.N, m.roster.ids), redisstore.IDOf(result.Hold.Core().Owner().Name)
	err := result.Hold.Unlock(core.Unlock{Finish: &store.Finish{Value: next.Encode(), Keep: planLife}})
	if err == nil {
		m.adopt(next, id)
	}
	return err
}
