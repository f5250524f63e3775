package redlatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/once"
	"github.com/redlatch/redlatch/internal/store"
)

// A Kind is the way in which a lock is held.
type Kind string

// The kinds of lock.
const (
	KindMutex     Kind = "mutex"
	KindRead      Kind = "read"
	KindWrite     Kind = "write"
	KindSemaphore Kind = "semaphore"
	KindPlain     Kind = "plain" // a string with a TTL: somebody's SET NX PX lock
)

// Status is a lock's state at one moment.
type Status struct {
	Name      string
	Locked    bool
	Kind      Kind // empty when it is free
	Holders   []Holder
	LeaseLeft time.Duration
	// Waiters counts places in the queue: one for each waiting client, or for each
	// Fair goroutine. Redisson's waiters and a quorum's have none.
	Waiters int
	Limit   int // of a semaphore
	// Queue has the first of those places, in order. Truncated is true if there are more,
	// as there can be beyond 256.
	Queue     []Waiter
	Truncated bool
	// Grace is for how much longer the lock's server grants nothing, because it has restarted or is new.
	// A lock that is not Locked meanwhile may have a holder who is yet to reclaim it.
	Grace time.Duration
	// Once has the success or the kept failure of a [Once] with this name, for as long as that counts for the
	// caller who ran it. It has no Value, and is never Running.
	Once OnceStatus
}

// Inspect reads the state of a lock of any kind, Redisson's too. It changes nothing.
func (c *Client) Inspect(ctx context.Context, name string) (Status, error) {
	status, err := c.inspect(ctx, name)
	if err != nil {
		return Status{}, err
	}
	return newStatus(name, status), nil
}

func (c *Client) inspect(ctx context.Context, name string) (store.Status, error) {
	key, err := c.key(name)
	if err != nil {
		return store.Status{}, err
	}
	status, err := c.client.Inspect(ctx, key)
	return status, export(err)
}

func newStatus(name string, s store.Status) Status {
	status := Status{Name: name, Waiters: s.Waiters, Truncated: len(s.Queue) < s.Waiters, Grace: s.Grace, Once: judged(s, once.Policy{})}
	now := time.Now().Round(0)
	for _, w := range s.Queue {
		who := newHolder(w.Owner)
		status.Queue = append(status.Queue, Waiter{Host: who.Host, PID: who.PID, Label: who.Label, Kind: Kind(w.Mode.String()), Since: now.Add(-w.Waited)})
	}
	if len(s.Holders) == 0 && Kind(s.State) != KindPlain {
		return status
	}
	status.Locked, status.Kind, status.LeaseLeft, status.Limit = true, Kind(s.State), s.Left, s.Limit
	for _, h := range s.Holders {
		status.Holders = append(status.Holders, holderOf(h, now))
	}
	slices.SortFunc(status.Holders, func(a, b Holder) int { return cmp.Compare(a.Owner, b.Owner) })
	return status
}
