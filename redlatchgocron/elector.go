package redlatchgocron

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlatch/redlatch"
)

// ErrNotLeader is the error of an [Elector] that does not lead.
var ErrNotLeader = errors.New("redlatchgocron: this scheduler is not the leader")

// An Elector is for gocron.WithDistributedElector. The scheduler that leads runs all the jobs.
type Elector struct {
	stop context.CancelFunc
	done chan struct{}

	mu sync.Mutex
	// hold is the latest term's, and jobs are the guarded ones that run under it.
	hold *redlatch.Hold
	jobs sync.WaitGroup
	// trouble is why the last campaign failed.
	trouble error
}

var _ gocron.Elector = (*Elector)(nil)

// NewElector campaigns in the background until Close, and again after each loss. While it leads,
// others see value.
func NewElector(election *redlatch.Election, value string) *Elector {
	ctx, stop := context.WithCancel(context.Background())
	e := &Elector{stop: stop, done: make(chan struct{})}
	go func() {
		defer close(e.done)
		for ctx.Err() == nil {
			err := election.Run(ctx, value, e.lead)
			e.mu.Lock()
			e.trouble = err
			e.mu.Unlock()
			if errors.Is(err, redlatch.ErrClosed) || errors.Is(err, redlatch.ErrInvalid) {
				return
			}
			// What Redis refuses now, somebody may mend.
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
	}()
	return e
}

func (e *Elector) lead(ctx context.Context, _ *redlatch.Term) error {
	hold, _ := redlatch.HoldFrom(ctx)
	e.mu.Lock()
	e.hold, e.trouble = hold, nil
	e.mu.Unlock()
	<-ctx.Done()
	e.mu.Lock()
	e.hold = nil
	e.mu.Unlock()
	e.jobs.Wait() // The next leader must not start beside them.
	return nil
}

// IsLeader implements gocron.Elector. It does no I/O. Its error matches [ErrNotLeader], and
// also whatever keeps it from campaigning.
func (e *Elector) IsLeader(context.Context) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.check()
}

func (e *Elector) check() error {
	if !e.hold.Held() || e.hold.Context().Err() != nil {
		return errors.Join(ErrNotLeader, e.trouble)
	}
	return nil
}

// Guard returns a function for gocron.NewTask. It runs fn with the term's context, which ends
// if the lead is lost or revoked, and on Close. The term is given up only once fn has returned. Its
// error is fn's, joined with [redlatch.ErrLost] if the lead was lost.
func (e *Elector) Guard(fn func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		e.mu.Lock()
		hold, err := e.hold, e.check()
		if err == nil {
			e.jobs.Add(1)
			defer e.jobs.Done()
		}
		e.mu.Unlock()
		if err != nil {
			return err
		}
		return runUnder(ctx, hold, fn)
	}
}

// Close resigns, once the guarded jobs have returned. Shut the scheduler down first.
func (e *Elector) Close() {
	e.stop()
	<-e.done
}
