//go:build chaos && linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// One worker keeps a latch and invites any other to wait for it. They tell each other through the
// store what they did. A loss of data may undo a count, and so may a failover if the keeper is of a
// released version. Outcomes are judged only if there has been neither since the latch was set.

// deleteLatch is nil in the first release, whose workers only wait.
var deleteLatch func(*redlatch.Latch, context.Context) (bool, error)

const invitations = "latches"

// A round is the life of one latch.
type round struct {
	*actor
	latch     string
	upheavals int // the count when it began
}

func (a *actor) countUpheavals() int {
	n, err := a.store.Get(context.Background(), plan.Upheavals).Int()
	must(err)
	return n
}

func (r round) undisturbed() bool { return r.upheavals%2 == 0 && r.countUpheavals() == r.upheavals }

// gives reports whether a call had the wanted result, and ends the process if it had to.
func gives[T comparable](r round, call string, want T) func(T, error) bool {
	return func(got T, err error) bool {
		r.expect(err, redlatch.ErrUnavailable, redlatch.ErrNotReplicated)
		if err == nil && got != want && r.undisturbed() {
			log.Fatalf("%s: %s gave %v, and not %v", r.latch, call, got, want)
		}
		return err == nil && got == want
	}
}

// keepLatch sets a new latch, and counts it down or deletes it. Then it sets it again, which no
// late copy of an earlier call may touch.
func (a *actor) keepLatch() {
	ctx := context.Background()
	r := round{a, plan.LatchName(fmt.Sprintf("%x", a.Uint64())), a.countUpheavals()}
	l := a.locks.Latch(r.latch)
	time.Sleep(a.upTo(plan.Beat))
	if !gives(r, "Set", true)(l.Set(ctx, 2)) {
		return
	}
	must(a.store.RPush(ctx, invitations, fmt.Sprintln(r.latch, r.upheavals)).Err())
	if !gives(r, "the first CountDown", int64(1))(l.CountDown(ctx)) {
		return
	}
	time.Sleep(a.upTo(plan.Beat))

	var ended bool
	if a.oneIn(2) {
		must(a.store.Set(ctx, r.latch, plan.LatchDeleted, 0).Err())
		ended = gives(r, "Delete", true)(deleteLatch(l, ctx))
	} else {
		must(a.store.Set(ctx, r.latch, plan.LatchCounted, 0).Err())
		ended = gives(r, "the last CountDown", int64(0))(l.CountDown(ctx))
	}
	if ended && gives(r, "the second Set", true)(l.Set(ctx, 2)) {
		time.Sleep(a.upTo(plan.Beat))
		_ = gives(r, "CountDown of the new count", int64(1))(l.CountDown(ctx)) &&
			gives(r, "its last CountDown", int64(0))(l.CountDown(ctx))
	}
}

// awaitLatch takes up an invitation. Its keeper may have been killed, so the wait has a limit.
func (a *actor) awaitLatch() {
	ctx := context.Background()
	invitation, err := a.store.BLPop(ctx, time.Second, invitations).Result()
	if errors.Is(err, redis.Nil) {
		return
	}
	must(err)
	r := round{actor: a}
	_, err = fmt.Sscan(invitation[1], &r.latch, &r.upheavals)
	must(err)

	waiting, giveUp := context.WithTimeout(ctx, plan.Lease)
	defer giveUp()
	err = a.locks.Latch(r.latch).Wait(waiting)
	a.expect(err, redlatch.ErrLost, context.DeadlineExceeded)
	lost := errors.Is(err, redlatch.ErrLost)
	if err != nil && !lost || !r.undisturbed() {
		return
	}
	// A wait that first looks after a Delete finds no count, or the next, so nil is right for both endings.
	ending := a.store.Get(ctx, r.latch).Val()
	// A connection to a former primary reads from a replica, which may be behind. A cluster redirects it.
	mayLag := a.Topology == plan.Address || a.Topology == plan.Sentinel
	if wrong := ending == "" || lost && ending != plan.LatchDeleted; wrong && !mayLag {
		log.Fatalf("%s: Wait returned %v, and the latch's ending is %q", r.latch, err, ending)
	}
	must(a.store.HIncrBy(ctx, plan.LatchWaits, plan.LatchWait(ending, lost), 1).Err())
}
