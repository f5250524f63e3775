package redlatchgocron

import (
	"cmp"
	"context"
	"errors"

	"github.com/redlatch/redlatch"
	holds "github.com/redlatch/redlatch/internal/hold"
)

// A jobContext ends as a hold's context does, and has a job's values before that one's.
type jobContext struct {
	context.Context
	// values cannot be cancelled, which hides the job's own state from package context.
	values context.Context
}

func (c jobContext) Value(key any) any {
	value := c.values.Value(key)
	// A hold in the job's context must not hide the one that guards the job.
	_, isHold := value.(*holds.Hold)
	if value == nil || isHold {
		return c.Context.Value(key)
	}
	return value
}

// under returns the job's context with the hold in it. It descends from the hold's context, so that it
// has ended by the time that the hold is lost, and hears of the job's end a moment late.
func under(job context.Context, hold *redlatch.Hold) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(hold.Context())
	stopTimer := func() {}
	deadline, hasDeadline := job.Deadline()
	if hasDeadline {
		ctx, stopTimer = context.WithDeadline(ctx, deadline)
	}
	stop := context.AfterFunc(job, func() {
		// The deadline ends the context by itself, with the right error.
		if !hasDeadline || !errors.Is(job.Err(), context.DeadlineExceeded) {
			cancel(context.Cause(job))
		}
	})
	return jobContext{ctx, context.WithoutCancel(job)}, func() {
		stop()
		stopTimer()
		cancel(nil)
	}
}

// runUnder runs fn, unless the hold or the job has ended.
func runUnder(job context.Context, hold *redlatch.Hold, fn func(context.Context) error) error {
	ctx, release := under(job, hold)
	defer release()
	if err := cmp.Or(hold.Err(), context.Cause(ctx), context.Cause(job)); err != nil {
		return err
	}
	err := fn(ctx)
	if lost := hold.Err(); lost != nil && !errors.Is(err, lost) {
		return errors.Join(err, lost)
	}
	return err
}
