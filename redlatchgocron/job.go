package redlatchgocron

import (
	"cmp"
	"context"
	"errors"

	"github.com/redlatch/redlatch"
)

// runUnder runs fn with a context that is the hold's, and also ends when the job's does.
func runUnder(job context.Context, hold *redlatch.Hold, fn func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(hold.Context())
	defer cancel(nil)
	defer context.AfterFunc(job, func() { cancel(context.Cause(job)) })()
	if err := cmp.Or(hold.Err(), context.Cause(ctx)); err != nil {
		return err
	}
	err := fn(ctx)
	if lost := hold.Err(); lost != nil && !errors.Is(err, lost) {
		return errors.Join(err, lost)
	}
	return err
}
