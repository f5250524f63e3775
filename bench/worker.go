package main

import (
	"context"
	"sync/atomic"
	"time"
)

// A worker runs cycles on one client. It allocates nothing for a cycle, so all garbage is the contender's.
type worker struct {
	*jobState
	client client
	index  int
	cycles atomic.Int64
}

// connect runs one cycle out of the others' way, which opens connections and loads scripts.
func (w *worker) connect() {
	h, err := w.client.lock(w.ctx, w.firstName(w.index), false)
	if err == nil {
		err = w.client.unlock(w.ctx, h)
	}
	w.note(err)
}

// loop runs cycles without pause, until the job ends.
func (w *worker) loop() {
	// Each has a context of its own, as a request would.
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	own := &resource{name: w.lockName(w.index)}
	for n := w.index; ctx.Err() == nil; n++ {
		resource := own
		if w.names > 0 {
			resource = &w.resources[w.pick()]
		}
		w.cycle(ctx, resource, w.kind == readWrite && w.client.shares && n%w.writeEvery != 0)
	}
}

func (w *worker) cycle(ctx context.Context, r *resource, read bool) {
	weight := int64(whole)
	if read {
		weight = 1
	} else if w.kind == semaphore && w.client.shares {
		weight /= permits
	}
	asked := w.now()
	h, err := w.client.lock(ctx, r.name, read)
	w.record(asked, w.now(), err == nil)
	if err == nil {
		// rueidislock lets go when ctx ends, even under running work.
		admitted := r.use(weight, w.section)
		if !admitted && w.ctx.Err() == nil {
			w.overlaps.Add(1)
		}
		err = w.client.unlock(ctx, h)
	}
	w.note(err)
}

func (w *worker) record(asked, answered time.Duration, granted bool) {
	opened, closed := time.Duration(w.opened.Load()), time.Duration(w.closed.Load())
	if closed != 0 && answered > closed {
		answered, granted = closed, false
	}
	if opened == 0 || answered < max(asked, opened) {
		return
	}
	w.waits.add(answered-max(asked, opened), 1)
	if granted {
		w.cycles.Add(1)
	}
}

// A resource is what a lock guards. It counts who is inside.
type resource struct {
	name   string
	inside atomic.Int64
}

// whole is the weight of a holder that must be alone.
const whole = 1 << 32

// use stays inside for d, and reports whether no conflicting holder was inside when it entered.
func (r *resource) use(weight int64, d time.Duration) bool {
	inside := r.inside.Add(weight)
	defer r.inside.Add(-weight)
	if d >= time.Millisecond {
		time.Sleep(d)
	} else if d > 0 {
		// A sleep this short would last many times as long.
		for start := time.Now(); time.Since(start) < d; {
		}
	}
	return inside <= whole
}
