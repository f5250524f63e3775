package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// firstAnswer is the least time that Redis gets to answer at all, however short -w is.
const firstAnswer = time.Second

// An outcome says how the work under a lock has ended.
type outcome uint8

const (
	neverStarted outcome = iota
	failed
	succeeded
)

// A grant is a hold, and the way to give it up.
type grant struct {
	hold *redlatch.Hold
	end  func(outcome) error
}

func grantOf(hold *redlatch.Hold) grant {
	return grant{hold, func(o outcome) error {
		if o == neverStarted {
			return hold.Abandon()
		}
		return hold.Unlock()
	}}
}

// An attempt waits for a lock for as long as its options say. The hold's context ends
// only if the lock is lost or revoked.
type attempt func(...redlatch.Option) (grant, error)

func attemptOn(lock redlatch.Locker) attempt {
	return func(opts ...redlatch.Option) (grant, error) {
		hold, err := lock.Lock(context.Background(), opts...)
		return grantOf(hold), err
	}
}

// acquire gets the right to run the command: the lock, or a turn under a run
// further out that has it.
func (r *runner) acquire(ctx context.Context) (*claim, error) {
	outer, err := readLineage()
	if err != nil {
		return nil, err
	}
	if held, err := r.reenter(ctx, outer); held != nil || err != nil {
		return held, err
	}
	try := attemptOn(r.locker())
	if r.period > 0 {
		try = r.attemptOnce
	}
	g, err := r.take(ctx, try, r.options()...)
	return r.outermost(g, outer), err
}

// outermost is the claim of one who has the lock itself.
func (r *runner) outermost(g grant, outer []inherited) *claim {
	own := inherited{Name: []byte(r.name), Owner: g.hold.Owner(), Turn: g.hold.Owner(), Shared: r.shared, Token: g.hold.Token()}
	return &claim{inherited: own, grant: g, outer: outer}
}

func (r *runner) locker() redlatch.Locker {
	switch {
	case r.limit > 0:
		return r.locks.Semaphore(r.name, r.limit)
	case r.shared:
		return r.locks.RWMutex(r.name).Reader()
	case r.exclusive:
		return r.locks.RWMutex(r.name).Writer()
	default:
		return r.locks.Mutex(r.name)
	}
}

func (r *runner) options() []redlatch.Option {
	opts := []redlatch.Option{redlatch.Label(r.label)}
	if r.fair {
		opts = append(opts, redlatch.Fair())
	}
	if r.fenced {
		opts = append(opts, redlatch.Fenced())
	}
	if r.minHold > 0 {
		opts = append(opts, redlatch.MinHold(r.minHold))
	}
	return opts
}

// take returns a hold with most of its lease ahead of it.
func (r *runner) take(ctx context.Context, try attempt, opts ...redlatch.Option) (grant, error) {
	// A wait rides out an outage, so it would sit on a mistyped address for
	// ever. It begins only once Redis has answered.
	first, cancel := ctx, func() {}
	if r.wait > 0 {
		first, cancel = context.WithTimeout(ctx, max(r.wait, firstAnswer))
	}
	g, err := try(append(opts, redlatch.Wait(0), redlatch.WaitContext(first))...)
	cancel()
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, redlatch.ErrUnavailable) {
		return g, &exitError{exitUnavailable, fmt.Errorf("lock %q: Redis is unavailable: no answer to the first attempt", r.name)}
	}
	busy := errors.Is(err, redlatch.ErrBusy)
	r.answered = r.answered || busy || err == nil

	left := r.wait - time.Since(r.began)
	if busy && (r.forever || left > 0) {
		if r.talk {
			say("waiting for %s", text.Cause(err))
		}
		if !r.forever {
			opts = append(opts, redlatch.Wait(left))
		}
		refusal := err
		g, err = try(append(opts, redlatch.WaitContext(ctx))...)
		if !r.forever && left < firstAnswer && errors.Is(err, redlatch.ErrUnavailable) {
			err = refusal // so short a wait can end before a second answer
		}
	}

	// A grant from the queue is short, and would look like failing renewals.
	if err == nil && time.Until(g.hold.ValidUntil()) < r.lease*2/3 {
		if err = g.hold.Extend(ctx, r.lease); err != nil {
			_ = g.end(neverStarted) // or else it expires
		}
	}
	return g, err
}
