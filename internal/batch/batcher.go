package batch

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/sched"
)

const (
	maxActive = 6
	fill      = 32 // calls
	crowd     = 8  // so many calls in one batch show that more are on their way
	maxCalls  = 512
	maxBulk   = 1 << 20 // bytes

	tick       = 25 * time.Millisecond
	stallAfter = 2                    // ticks
	quickBatch = 5 * time.Millisecond // one that callers can wait for without noticing
	// sweepPause is how long the queues are left alone after a sweep, for each call in them. A sweep keeps
	// the workers out, so long queues that were swept on each tick would hardly move.
	sweepPause = 4 * time.Microsecond
)

// room is how many batches may be under way, stalled ones included, when calls of a
// priority leave. So calls that hang cannot hold up those of a higher priority. The
// total leaves the application most of its pool.
var room = [priorities]int{
	Renewal: maxActive + 3, Release: maxActive + 2, Routine: maxActive + 2, Withdrawal: maxActive + 1, Ask: maxActive, Bulk: maxActive,
}

// A Batcher gathers calls into batches. A lone call leaves at once, and calls that
// arrive while others are under way leave together. An idle Batcher has no
// goroutine and no timer.
type Batcher struct {
	sched sched.Scheduler
	send  func(context.Context, []*Call)
	// OnTick, if it is set before the first Add, hears on each tick whether any batch is
	// stalled. It is called with no mutex held, and may block.
	OnTick func(stalled bool)

	quick atomic.Bool // the last crowded batch was a quick one

	mu       sync.Mutex
	queues   [priorities][]*Call
	sweepAt  time.Duration // the queues are not swept before then
	workers  []*worker
	spare    *worker // one that was dismissed, so that a lone call need not make a context
	active   int     // workers that are not stalled
	starting bool    // a worker is on its way to the queues
	ticking  bool
}

// A worker sends one batch after another, for as long as there are calls.
type worker struct {
	ctx     context.Context
	cancel  context.CancelFunc
	run     func()
	batch   []*Call
	age     int // ticks since the batch left
	stalled bool
}

func (w *worker) crowded() bool { return !w.stalled && len(w.batch) >= crowd }

// New returns a Batcher whose batches go to send, which finishes each call or passes
// it on, and does not keep the slice. The context ends when nobody waits for the batch any more.
func New(s sched.Scheduler, send func(context.Context, []*Call)) *Batcher {
	return &Batcher{sched: s, send: send}
}

// Add queues calls and returns at once, without calling any Handler.
func (b *Batcher) Add(calls ...*Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range calls {
		c.users.Add(1)
		b.queues[c.Priority] = append(b.queues[c.Priority], c)
	}
	b.dispatch()
	if !b.ticking {
		b.ticking = true
		b.sched.After(tick, b.tick)
	}
}

// due reports whether a batch should leave, with so many others under way. The more
// of those are active, the fuller it must be: few batches make large ones, but on a
// slow link calls would spend their time waiting for one. The first of them counts
// only where batches are crowded and quick.
func (b *Batcher) due(others int) bool {
	ready := 0
	for priority, queue := range b.queues {
		if others < room[priority] {
			ready += len(queue)
		}
	}
	ahead := max(b.active-1, 0)
	if b.quick.Load() && slices.ContainsFunc(b.workers, (*worker).crowded) {
		ahead = b.active
	}
	return ready > ahead*fill && b.active < maxActive
}

func (b *Batcher) dispatch() {
	if b.starting || !b.due(len(b.workers)) {
		return
	}
	w := b.spare
	b.spare = nil
	if w == nil {
		w = b.newWorker()
	}
	b.workers, b.starting = append(b.workers, w), true
	b.active++
	b.sched.Go(w.run)
}

func (b *Batcher) newWorker() *worker {
	w := &worker{}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.run = func() {
		for batch := b.next(w); batch != nil; batch = b.next(w) {
			began := b.sched.Now()
			batch = inTime(batch, began)
			if len(batch) > 0 {
				b.send(withTrace(w.ctx, batch), batch)
			}
			if len(batch) >= crowd {
				b.quick.Store(b.sched.Now()-began < quickBatch)
				// The callers that the answers have woken get to run first, so that their next calls share a batch.
				runtime.Gosched()
			}
		}
	}
	return w
}

// next gives w its next batch, or else dismisses it.
func (b *Batcher) next(w *worker) []*Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.dispatch()
	if len(w.batch) == 0 {
		b.starting = false
	}
	for _, c := range w.batch {
		c.drop()
	}
	clear(w.batch)
	if !w.stalled {
		b.active--
	}
	w.batch, w.stalled, w.age = w.batch[:0], false, 0
	others := len(b.workers) - 1
	if w.ctx.Err() != nil || !b.due(others) {
		b.workers = slices.DeleteFunc(b.workers, func(other *worker) bool { return other == w })
		if b.spare == nil && w.ctx.Err() == nil {
			b.spare = w
		} else {
			w.cancel()
		}
		return nil
	}
	b.active++
	for priority := range priorities {
		// Routine renewals join urgent ones, since the wait for a slow replica is the same for both.
		if others < room[priority] || priority == Routine {
			w.batch = b.take(w.batch, priority)
		}
	}
	return w.batch
}

// take fills batch from one queue.
func (b *Batcher) take(batch []*Call, priority Priority) []*Call {
	queue := b.queues[priority]
	n := min(len(queue), maxCalls-len(batch))
	if priority == Bulk {
		n = withinBulk(queue[:n])
	}
	batch = append(batch, queue[:n]...)
	clear(queue[:n])
	switch {
	case n < len(queue):
		b.queues[priority] = queue[n:]
	case cap(queue) <= maxCalls:
		b.queues[priority] = queue[:0]
	default:
		b.queues[priority] = nil
	}
	return batch
}

// withinBulk returns how many of the calls come before their replies add up to maxBulk, with the one that gets there.
func withinBulk(calls []*Call) (n int) {
	for size := 0; n < len(calls) && size < maxBulk; n++ {
		size += calls[n].ReplySize
	}
	return n
}

// inTime gives up the calls that have waited too long, and returns the others.
func inTime(calls []*Call, now time.Duration) []*Call {
	return Filter(calls, func(c *Call) bool {
		if now >= c.LeaveBy {
			c.giveUp(false)
		}
		return now < c.LeaveBy
	})
}

// tick is the Batcher's only timer. It ends the calls that are overdue or withdrawn,
// so that a silent server's queues hold only what somebody waits for, and it lets a
// stalled batch make way for another.
func (b *Batcher) tick() {
	now := b.sched.Now()
	var sent []*Call

	b.mu.Lock()
	unsent, withdrawn := b.sweep(now)
	for _, w := range b.workers {
		w.age++
		if len(w.batch) == 0 || w.age < stallAfter {
			continue
		}
		if !w.stalled {
			w.stalled = true
			b.active--
		}
		before := len(sent)
		for _, c := range w.batch {
			if now >= c.Deadline {
				c.Keep() // It is given up below, by when its answer may have come.
				sent = append(sent, c)
			}
		}
		if len(sent)-before == len(w.batch) {
			w.cancel() // This stops the Redis client from sending the batch again.
		}
	}
	b.dispatch()
	stalled := b.active < len(b.workers)
	queued := slices.ContainsFunc(b.queues[:], func(queue []*Call) bool { return len(queue) > 0 })
	b.ticking = len(b.workers) > 0 || queued
	if b.ticking {
		b.sched.After(tick, b.tick)
	}
	b.mu.Unlock()

	for _, c := range withdrawn {
		c.Finish(Result{Err: ErrWithdrawn})
	}
	for _, c := range unsent {
		c.giveUp(false)
	}
	for _, c := range sent {
		c.giveUp(true)
	}
	if b.OnTick != nil {
		b.OnTick(stalled)
	}
}

// sweep takes the calls that are overdue or withdrawn out of the queues. Such calls are in no
// batch that could return, and so are never recycled.
func (b *Batcher) sweep(now time.Duration) (overdue, withdrawn []*Call) {
	if now < b.sweepAt {
		return nil, nil
	}
	b.sweepAt = now
	for priority, queue := range b.queues {
		b.queues[priority] = slices.DeleteFunc(queue, func(c *Call) bool {
			switch {
			case now >= c.LeaveBy:
				overdue = append(overdue, c)
			case c.Handler.Withdrawn():
				withdrawn = append(withdrawn, c)
			default:
				b.sweepAt += sweepPause
				return false
			}
			return true
		})
	}
	return overdue, withdrawn
}
