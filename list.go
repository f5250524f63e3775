package redlatch

import (
	"cmp"
	"context"
	"iter"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/store"
)

// A ListOption configures [Client.List].
type ListOption func(*listing)

// ListProgress has List call f as it goes, with roughly how many keys it has passed.
func ListProgress(f func(scanned int)) ListOption {
	return func(l *listing) { l.progress = f }
}

type listing struct {
	progress func(int)
	onQueue  func(name string, queue any)
}

// List yields the held locks whose names match a Redis glob pattern, in no order.
// An empty pattern matches all. It scans a little at a time, so a lock that comes
// or goes meanwhile may be missed. Strings are left out, since a SET NX PX lock
// cannot be told from other data. An error ends the sequence.
func (c *Client) List(ctx context.Context, pattern string, opts ...ListOption) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		l := &listing{}
		for _, opt := range opts {
			if opt == nil {
				yield(Status{}, invalid("a ListOption is nil"))
				return
			}
			opt(l)
		}
		found := func(name string, s store.Status) bool {
			if l.onQueue != nil {
				l.onQueue(name, s.Queue)
			}
			return yield(newStatus(name, s), nil)
		}
		if err := c.client.List(ctx, &client.Listing{Pattern: cmp.Or(pattern, "*"), Found: found, Progress: l.progress}); err != nil {
			yield(Status{}, export(err))
		}
	}
}
