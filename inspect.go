package redlatch

import (
	"cmp"
	"context"
	"slices"
	"time"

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
}

// Inspect reads the state of a lock of any kind, Redisson's too. It changes nothing.
func (c *Client) Inspect(ctx context.Context, name string) (Status, error) {
	status, _, err := c.inspect(ctx, name)
	return status, err
}

// inspect also returns the lock's key as Redis sees it.
func (c *Client) inspect(ctx context.Context, name string) (Status, string, error) {
	key, err := c.key(name)
	if err != nil {
		return Status{}, "", err
	}
	r, err := call(ctx, c, name, func(done func(store.InspectResult)) { c.store.Inspect(key, done) })
	if err != nil {
		return Status{}, "", err
	}
	return newStatus(name, r.Status), r.SeenKey, nil
}

func newStatus(name string, s store.Status) Status {
	status := Status{Name: name, Waiters: s.Waiters, Truncated: len(s.Queue) < s.Waiters, Grace: s.Grace}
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
		holder := newHolder(h.Owner)
		if holder.Count, holder.LeaseLeft, holder.Label = h.Count, h.Left, h.Label; h.Age >= 0 {
			holder.Since, holder.Renewed = now.Add(-h.Age), now.Add(-h.Silence)
		}
		holder.State, holder.Revoked, holder.Reason = stateOf(h), h.Revoked, h.Reason
		status.Holders = append(status.Holders, holder)
	}
	slices.SortFunc(status.Holders, func(a, b Holder) int { return cmp.Compare(a.Owner, b.Owner) })
	return status
}
