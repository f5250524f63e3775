package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
)

// firstAnswer is the least time that Redis gets to answer at all, however short -w is.
const firstAnswer = time.Second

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
	hold, err := r.take(ctx, r.locker(), r.options()...)
	if err != nil {
		return nil, err
	}
	own := inherited{Name: []byte(r.name), Owner: hold.Owner(), Turn: hold.Owner(), Shared: r.shared, Token: hold.Token()}
	return &claim{inherited: own, hold: hold, outer: outer}, nil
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
	var opts []redlatch.Option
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
func (r *runner) take(ctx context.Context, lock redlatch.Locker, opts ...redlatch.Option) (*redlatch.Hold, error) {
	// A wait rides out an outage, so it would sit on a mistyped address for
	// ever. It begins only once Redis has answered.
	first, cancel := ctx, func() {}
	if r.wait > 0 {
		first, cancel = context.WithTimeout(ctx, max(r.wait, firstAnswer))
	}
	hold, err := lock.TryLock(first, opts...)
	cancel()
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, redlatch.ErrUnavailable) {
		return nil, &exitError{exitUnavailable, fmt.Errorf("lock %q: Redis is unavailable: no answer to the first attempt", r.name)}
	}

	left := r.wait - time.Since(r.began)
	if errors.Is(err, redlatch.ErrBusy) && (r.forever || left > 0) {
		if r.talk {
			say("waiting for %s", strings.TrimPrefix(err.Error(), "redlatch: "))
		}
		if !r.forever {
			opts = append(opts, redlatch.Wait(left))
		}
		busy := err
		hold, err = lock.Lock(ctx, opts...)
		if !r.forever && left < firstAnswer && errors.Is(err, redlatch.ErrUnavailable) {
			err = busy // so short a wait can end before a second answer
		}
	}
	if err != nil {
		return nil, err
	}

	// A grant from the queue is short, and would look like failing renewals.
	if time.Until(hold.ValidUntil()) < r.lease*2/3 {
		if err := hold.Extend(ctx, r.lease); err != nil {
			_ = hold.Unlock() // or else it expires
			return nil, err
		}
	}
	return hold, nil
}
