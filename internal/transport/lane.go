package transport

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	maxActive = 6
	fill      = 12 // calls
	// A flight that has stalled makes way for another, so one hung socket does
	// not hold up a renewal. The total leaves the application most of its pool.
	maxFlights = 8
	maxBatch   = 512

	tick       = 25 * time.Millisecond
	stallTicks = 2
	idleTicks  = 4
)

// A lane gathers calls into flights. A lone call leaves at once, and calls
// that arrive while others are in flight leave together. An idle lane has no
// goroutine and no timer.
type lane struct {
	fly func(context.Context, []*Call) // finishes each call or passes it on

	mu       sync.Mutex
	queue    []*Call
	workers  []*worker
	active   int  // workers that are neither idle nor stalled
	starting bool // a worker is on its way to the queue
	ticking  bool
}

// A worker carries one flight at a time. It stays a little while afterwards,
// because a new goroutine would have to grow its stack for go-redis again.
type worker struct {
	wake    chan struct{}
	cancel  context.CancelFunc
	flight  []*Call
	idle    bool
	stalled bool
	age     int // ticks in its present state
}

func (l *lane) push(calls ...*Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, calls...)
	l.dispatch()
	if !l.ticking {
		l.ticking = true
		time.AfterFunc(tick, l.tick)
	}
}

// due reports whether another flight should leave. The more are under way, the
// fuller it must be: few flights make large batches, but on a slow link calls
// would spend their time waiting for one.
func (l *lane) due() bool {
	return len(l.queue) > max(l.active-1, 0)*fill && l.active < maxActive
}

func (l *lane) dispatch() {
	if l.starting || !l.due() {
		return
	}
	if i := slices.IndexFunc(l.workers, func(w *worker) bool { return w.idle }); i >= 0 {
		l.workers[i].idle = false
		l.workers[i].wake <- struct{}{}
	} else if len(l.workers) < maxFlights {
		ctx, cancel := context.WithCancel(context.Background())
		w := &worker{wake: make(chan struct{}, 1), cancel: cancel}
		l.workers = append(l.workers, w)
		w.wake <- struct{}{}
		go l.work(ctx, w)
	} else {
		return
	}
	l.active++
	l.starting = true
}

func (l *lane) work(ctx context.Context, w *worker) {
	defer w.cancel()
	for range w.wake {
		for flight := l.board(ctx, w); flight != nil; flight = l.board(ctx, w) {
			l.fly(ctx, flight)
		}
	}
}

// board gives w its next flight, or else sends it to rest.
func (l *lane) board(ctx context.Context, w *worker) []*Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.dispatch()
	if w.flight == nil {
		l.starting = false
	}
	if !w.stalled {
		l.active--
	}
	w.flight, w.stalled, w.age = nil, false, 0
	switch {
	case ctx.Err() != nil:
		l.dismiss(w)
	case !l.due():
		w.idle = true
	default:
		l.active++
		w.flight = l.take(min(len(l.queue), maxBatch))
	}
	return w.flight
}

func (l *lane) take(n int) []*Call {
	calls := slices.Clone(l.queue[:n])
	clear(l.queue[:n])
	if n == len(l.queue) && cap(l.queue) <= maxBatch {
		l.queue = l.queue[:0]
	} else {
		l.queue = l.queue[n:]
	}
	return calls
}

func (l *lane) dismiss(w *worker) {
	l.workers = slices.DeleteFunc(l.workers, func(other *worker) bool { return other == w })
	close(w.wake)
}

// tick is the lane's only timer. It ends overdue calls, notes stalled flights
// and dismisses idle workers.
func (l *lane) tick() {
	now := time.Now()
	inTime := func(c *Call) bool { return now.Before(c.deadline) }

	l.mu.Lock()
	var unsent, sent []*Call
	l.queue = slices.DeleteFunc(l.queue, func(c *Call) bool {
		if !inTime(c) {
			unsent = append(unsent, c)
		}
		return !inTime(c)
	})
	for _, w := range slices.Clone(l.workers) {
		w.age++
		if w.idle && w.age >= idleTicks {
			l.dismiss(w)
		}
		if w.flight == nil || w.age < stallTicks {
			continue
		}
		if !w.stalled {
			w.stalled = true
			l.active--
		}
		for _, c := range w.flight {
			if !inTime(c) {
				sent = append(sent, c)
			}
		}
		if !slices.ContainsFunc(w.flight, inTime) {
			w.cancel() // stops go-redis from sending it again
		}
	}
	l.dispatch()
	if l.ticking = len(l.workers) > 0; l.ticking {
		time.AfterFunc(tick, l.tick)
	}
	l.mu.Unlock()

	for _, c := range unsent {
		c.expire(false)
	}
	for _, c := range sent {
		c.expire(true)
	}
}
