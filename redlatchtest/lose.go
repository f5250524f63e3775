package redlatchtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redlatch/redlatch"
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
	if err := evict(ctx, locks, victim.Owner()); err != nil {
		return fmt.Errorf("redlatchtest: %w", err)
	}
	// A holder learns of a loss from a renewal, so bring one about now.
	if err := victim.Extend(ctx, time.Second); err != nil && !errors.Is(err, redlatch.ErrLost) {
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

// evict takes owner out of the lock that it holds.
func evict(ctx context.Context, locks *redlatch.Client, owner string) error {
	for status, err := range locks.List(ctx, "*") {
		if err != nil {
			return err
		}
		status.Holders = slices.DeleteFunc(status.Holders, func(h redlatch.Holder) bool { return h.Owner != owner })
		if len(status.Holders) > 0 {
			_, err := locks.Break(ctx, status)
			return err
		}
	}
	return errors.New("the hold is not on any lock of this client")
}
