package client

import (
	"context"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/partition"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file has how one member of a Partitions reads the plan, and keeps that right for the present members.

const (
	// planLife is for how long a plan is stored. The members store it again when half of that is over.
	planLife = 10 * time.Minute
	// othersReturnIn is how long a member waits for others after a fault, which they may have met too.
	othersReturnIn = 3 * time.Second
)

// A participant is this process as one member. It is used by one goroutine.
type participant struct {
	membership

	// plan is the newest that it has seen, and planID the run that stored it. If Redis loses the plan, the
	// next is made from this one, so that no partition moves for that.
	plan   partition.Plan
	planID string
	// patientUntil is until when it makes no plan, unless that is needed to take itself in.
	patientUntil core.Instant
}

func (p *Partitions) newParticipant(ctx context.Context) *participant {
	id := redisstore.IDOf(p.Client.owners.Next(store.Traits{}))
	return &participant{membership: membership{Partitions: p, ctx: ctx, id: id}}
}

// update makes one round of a member's duties. At rest that is two reads, whose cost does not grow with the
// members. It returns where changes to the plan are announced, if it has got that far.
func (m *participant) update() (store.Topic, error) {
	// The plan comes first, so that a member that cannot join again still gives up what has gone to others.
	stored, err := m.readPlan()
	if err != nil {
		return store.Topic{}, err
	}
	topic, joins := store.Topic{Key: m.keyOf(planPart), SeenKey: stored.SeenKey, Mode: store.Mutex}, m.joins
	if err := m.join(); err != nil {
		return topic, err
	}
	if joins > 0 && m.joins > joins {
		m.awaitOthers()
	}
	if err := m.checkRoster(); err != nil {
		return topic, err
	}
	run := stored.Runs.Succeeded
	isStored := run != nil && run.ID == m.planID && run.Until-stored.ServerTime > planLife.Milliseconds()/2
	isPatient := m.Client.Engine.Now() < m.patientUntil && slices.Contains(m.plan.Members, m.id)
	if isStored && m.plan.IsFor(m.roster.ids) || isPatient {
		return topic, nil
	}
	return topic, m.replan(stored.Runs)
}

// awaitOthers follows a fault. If the member planned at once, it would share out the partitions of those who are about to be back.
func (m *participant) awaitOthers() { m.patientUntil = m.Client.Engine.Now().Add(othersReturnIn) }

// readPlan returns the state of the plan's lock, and takes in the plan if that is a new one.
func (m *participant) readPlan() (store.Status, error) {
	s, err := m.Client.read(m.ctx, m.keyOf(planPart), redisstore.Summary)
	if err != nil || s.Runs.Succeeded == nil || s.Runs.Succeeded.ID == m.planID {
		return s, err
	}
	s, err = m.Client.read(m.ctx, m.keyOf(planPart), redisstore.WithValue)
	if run := s.Runs.Succeeded; run != nil {
		// A snapshot can bring back an older plan. To follow that would stop work that nobody can take over
		// during the grace period.
		if plan, valid := partition.Decode(run.Value, m.N); valid && plan.Serial >= m.plan.Serial {
			m.plan, m.planID = plan, run.ID
			m.roster = roster{} // It may be older than the plan.
		}
	}
	return s, err
}

// isGiven reports whether the plan gives a partition to this member.
func (m *participant) isGiven(partition int) bool { return m.plan.Gives(partition, m.id) }

// replan stores the plan for the present members in the place of the one that has been seen. It does not
// if another member stores one first. That member's release brings on the next round.
func (m *participant) replan(seen store.Runs) error {
	r := m.request(planPart, core.Terms{Watchdog: m.Terms.Watchdog, Label: m.Terms.Label, Once: true, Passed: seen.IDs()})
	result := Acquire(m.ctx, r, Patience{})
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
		m.plan, m.planID = next, id
	}
	return err
}
