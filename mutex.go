package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/store"
)

// A Mutex is a reentrant lock with one holder at a time. It is a [Locker], and
// the same lock as Redisson's RLock of that name.
type Mutex struct{ lock }

// Mutex names a mutex. It does no I/O; a bad name or option fails each call.
func (c *Client) Mutex(name string, opts ...Option) *Mutex {
	return &Mutex{c.newLock(name, store.Mutex, opts)}
}

// IsLocked reports whether anybody holds the lock. The answer may be out of
// date by the time it is read.
func (m *Mutex) IsLocked(ctx context.Context) (bool, error) {
	status, err := m.client.Inspect(ctx, m.name)
	return status.Locked, err
}
