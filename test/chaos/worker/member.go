//go:build chaos && linux && !released

package main

import (
	"context"
	"log"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// member works on its share of the partitions. While faults strike it leaves now and then, and stays out for a moment.
func (a *actor) member() {
	ctx, leave := context.WithCancel(a.running)
	defer leave()
	seed, returned := a.Uint64(), make(chan error)
	go func() {
		returned <- a.locks.Partitions(plan.Partitions, plan.PartitionCount).Run(ctx, func(ctx context.Context, partition int) error {
			h, _ := redlatch.HoldFrom(ctx)
			owner := actor{worker: a.worker, Rand: rand.New(rand.NewPCG(seed, uint64(h.Token()))), kind: "partition", asked: history.Now()}
			owner.own(ctx, h, partition)
			return nil
		})
	}()
	for {
		select {
		case err := <-returned:
			if ctx.Err() == nil && !a.shuttingDown.Load() {
				log.Fatalf("member: Run has returned by itself: %v", err)
			}
			a.expect(err, context.Canceled)
			if a.running.Err() == nil {
				time.Sleep(a.upTo(plan.Lease / 4))
			}
			return
		case <-time.After(a.upTo(2 * plan.Lease)):
			restless, err := a.store.Exists(context.Background(), plan.Restless).Result()
			must(err)
			if restless == 1 {
				leave()
			}
		}
	}
}

// own works on a partition until it is told to stop, and a little longer. The lock must still be its own then.
func (a *actor) own(ctx context.Context, h *redlatch.Hold, partition int) {
	// The record goes by the number, so that work under another partition's mutex would show.
	name := plan.PartitionPrefix + strconv.Itoa(partition)
	if h.Token() == 0 {
		log.Fatalf("%s has no token", name)
	}
	s := a.enter(h, history.Hold{Lock: history.NewLabel(name), Token: h.Token()})
	goesOn := func() bool { return !s.lost() && !s.records[0].Deaf }
	a.update(name, h.Token(), func() {
		for goesOn() && ctx.Err() == nil {
			a.workFor(s, plan.Lease/20)
		}
		if goesOn() {
			a.workFor(s, a.upTo(plan.Lease/10))
		}
	})
	s.leave()
	// Work that returned before its context had ended would end the Run.
	<-ctx.Done()
}
