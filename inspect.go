package redlatch

import (
	"cmp"
	"context"
	"errors"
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
	status := Status{Name: name, Waiters: s.Waiters}
	if len(s.Holders) == 0 && Kind(s.State) != KindPlain {
		return status
	}
	status.Locked, status.Kind, status.LeaseLeft, status.Limit = true, Kind(s.State), s.Left, s.Limit
	for _, h := range s.Holders {
		holder := newHolder(h.Owner)
		holder.Count, holder.LeaseLeft = h.Count, h.Left
		status.Holders = append(status.Holders, holder)
	}
	slices.SortFunc(status.Holders, func(a, b Holder) int { return cmp.Compare(a.Owner, b.Owner) })
	return status
}

// ForceUnlock takes a lock from whoever holds it, wakes its waiters, and reports
// whether anybody held it. A holder hears only at its next renewal, so until
// then the lock can have two. A key that is not a hash lock is left alone, with
// [ErrWrongKind].
func (c *Client) ForceUnlock(ctx context.Context, name string) (bool, error) {
	status, err := c.Inspect(ctx, name)
	if err != nil {
		return false, err
	}
	broken, err := c.Break(ctx, status)
	return len(broken) > 0, err
}

// Break is ForceUnlock for just the holders in s, so that one who took the lock
// after s was read is left alone. It returns those that it removed.
func (c *Client) Break(ctx context.Context, s Status) ([]Holder, error) {
	key, err := c.key(s.Name)
	if err = cmp.Or(err, c.usable(ctx, s.Name)); err != nil {
		return nil, err
	}
	if s.Kind == KindPlain {
		return nil, failure(s.Name, ErrWrongKind, "the key is a string, which may or may not be a lock: delete it yourself if it is")
	}
	replies := make([]<-chan store.Result, len(s.Holders))
	for i, h := range s.Holders {
		replies[i] = start(func(done func(store.Result)) { c.store.Break(key, h.Owner, done) })
	}
	var broken []Holder
	for i, h := range s.Holders {
		r, failed := receive(ctx, c, s.Name, replies[i])
		if failed == nil || r.Outcome == store.NotHeld && r.Repeated {
			broken = append(broken, h)
		} else if !errors.Is(failed, ErrNotHeld) {
			err = failed
		}
	}
	return broken, err
}
