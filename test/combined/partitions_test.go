package combined

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestOnlyANewcomersOrALeaversPartitionsMove(t *testing.T) {
	withFleet(t, 23, func(f *fleet) {
		var members []*fleetMember
		var owners map[int]*fleetMember
		for _, leaver := range []int{-1, -1, -1, -1, -1, 0, 2, -1, 1, 0, 1} {
			var moved, mustMove int
			if leaver < 0 {
				members = append(members, f.join())
				owners, moved = f.evenAfter(evenWithin, members...)
				mustMove = f.n / len(members)
			} else {
				m := members[leaver]
				m.leave()
				members, mustMove = slices.Delete(members, leaver, leaver+1), len(shareOf(m, owners))
				owners, moved = f.evenAfter(evenWithin, members...)
				locktest.Is(f, <-m.ended, context.Canceled)
			}
			equal(f, "the number of partitions that have moved", moved, mustMove)
		}
	})
}

func TestMembersThatComeAndGoTogetherAreEvenInTime(t *testing.T) {
	withFleet(t, 8, func(f *fleet) {
		var members []*fleetMember
		for i := range 10 {
			if i%2 == 0 {
				members = append(members, f.join())
			} else {
				members = append(members, f.joinWith(f.server.Client(redlatch.WithPollOnly())))
			}
		}
		f.evenAfter(evenWithin, members...)

		// The number of members stays the same, and one client stands for two of them.
		members[0].leave()
		members[0] = f.joinWith(members[2].locks)
		f.evenAfter(evenWithin, members...)

		for _, m := range members[:9] {
			m.leave()
		}
		f.evenAfter(evenWithin, members[9])
	})
}

func TestCrashedMembersPartitionsMoveWithinALease(t *testing.T) {
	const lease = 24 * time.Second
	withFleet(t, 12, func(f *fleet) {
		a := f.join(redlatch.Watchdog(lease))
		f.after(5 * time.Second) // So its lease runs out long before the others next renew theirs.
		b, c := f.join(redlatch.Watchdog(lease)), f.join(redlatch.Watchdog(lease))
		f.evenAfter(lease/3-5*time.Second+time.Millisecond, a, b, c) // It has just renewed.
		heal := f.server.CutOff(a.locks)
		_, moved := f.evenAfter(lease+evenWithin, b, c)
		equal(f, "the number of partitions that have moved", moved, 4)

		heal()
		_, moved = f.evenAfter(evenWithin, a, b, c)
		equal(f, "the number of partitions that have moved back", moved, 4)
	})
}

func TestPartitionThatIsSlowToStopHoldsUpNoOther(t *testing.T) {
	withFleet(t, 8, func(f *fleet) {
		const slow = 7
		stopped, letStop := context.WithCancel(context.Background())
		defer letStop()
		f.stopping = func(_ *fleetMember, partition int) {
			if partition == slow {
				<-stopped.Done()
			}
		}
		a := f.join()
		f.evenAfter(evenWithin, a)
		b := f.join()
		owners, _ := f.after(evenWithin)
		equal(f, "the newcomer's share, and who has the slow one", fmt.Sprint(len(shareOf(b, owners)), owners[slow] == a), "3 true")

		// Its lease is renewed for as long as it takes, and its member's other partitions pass on when that leaves.
		a.leave()
		owners, _ = f.after(time.Minute)
		equal(f, "the newcomer's share, and who has the slow one", fmt.Sprint(len(shareOf(b, owners)), owners[slow] == a), "7 true")
		equal(f, "the number of errors that Run has returned", len(a.ended), 0)
		letStop()
		f.evenAfter(time.Millisecond, b)
	})
}

func TestPartitionThatComesBackWaitsForItsLostWork(t *testing.T) {
	withFleet(t, 2, func(f *fleet) {
		stopped, letStop := context.WithCancel(context.Background())
		defer letStop()
		f.stopping = func(*fleetMember, int) { <-stopped.Done() }
		a := f.join()
		f.evenAfter(evenWithin, a)
		b := f.join()
		f.after(evenWithin)
		b.leave()
		f.after(evenWithin)
		f.server.Lose("p:partition:1")
		_, starts := f.after(evenWithin)
		equal(f, "the number of starts beside the lost work", starts, 0)
		letStop()
		_, starts = f.evenAfter(time.Millisecond, a)
		equal(f, "the number of starts after it", starts, 1)
	})
}

func TestLostOrRevokedPartitionIsTakenAgainAndNoOtherMoves(t *testing.T) {
	withFleet(t, 6, func(f *fleet) {
		a, b := f.join(), f.join()
		before, _ := f.evenAfter(evenWithin, a, b)
		f.server.Lose("p:partition:0")
		_, err := a.locks.Revoke(f.Context(), "p:partition:5", "why")
		locktest.Must(f, err)
		owners, starts := f.evenAfter(evenWithin, a, b)
		equal(f, "the starts, and whether the owners are the same", fmt.Sprint(starts, owners[0] == before[0], owners[5] == before[5]), "2 true true")
	})
}

func TestNoPartitionMovesWhenThePlanIsLostOrGrowsOld(t *testing.T) {
	withFleet(t, 5, func(f *fleet) {
		opt := redlatch.Watchdog(time.Hour)
		a := f.join(opt)
		f.evenAfter(evenWithin, a)
		b := f.join(opt)
		f.evenAfter(evenWithin, a, b)
		c := f.join(opt)
		f.evenAfter(evenWithin, a, b, c)
		a.leave() // The plan is now none that would be made from nothing.
		f.evenAfter(evenWithin, b, c)

		plan := b.locks.Once("p:partition:plan", time.Hour)
		forgotten, err := plan.Forget(f.Context())
		equal(f, "Forget", fmt.Sprint(forgotten, err), "true <nil>")
		_, moved := f.evenAfter(evenWithin, b, c)
		equal(f, "the number of partitions that have moved", moved, 0)

		c.leave()
		f.evenAfter(evenWithin, b)
		_, moved = f.evenAfter(5*time.Minute+evenWithin, b)
		status, err := plan.Peek(f.Context())
		equal(f, "the moves, and whether the plan is fresh", fmt.Sprint(moved, time.Since(status.Ended) < time.Minute, err), "0 true <nil>")
	})
}

func TestMembersWaitThroughAnOutageAndJoinAgainAfterABreak(t *testing.T) {
	withFleet(t, 6, func(f *fleet) {
		f.server.Down()
		a, b := f.join(), f.join()
		f.after(time.Minute)
		f.server.Up()
		f.evenAfter(evenWithin, a, b)

		f.server.Down()
		f.after(5 * time.Second)
		f.server.Up()
		_, moved := f.evenAfter(evenWithin, a, b)
		equal(f, "the number of partitions that have moved in a short outage", moved, 0)

		_, err := a.locks.ForceUnlock(f.Context(), "p:partition:members")
		locktest.Must(f, err)
		f.evenAfter(2*evenWithin, a, b)
		status, err := a.locks.Inspect(f.Context(), "p:partition:members")
		equal(f, "the number of members", fmt.Sprint(len(status.Holders), err), "2 <nil>")
	})
}

func TestMemberThatIsShutDownOrClosedLeaves(t *testing.T) {
	withFleet(t, 6, func(f *fleet) {
		a, b, c := f.join(), f.join(), f.join()
		f.evenAfter(evenWithin, a, b, c)
		locktest.Must(f, a.locks.Shutdown(f.Context()))
		f.evenAfter(evenWithin, b, c)
		locktest.Must(f, b.locks.Close())
		f.evenAfter(evenWithin, c)
		locktest.Is(f, <-a.ended, redlatch.ErrClosed)
		locktest.Is(f, <-b.ended, redlatch.ErrClosed)
	})
}

func TestWorkThatReturnsByItselfEndsTheRun(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		p, errWork := server.Client().Partitions("p", 4), errors.New("the work failed")
		run := func(end func(*redlatch.Hold) error) error {
			var running atomic.Int32
			err := p.Run(t.Context(), func(ctx context.Context, partition int) error {
				running.Add(1)
				defer running.Add(-1)
				if partition == 2 {
					time.Sleep(time.Second)
					h, _ := redlatch.HoldFrom(ctx)
					return end(h)
				}
				<-ctx.Done()
				time.Sleep(time.Second)
				return errors.New("it was told to stop")
			})
			owners, failed := p.Owners(t.Context())
			equal(t, "what is left", fmt.Sprint(running.Load(), slices.Equal(owners, make([]redlatch.Holder, 4)), failed), "0 true <nil>")
			return err
		}
		equal(t, "the error", run(func(*redlatch.Hold) error { return errWork }), errWork)
		equal(t, "the error", run(func(*redlatch.Hold) error { return nil }), nil)
		equal(t, "the error after an Unlock", run(func(h *redlatch.Hold) error { return cmp.Or(h.Unlock(), errWork) }), errWork)
		locktest.Mentions(t, run(func(*redlatch.Hold) error { runtime.Goexit(); return nil }), "partition 2")
	})
}

func TestOwnersNamesEachPartitionsHolder(t *testing.T) {
	withFleet(t, 5, func(f *fleet) {
		a, b := f.join(redlatch.Label("a")), f.join(redlatch.Label("b"))
		working, _ := f.evenAfter(evenWithin, a, b)
		owners, err := f.server.Client().Partitions("p", 5).Owners(f.Context())
		locktest.Must(f, err)
		for partition, m := range working {
			equal(f, "the label", owners[partition].Label, map[*fleetMember]string{a: "a", b: "b"}[m])
		}
	})
}

func TestMemberWithAnotherNumberOfPartitionsIsRefusedUntilAllHaveLeft(t *testing.T) {
	withFleet(t, 6, func(f *fleet) {
		f.stopping = func(*fleetMember, int) { time.Sleep(time.Minute) }
		a := f.join()
		f.evenAfter(evenWithin, a)
		f.n = 4
		for range 2 { // The second comes when the first member has left, and its work is yet to stop.
			err := <-f.join().ended
			locktest.Is(f, err, redlatch.ErrWrongKind)
			locktest.Mentions(f, err, "6 partitions, not 4")
			a.leave()
			f.after(evenWithin)
		}
		locktest.Is(f, <-a.ended, context.Canceled)
		f.evenAfter(evenWithin, f.join())
	})
}

func TestNoPartitionChangesHandsInAnOutageThatAllMembersShare(t *testing.T) {
	// The shorter one takes only some of the members' leases.
	for _, outage := range []time.Duration{22 * time.Second, 35 * time.Second} {
		t.Run(outage.String(), func(t *testing.T) {
			withFleet(t, 12, func(f *fleet) {
				var members []*fleetMember
				for range 4 {
					members = append(members, f.join())
					f.after(2300 * time.Millisecond)
				}
				before, _ := f.evenAfter(evenWithin, members...)
				f.server.Down()
				f.after(outage)
				f.server.Up()
				after, starts := f.evenAfter(10*time.Second, members...)
				equal(f, "whether work has restarted, once at most, and on the same members", starts > 0 && starts <= f.n && maps.Equal(before, after), true)
			})
		})
	}
}

func TestMemberThatWasCutOffStartsNoWorkBesideAnotherNumberOfPartitions(t *testing.T) {
	withFleet(t, 6, func(f *fleet) {
		a := f.join(redlatch.Watchdog(3 * time.Second))
		f.evenAfter(evenWithin, a)
		heal := f.server.CutOff(a.locks)
		f.after(4 * time.Second)
		f.n = 4
		f.evenAfter(evenWithin, f.join())
		heal()
		_, starts := f.after(evenWithin)
		equal(f, "the number of starts", starts, 0)
		locktest.Is(f, <-a.ended, redlatch.ErrWrongKind)
	})
}

func TestWorkStopsWithThePermitThatTellsTheNumberOfPartitions(t *testing.T) {
	withFleet(t, 3, func(f *fleet) {
		a := f.join()
		f.evenAfter(evenWithin, a)
		f.server.Lose("p:partition:count")
		owners, _ := f.after(0)
		equal(f, "the number of partitions that are worked on", len(owners), 0)
		f.evenAfter(evenWithin, a)
	})
}

func TestFleetStartsOnASlowLink(t *testing.T) {
	withFleet(t, 3, func(f *fleet) {
		locks, link := linked(f.T, f.server)
		link.setRoundTrip(2200 * time.Millisecond)
		f.evenAfter(time.Minute, f.joinWith(locks))
	})
}

func TestPartitionsPastALimitOrWithAWrongOptionAreInvalid(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c := server.Client()
		// These stand for 256 members.
		locktest.Lock(t, t.Context(), c.Semaphore("full:partition:members", 256).Permits(256))
		for phrase, p := range map[string]*redlatch.Partitions{
			"1 to 16384 partitions, not 0":     c.Partitions("p", 0),
			"1 to 16384 partitions, not 16385": c.Partitions("p", 16385),
			"256 members":                      c.Partitions("full", 3),
			"1 to 1024 bytes, not 0":           c.Partitions("", 3),
			"1 to 1006 bytes":                  c.Partitions(strings.Repeat("p", 1007), 3),
			"Watchdog sets":                    c.Partitions("p", 3, redlatch.Lease(time.Second)),
			"no Wait":                          c.Partitions("p", 3, redlatch.Wait(time.Second)),
			"KeepFailure needs a Once":         c.Partitions("p", 3, redlatch.KeepFailure(time.Second)),
		} {
			err := p.Run(t.Context(), func(context.Context, int) error { return nil })
			locktest.Is(t, err, redlatch.ErrInvalid)
			locktest.Mentions(t, err, phrase)
		}
		locktest.Is(t, c.Partitions("p", 3).Run(t.Context(), nil), redlatch.ErrInvalid)
	})
}
