package guard

import (
	"context"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// The hash tag puts the partitions, their members and their plan on the node of a cluster that restarts.
const sharedName, sharedCount = "{x}", 9

// threeMembers has them join one by one, on both Redis clients. A plan that was made afresh would differ from theirs.
func threeMembers(t *testing.T, s site) (fleet *locktest.Fleet, members []*locktest.Member, work []locktest.Work) {
	fleet = locktest.NewFleet(t, sharedName, sharedCount)
	for i, label := range []string{"a", "b", "c"} {
		members = append(members, fleet.Join(s.connect(t, i == 1), label))
		work, _ = fleet.Even(members...)
	}
	return fleet, members, work
}

func TestNoPartitionMovesInAnEmptyRestart(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"ManualsACL", "Cluster"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sites[name](t)
			fleet, members, before := threeMembers(t, s)

			s.restart()
			plan := s.connect(t, false).Once(sharedName+":partition:plan", time.Hour)
			testbed.Eventually(t, 3*locktest.Promptly, "the plan to be stored again", func() bool {
				status, err := plan.Peek(t.Context())
				return err == nil && status.Done
			})

			// Once the others have taken the leaver's partitions, they have acted on all that came before.
			fleet.Leave(members[0])
			after, moved := fleet.Even(members[1:]...)
			if moved != sharedCount/3 {
				t.Errorf("work has started on %d partitions, and the leaver had %d", moved, sharedCount/3)
			}
			for i, work := range before {
				if work.Member != members[0] && after[i] != work {
					t.Errorf("the work of %s on partition %d has ended: %v", work.Member.Label, i, work.Hold.Err())
				}
			}
		})
	}
}

func TestPartitionsAreSharedAgainAfterAFlush(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t)
	fleet, members, before := threeMembers(t, siteOf(server))

	locktest.Must(t, server.Admin().FlushAll(t.Context()).Err())
	for _, work := range before {
		locktest.Receive(t, work.Hold.Done())
		// Work that hears first of its member's lost permit stops and unlocks, so only its context is sure to tell of the loss.
		locktest.Is(t, context.Cause(work.Hold.Context()), redlatch.ErrLost)
	}
	fleet.Even(members...)
}

func TestOldPlanThatASnapshotBringsBackStopsNoWork(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t)
	s, planKey := siteOf(server), sharedName+":partition:plan{}:redlatch:result"
	fleet := locktest.NewFleet(t, sharedName, sharedCount)
	gone := fleet.Join(s.connect(t, false), "gone")
	fleet.Even(gone)
	old := server.Admin().Get(t.Context(), planKey).Val()
	// They come one by one, so that a plan which was made from the old one would differ from theirs.
	a := fleet.Join(s.connect(t, false), "a")
	fleet.Even(gone, a)
	b := fleet.Join(s.connect(t, false), "b")
	fleet.Even(gone, a, b)
	fleet.Leave(gone)
	fleet.Even(a, b)

	locktest.Must(t, server.Admin().Set(t.Context(), planKey, old, time.Minute).Err())
	testbed.Eventually(t, locktest.Promptly, "a new plan", func() bool { return server.Admin().Get(t.Context(), planKey).Val() != old })
	// Once they have made room for a newcomer, they have acted on all that came before.
	if _, moved := fleet.Even(a, b, fleet.Join(s.connect(t, false), "c")); moved != sharedCount/3 {
		t.Errorf("work has started on %d partitions, and the newcomer needed %d", moved, sharedCount/3)
	}
}
