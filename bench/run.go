package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A job is one run of one contender.
type job struct {
	workload
	deployment *deployment
	name       string // of the lock, or the start of the locks' names; no other job uses it
	warmUp     time.Duration
	duration   time.Duration

	// begin and end are called at the edges of the measured window.
	begin, end func()
}

// A tally is what the workers of a job saw.
type tally struct {
	elapsed  time.Duration   // the window's length
	cycles   []int           // for each worker, the locks it got in the window
	waits    []time.Duration // cut to the window, so one that never ended counts too
	overlaps int             // entries beside a conflicting holder, in the warm-up too
	failure  error           // the first call that failed or hung
}

// grace bounds each of the waits for workers, before and after the window.
const grace = 3 * time.Second

var errHung = errors.New("a call did not return")

// inGo runs jobs in this process, on clients from open.
func inGo(open func(job) (client, error)) func(job) (tally, error) {
	return func(j job) (tally, error) {
		var clients []client
		for range j.clients {
			c, err := open(j)
			if err != nil {
				return tally{}, err
			}
			defer c.close()
			clients = append(clients, c)
		}
		return runWorkers(j, clients), nil
	}
}

// A jobState is the state that the workers of a job share.
type jobState struct {
	job
	ctx       context.Context // ends with the window
	epoch     time.Time
	resources []resource   // one for each of the names
	opened    atomic.Int64 // since epoch; 0 until the window opens
	closed    atomic.Int64
	overlaps  atomic.Int64
	failure   atomic.Pointer[error]
}

type worker struct {
	*jobState
	client client
	index  int
	own    resource

	mu     sync.Mutex // a hung worker may wake while its figures are read
	cycles int
	waits  []time.Duration
}

func runWorkers(j job, clients []client) tally {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r := &jobState{job: j, ctx: ctx, epoch: time.Now(), resources: make([]resource, j.names)}
	for i := range r.resources {
		r.resources[i].name = fmt.Sprintf("%s:%d", j.name, i)
	}

	var ready, done sync.WaitGroup
	start := make(chan struct{})
	workers := make([]*worker, j.workers())
	for i := range workers {
		w := &worker{jobState: r, client: clients[i%len(clients)], index: i}
		w.own.name = fmt.Sprintf("%s:%d", j.name, i)
		workers[i] = w
		ready.Add(1)
		done.Go(func() {
			// Each has a context of its own, as a request would.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			// One cycle out of the others' way opens connections and loads scripts.
			unlock, err := w.client.lock(ctx, w.own.name+":first", false)
			if err == nil {
				err = unlock()
			}
			r.note(err)
			ready.Done()
			<-start
			w.work(ctx)
		})
	}
	r.await(&ready)
	close(start)
	time.Sleep(j.warmUp)

	j.begin()
	r.opened.Store(int64(r.now()))
	time.Sleep(j.duration)
	r.closed.Store(int64(r.now()))
	j.end()
	cancel()
	r.await(&done)

	t := tally{elapsed: time.Duration(r.closed.Load() - r.opened.Load()), overlaps: int(r.overlaps.Load())}
	if err := r.failure.Load(); err != nil {
		t.failure = *err
	}
	for _, w := range workers {
		w.mu.Lock()
		t.cycles, t.waits = append(t.cycles, w.cycles), append(t.waits, w.waits...)
		w.mu.Unlock()
	}
	return t
}

func (r *jobState) now() time.Duration { return time.Since(r.epoch) }

func (r *jobState) note(err error) {
	if err != nil && r.ctx.Err() == nil {
		r.fail(err)
	}
}

func (r *jobState) fail(err error) { r.failure.CompareAndSwap(nil, &err) }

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

func (w *worker) work(ctx context.Context) {
	for n := w.index; ctx.Err() == nil; n++ {
		read := w.kind == readWrite && w.client.shares && n%w.writeEvery != 0
		resource, weight := &w.own, int64(whole)
		if w.names > 0 {
			resource = &w.resources[w.pick()]
		}
		if read {
			weight = 1
		} else if w.kind == semaphore && w.client.shares {
			weight /= permits
		}
		asked := w.now()
		unlock, err := w.client.lock(ctx, resource.name, read)
		w.record(asked, w.now(), err == nil)
		if err == nil {
			// rueidislock lets go when ctx ends, even under running work.
			admitted := resource.use(weight, w.section)
			if !admitted && w.ctx.Err() == nil {
				w.overlaps.Add(1)
			}
			err = unlock()
		}
		w.note(err)
	}
}

func (w *worker) record(asked, answered time.Duration, granted bool) {
	opened, closed := time.Duration(w.opened.Load()), time.Duration(w.closed.Load())
	if closed != 0 && answered > closed {
		answered, granted = closed, false
	}
	if opened == 0 || answered < max(asked, opened) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waits = append(w.waits, answered-max(asked, opened))
	if granted {
		w.cycles++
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
