// Package sched is how the library tells the time, sets timers, starts goroutines
// and blocks. The simulator puts its own Scheduler in the place of the real one,
// and so runs the same code on one thread.
package sched

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Scheduler is a monotonic clock and a way to run functions.
type Scheduler interface {
	// Now is the time since the Scheduler was made.
	Now() time.Duration
	// After calls f after d, on another goroutine. f must not block.
	After(d time.Duration, f func()) Timer
	// Go calls f on another goroutine. f may block.
	Go(f func())
	// Wait blocks until it has received from one of the channels, any of which may be nil, and returns its index.
	Wait(a, b, c <-chan struct{}) int
	// NewPool returns an empty Pool.
	NewPool() Pool
	// Time converts a reading of Now.
	Time(reading time.Duration) time.Time
	// Close ends the goroutines that wait for work. All methods still work.
	Close()
}

// A Timer is the part of time.Timer that the library uses.
type Timer interface {
	Stop() bool
	Reset(d time.Duration) bool
}

// A Pool is the part of sync.Pool that the library uses. What that keeps depends on the
// garbage collector, so a simulation could not be replayed.
type Pool interface {
	Get() any
	Put(any)
}

// Take returns an object from p, or else a new one.
func Take[T any](p Pool) *T {
	if spare, ok := p.Get().(*T); ok {
		return spare
	}
	return new(T)
}

// linger is how long a goroutine waits for another function to run.
const linger = 100 * time.Millisecond

// Real is the Scheduler of the time package and the Go runtime.
type Real struct {
	epoch time.Time
	zero  atomic.Pointer[time.Time] // the epoch, by the wall clock as it is now
	idle  chan func()

	closed  chan struct{}
	closing sync.Once
}

// New returns a Real whose clock starts now.
func New() *Real {
	r := &Real{epoch: time.Now(), idle: make(chan func()), closed: make(chan struct{})}
	r.zero.Store(&r.epoch)
	return r
}

// Now implements Scheduler.
func (r *Real) Now() time.Duration { return time.Since(r.epoch) }

// Time implements Scheduler. The same reading gives the same time, unless the wall
// clock has been set in between.
func (r *Real) Time(reading time.Duration) time.Time {
	const clockWasSet = 10 * time.Millisecond
	now := time.Now()
	zero := now.Add(-now.Sub(r.epoch))
	if known := r.zero.Load(); zero.Round(0).Sub(known.Round(0)).Abs() < clockWasSet {
		return known.Add(reading)
	}
	r.zero.Store(&zero)
	return zero.Add(reading)
}

// After implements Scheduler.
func (r *Real) After(d time.Duration, f func()) Timer { return time.AfterFunc(d, f) }

// NewPool implements Scheduler.
func (r *Real) NewPool() Pool { return &sync.Pool{} }

// Wait implements Scheduler.
func (r *Real) Wait(a, b, c <-chan struct{}) int {
	if b == nil && c == nil {
		<-a // A select would cost each Unlock several times as much.
		return 0
	}
	select {
	case <-a:
		return 0
	case <-b:
		return 1
	case <-c:
		return 2
	}
}

// Go implements Scheduler. It uses a goroutine again where it can, because a new
// one would have to grow its stack for the Redis client on every call.
func (r *Real) Go(f func()) {
	select {
	case r.idle <- f:
	default:
		go r.work(f)
	}
}

// Close implements Scheduler.
func (r *Real) Close() { r.closing.Do(func() { close(r.closed) }) }

func (r *Real) work(f func()) {
	timer := time.NewTimer(linger)
	for {
		f()
		timer.Reset(linger)
		select {
		case f = <-r.idle:
		case <-timer.C:
			return
		case <-r.closed:
			return
		}
	}
}
