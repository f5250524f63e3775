package client

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/watch"
)

// This file has how a member of a Partitions works on its share.

// PartitionWork is what is done with a partition, for as long as the context of its hold lasts.
type PartitionWork func(h *hold.Hold, partition int) error

// Run takes part until ctx ends, some work returns by itself, or waiting cannot help. All work has ended when it returns.
func (p *Partitions) Run(ctx context.Context, work PartitionWork) error {
	ctx, stop := context.WithCancel(ctx)
	m := p.newParticipant(ctx)
	w := &workers{Partitions: p, stop: stop, work: work, latest: make([]worker, p.N)}
	defer func() {
		stop()
		// It leaves before its work has ended, so that each partition passes on as soon as it is free.
		// The others see that at their next round, and one of them makes a new plan.
		giveBack(&m.permit)
		w.wait()
		giveBack(&m.count)
	}()

	ended := p.Client.watch(ctx, p.Client.Name(p.Key), func() watch.Observation {
		before := m.planID
		for {
			topic, err := m.update()
			passes := fault.Outage(err) || fault.Is(err, fault.ErrBusy) || fault.Is(err, fault.ErrLost) || ctx.Err() != nil
			if err != nil && !passes {
				w.end(err)
				return watch.Observation{Done: true}
			}
			if fault.Outage(err) {
				m.awaitOthers()
			}
			complete := w.assign(m.count, m.isGiven)
			if complete || err != nil {
				return watch.Observation{Topic: topic, Changed: m.planID != before, Trouble: err}
			}
		}
	})
	w.end(ended)
	return *w.outcome.Load()
}

// workers are the goroutines of one member, one for each of its partitions. So none waits for another's work to stop.
type workers struct {
	*Partitions
	stop    context.CancelFunc
	work    PartitionWork
	latest  []worker   // by partition; only Run's goroutine uses this
	under   *hold.Hold // the one whose context they have
	outcome atomic.Pointer[error]
}

type worker struct {
	cancel context.CancelFunc // nil unless its partition is in the member's share
	done   chan struct{}
}

// end stops them all. The first call decides what Run returns.
func (w *workers) end(err error) {
	w.outcome.CompareAndSwap(nil, &err)
	w.stop()
}

// startsInARound is how many workers a member starts before it reads the plan again. Its reads queue behind their
// asks. So when a fleet starts, an early member would otherwise take thousands of partitions
// that are no longer its own, and hold up the next plan meanwhile.
const startsInARound = 512

// assign starts and stops workers, and waits for none. It reports false if some are still to be started.
//
// They run under the permit that tells the number of partitions. So they have all been told to stop
// before a member with another number can begin.
func (w *workers) assign(count *hold.Hold, isGiven func(partition int) bool) (complete bool) {
	missing, isNew := 0, count != w.under
	w.under = count
	for i := range w.latest {
		last, wanted := &w.latest[i], isGiven(i)
		if last.cancel != nil && (!wanted || isNew) {
			last.cancel()
			last.cancel = nil
		}
		if wanted && last.cancel == nil {
			missing++
			if missing > startsInARound {
				continue
			}
			ctx, cancel := context.WithCancel(count.Context())
			previous, done := last.done, make(chan struct{})
			*last = worker{cancel, done}
			w.Client.Sched.Go(func() {
				defer close(done)
				// The mutex does not keep it apart from earlier work that has lost its hold, and has yet to stop.
				w.awaitWorker(previous)
				w.own(ctx, i)
			})
		}
	}
	return missing <= startsInARound
}

func (w *workers) wait() {
	for _, last := range w.latest {
		w.awaitWorker(last.done)
	}
}

func (w *workers) awaitWorker(done chan struct{}) {
	if done != nil {
		w.Client.Sched.Wait(done, nil, nil)
	}
}

// own works on a partition whenever it can have it, until ctx ends. After a loss or a revocation it asks again.
func (w *workers) own(ctx context.Context, partition int) {
	r := w.request(strconv.Itoa(partition), w.Terms)
	r.Fenced = true
	for ctx.Err() == nil {
		result := Acquire(ctx, r, Patience{})
		if result.Hold != nil {
			w.workOn(ctx, result.Hold, partition)
		} else if ctx.Err() == nil {
			w.end(result.Err)
		}
	}
}

func (w *workers) workOn(ctx context.Context, h *hold.Hold, partition int) {
	err := errors.New("redlatch: the work on partition " + strconv.Itoa(partition) + " has ended its goroutine")
	defer func() {
		// Work that has unlocked its own hold has not been told to stop.
		if ctx.Err() == nil && !h.Revoked() && !fault.Is(h.Err(), fault.ErrLost) {
			w.end(err)
		}
		_ = h.Unlock(core.Unlock{}) // The observer hears of a failure, and the lease makes up for it.
	}()
	err = w.work(h, partition)
}
