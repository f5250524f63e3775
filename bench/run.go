package main

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

var errHung = errors.New("a call did not return")

// A jobState is the state that the goroutines of a job share.
type jobState struct {
	job
	ctx       context.Context // ends after the window
	epoch     time.Time
	resources []resource   // one for each of the names
	opened    atomic.Int64 // since epoch; 0 until the window opens
	closed    atomic.Int64
	waits     histogram
	overlaps  atomic.Int64
	failure   atomic.Pointer[error]
}

// runJob runs j in this process.
func runJob(j job, clients []client) tally {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r := &jobState{job: j, ctx: ctx, epoch: time.Now(), resources: make([]resource, j.names)}
	for i := range r.resources {
		r.resources[i].name = j.lockName(i)
	}

	var ready, done sync.WaitGroup
	workers := make([]*worker, j.workers())
	for i := range workers {
		workers[i] = &worker{jobState: r, client: clients[i%len(clients)], index: i}
		ready.Go(workers[i].connect)
	}
	r.await(&ready)
	if j.arrivals > 0 {
		workers = workers[:1]
		done.Go(workers[0].admit)
	} else {
		for _, w := range workers {
			done.Go(w.loop)
		}
	}
	time.Sleep(j.warmUp)

	j.begin()
	before := r.spending()
	r.opened.Store(int64(r.now()))
	time.Sleep(j.duration)
	after := r.spending()
	r.closed.Store(int64(r.now()))
	j.end()
	cancel()
	r.await(&done)

	t := tally{
		elapsed: time.Duration(r.closed.Load() - r.opened.Load()), waits: &r.waits, overlaps: int(r.overlaps.Load()),
		spent: spending{after.cpu - before.cpu, after.allocations - before.allocations, after.bytes - before.bytes},
	}
	if err := r.failure.Load(); err != nil {
		t.failure = *err
	}
	for _, w := range workers {
		t.cycles = append(t.cycles, int(w.cycles.Load()))
	}
	return t
}

func (r *jobState) now() time.Duration { return time.Since(r.epoch) }

func (r *jobState) spending() spending {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var used syscall.Rusage
	r.note(syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return spending{time.Duration(used.Utime.Nano() + used.Stime.Nano()), memory.Mallocs, memory.TotalAlloc}
}

func (r *jobState) note(err error) {
	if err != nil && r.ctx.Err() == nil {
		r.fail(err)
	}
}

func (r *jobState) fail(err error) { r.failure.CompareAndSwap(nil, new(err)) }

func (r *jobState) await(workers *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		workers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(grace):
		r.fail(errHung)
	}
}
