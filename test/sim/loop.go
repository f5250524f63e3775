package sim

import (
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/alarm"
	"github.com/redlatch/redlatch/internal/sched"
)

// A loop is true time, and what is going to happen in it.
type loop struct {
	now    time.Duration
	events alarm.Heap[*event]
	ready  []*event // those that are due at once, in order

	current *task    // the one that is running, if any
	tasks   []*task  // all that there are
	parked  []parked // those that Wait for channels
	spare   []*task  // those that have nothing to run

	trace io.Writer // nil unless one is wanted
}

// An event is something that happens, in a process or outside any.
type event struct {
	process *process
	run     func()
	alarm   alarm.Alarm[*event]
}

func (l *loop) logf(format string, args ...any) {
	if l.trace != nil {
		fmt.Fprintf(l.trace, "%10.6f %s\n", l.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (l *loop) schedule(e *event, after time.Duration) {
	l.events.Set(&e.alarm, e, int64(l.now+max(after, 0)))
}

// after has f run outside any process.
func (l *loop) after(d time.Duration, f func()) { l.schedule(&event{run: f}, d) }

// next runs one event that is due by the given time, and reports whether there was one.
func (l *loop) next(by time.Duration) bool {
	l.unpark()
	var e *event
	if len(l.ready) > 0 {
		e, l.ready = l.ready[0], l.ready[1:]
	} else if at := l.events.Next(); at <= int64(by) && at != alarm.Never {
		e, _ = l.events.Due(at)
		l.now = time.Duration(at)
	} else {
		return false
	}
	if p := e.process; p != nil && l.now < p.pausedUntil {
		l.schedule(e, p.pausedUntil-l.now+p.thaw())
	} else {
		e.run()
	}
	return true
}

// A task runs blocking code as a coroutine. Control passes to it and back by plain
// calls, so nothing is left to Go's scheduler.
type task struct {
	job     func()
	resume  func() (struct{}, bool)
	suspend func(struct{}) bool
	stop    func()
}

// A parked task is resumed once it can receive from one of its channels.
type parked struct {
	process  *process
	channels [3]<-chan struct{}
	wake     func()
}

func (l *loop) unpark() {
	l.parked = slices.DeleteFunc(l.parked, func(p parked) bool {
		for _, c := range p.channels {
			// The library only sends on channels with a buffer, and only closes those without.
			if len(c) > 0 || c != nil && cap(c) == 0 && received(c) {
				p.process.soon(p.wake)
				return true
			}
		}
		return false
	})
}

func received(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// abandoned is the panic that unwinds a task when its simulation is over.
type abandoned struct{}

func (l *loop) start(job func()) {
	if len(l.spare) == 0 {
		t := &task{}
		t.resume, t.stop = iter.Pull(func(suspend func(struct{}) bool) { l.serve(t, suspend) })
		l.tasks, l.spare = append(l.tasks, t), append(l.spare, t)
	}
	t := l.spare[len(l.spare)-1]
	l.spare, t.job = l.spare[:len(l.spare)-1], job
	l.resume(t)
}

func (l *loop) serve(t *task, suspend func(struct{}) bool) {
	defer func() {
		if p := recover(); p != nil && p != (abandoned{}) {
			panic(p)
		}
	}()
	for t.suspend = suspend; ; l.block() {
		t.job()
		l.spare = append(l.spare, t)
	}
}

func (l *loop) resume(t *task) {
	l.current = t
	t.resume()
	l.current = nil
}

// block suspends the current task until it is resumed.
func (l *loop) block() {
	if !l.current.suspend(struct{}{}) {
		panic(abandoned{})
	}
}

func (l *loop) close() {
	for _, t := range l.tasks {
		l.current = t // Its deferred calls may try to block.
		t.stop()
	}
}

// A clock runs at a rate of its own.
type clock struct{ rate float64 }

func (c clock) reading(trueTime time.Duration) time.Duration {
	return time.Duration(float64(trueTime) * c.rate)
}

// when is the first true time at which the clock shows reading.
func (c clock) when(reading time.Duration) time.Duration {
	t := max(time.Duration(float64(reading)/c.rate)-2, 0)
	for c.reading(t) < reading {
		t++
	}
	return t
}

// A process is a client's sched.Scheduler. It can be paused, while its clock runs on.
type process struct {
	clock
	loop        *loop
	pausedUntil time.Duration
	// thaw is how long after a pause an event runs, which shuffles those that it held up.
	thaw func() time.Duration
}

func (p *process) Now() time.Duration { return p.reading(p.loop.now) }

func (p *process) After(d time.Duration, f func()) sched.Timer {
	t := &timer{event{process: p, run: f}}
	t.Reset(d)
	return t
}

// soon has f run in the process before any time passes.
func (p *process) soon(f func()) { p.loop.ready = append(p.loop.ready, &event{process: p, run: f}) }

func (p *process) Go(f func()) { p.soon(func() { p.loop.start(f) }) }

func (p *process) Sleep(d time.Duration) {
	p.After(d, p.waker())
	p.loop.block()
}

func (p *process) Wait(a, b, c <-chan struct{}) int {
	for channels := [...]<-chan struct{}{a, b, c}; ; p.loop.block() {
		if i := slices.IndexFunc(channels[:], received); i >= 0 {
			return i
		}
		p.loop.parked = append(p.loop.parked, parked{p, channels, p.waker()})
	}
}

func (*process) Time(reading time.Duration) time.Time { return time.Unix(0, 0).Add(reading) }

func (*process) Close() {}

func (*process) NewPool() sched.Pool { return &pool{} }

// A pool gives back what was put in last, so that whatever still refers to that is soon found out.
type pool struct{ spare []any }

func (p *pool) Put(thing any) { p.spare = append(p.spare, thing) }

func (p *pool) Get() (thing any) {
	if last := len(p.spare) - 1; last >= 0 {
		thing, p.spare = p.spare[last], p.spare[:last]
	}
	return thing
}

// waker returns a function, for an event to call, that resumes the current task.
func (p *process) waker() func() {
	t := p.loop.current
	return func() { p.loop.resume(t) }
}

// A timer's results are always true, since the library does not read them.
type timer struct{ event }

func (t *timer) Stop() bool {
	t.process.loop.events.Clear(&t.alarm)
	return true
}

func (t *timer) Reset(d time.Duration) bool {
	p := t.process
	p.loop.schedule(&t.event, p.when(p.Now()+d)-p.loop.now)
	return true
}
