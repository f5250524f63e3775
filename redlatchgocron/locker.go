// Package redlatchgocron gives gocron v2 a Locker and an Elector on redlatch, with which one
// of several schedulers runs a job. A job that is wrapped in Guard learns if the lock is lost.
package redlatchgocron

import (
	"context"
	"fmt"
	"sync"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlatch/redlatch"
)

// A Locker is for gocron.WithDistributedLocker. Each run of a job holds the mutex with the job's
// name, which is renewed for as long as the run takes. A scheduler that finds it taken skips the run.
type Locker struct {
	locks *redlatch.Client
	opts  []redlatch.Option

	mu      sync.Mutex
	running map[string]*redlatch.Hold // by name; nil while it is being taken
}

var _ gocron.Locker = (*Locker)(nil)

// NewLocker returns a Locker whose mutexes have the options.
//
// A short job can end before another scheduler's tick comes, and then runs twice. Give
// [redlatch.MinHold] more than the clocks differ by, and less than the time between ticks.
func NewLocker(locks *redlatch.Client, opts ...redlatch.Option) *Locker {
	return &Locker{locks: locks, opts: opts, running: make(map[string]*redlatch.Hold)}
}

// Lock implements gocron.Locker.
func (l *Locker) Lock(ctx context.Context, name string) (gocron.Lock, error) {
	l.mu.Lock()
	_, busy := l.running[name]
	if !busy {
		l.running[name] = nil
	}
	l.mu.Unlock()
	if busy { // Its lock may be lost, and Guard must not give it the next run's.
		return nil, &redlatch.Error{Name: name, Err: fmt.Errorf("%w: this scheduler is still running the job", redlatch.ErrBusy)}
	}

	hold, err := l.locks.Mutex(name, l.opts...).TryLock(redlatch.Detach(ctx))
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		delete(l.running, name)
		return nil, err
	}
	l.running[name] = hold
	return &run{locker: l, name: name, hold: hold}, nil
}

type run struct {
	locker *Locker
	name   string
	hold   *redlatch.Hold
}

func (r *run) Unlock(context.Context) error {
	r.locker.mu.Lock()
	if r.locker.running[r.name] == r.hold {
		delete(r.locker.running, r.name)
	}
	r.locker.mu.Unlock()
	return r.hold.Unlock()
}

// Guard returns a function for gocron.NewTask, for the job with the given name. It runs fn with
// the job's context, which then has the hold, and also ends if the lock is lost or revoked. Its error is fn's,
// joined with [redlatch.ErrLost] if the lock was lost. Without the lock it does not run fn.
func (l *Locker) Guard(name string, fn func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		l.mu.Lock()
		hold := l.running[name]
		l.mu.Unlock()
		if hold == nil {
			return &redlatch.Error{Name: name, Err: fmt.Errorf("%w: give the job this name, and the scheduler this Locker", redlatch.ErrNotHeld)}
		}
		return runUnder(ctx, hold, fn)
	}
}
