package redlatchtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/seam"
)

// Lose makes a hold that was taken through locks get lost, as if its lease had
// run out. When Lose returns nil, the hold's context has ended with
// [redlatch.ErrLost], and others can take its place. Other readers and permit
// holders keep theirs. A hold from [redlatch.All] loses its first member.
//
// Lose works with a Client on a real server too, whose keys it scans.
func Lose(locks *redlatch.Client, hold *redlatch.Hold) error {
	if err := hold.Err(); err != nil {
		return fmt.Errorf("redlatchtest: the hold has already ended: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	victim := hold
	for len(victim.Members()) > 0 {
		victim = victim.Members()[0]
	}
	if err := takeAway(ctx, locks, victim); err != nil {
		return fmt.Errorf("redlatchtest: %w", err)
	}
	for _, ended := range []<-chan struct{}{hold.Done(), hold.Context().Done()} {
		select {
		case <-ended:
		case <-ctx.Done():
			return errors.New("redlatchtest: the hold outlived its lock")
		}
	}
	return nil
}

// takeAway takes a hold on one lock out of Redis, or out of the readers that share its owner.
func takeAway(ctx context.Context, locks *redlatch.Client, hold *redlatch.Hold) error {
	for status, err := range locks.List(ctx, "*") {
		if err != nil {
			return err
		}
		status.Holders = slices.DeleteFunc(status.Holders, func(h redlatch.Holder) bool { return h.Owner != hold.Owner() })
		if len(status.Holders) == 0 {
			continue
		}
		expelled := seam.Expel(hold)
		if expelled {
			return nil
		}
		if _, err := locks.Break(ctx, status); err != nil {
			return err
		}
		// A holder learns of a loss from a renewal, so bring one about now.
		if err := hold.Extend(ctx, time.Second); !errors.Is(err, redlatch.ErrLost) {
			return err
		}
		return nil
	}
	return errors.New("the hold is not on any lock of this client")
}
