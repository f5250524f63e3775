package redlatchgocron

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/seam"
)

// ErrNotLeader is the error of an [Elector] that does not lead.
var ErrNotLeader = errors.New("redlatchgocron: this scheduler is not the leader")

// An Elector is for gocron.WithDistributedElector. The scheduler that leads runs all the jobs.
type Elector struct {
	stop context.CancelFunc
	done chan struct{}
	// answered is closed, by markAnswered, once the first attempt to lead has an outcome.
	answered     chan struct{}
	markAnswered func()

	mu sync.Mutex
	// hold is the latest term's, and jobs are the guarded ones that run under it.
	hold *redlatch.Hold
	jobs sync.WaitGroup
	// lastErr is why the last campaign failed.
	lastErr error
}

var _ gocron.Elector = (*Elector)(nil)

// NewElector campaigns in the background until Close, and again after each loss. While it leads,
// others see value.
func NewElector(election *redlatch.Election, value string) *Elector {
	ctx, stop := context.WithCancel(context.Background())
	e := &Elector{stop: stop, done: make(chan struct{}), answered: make(chan struct{})}
	e.markAnswered = sync.OnceFunc(func() { close(e.answered) })
	go e.campaign(ctx, election, value)
	return e
}

func (e *Elector) campaign(ctx context.Context, election *redlatch.Election, value string) {
	defer close(e.done)
	// A campaign that waits does not say that another leads, or that Redis is down. One attempt does.
	err := seam.WithoutWaiting(election).(*redlatch.Election).Run(ctx, value, e.lead)
	if isFinal(err) {
		e.record(nil, err)
		return
	}
	// Any other error is not kept, since it would still be reported once the campaign is only waiting its turn.
	e.record(nil, nil)
	for {
		err = election.Run(ctx, value, e.lead)
		e.record(nil, err)
		if isFinal(err) {
			return
		}
		// What Redis refuses now, somebody may mend.
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
	}
}

func isFinal(err error) bool {
	return errors.Is(err, redlatch.ErrClosed) || errors.Is(err, redlatch.ErrInvalid)
}

// record notes where the campaign stands.
func (e *Elector) record(hold *redlatch.Hold, lastErr error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hold, e.lastErr = hold, lastErr
	e.markAnswered()
}

func (e *Elector) lead(ctx context.Context, _ *redlatch.Term) error {
	hold, _ := redlatch.HoldFrom(ctx)
	e.record(hold, nil)
	<-ctx.Done()
	e.record(nil, nil)
	e.jobs.Wait() // The next leader must not start beside them.
	return nil
}

// IsLeader implements gocron.Elector. Its error matches [ErrNotLeader], and also whatever keeps it
// from campaigning.
//
// It waits until the first attempt to lead has won, lost or failed, or ctx ends, so that a job which is
// due at the start runs somewhere. After that it answers at once.
func (e *Elector) IsLeader(ctx context.Context) error {
	e.awaitAnswer(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.check(ctx)
}

func (e *Elector) awaitAnswer(ctx context.Context) {
	select {
	case <-e.answered:
	case <-ctx.Done():
	}
}

// check is called with the mutex held.
func (e *Elector) check(ctx context.Context) error {
	if !e.hold.Held() || e.hold.Context().Err() != nil {
		return errors.Join(ErrNotLeader, e.lastErr, context.Cause(ctx))
	}
	return nil
}

// Guard returns a function for gocron.NewTask. It runs fn with the job's context, which then has the
// term's hold in place of any other, and also ends if the lead is lost or revoked, and on Close. The term is given up only once
// fn has returned. Its error is fn's, joined with [redlatch.ErrLost] if the lead was lost.
func (e *Elector) Guard(fn func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		e.awaitAnswer(ctx)
		e.mu.Lock()
		hold, err := e.hold, e.check(ctx)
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
