package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/client"
)

const maxLatchCount = 1e15 - 1 // what Lua counts exactly

// A Latch lets processes wait until a count has come down to zero. It is the
// same latch as Redisson's RCountDownLatch of that name. It has no owner and no
// lease: if a worker dies before it counts down, only their contexts end the waits.
type Latch struct {
	latch client.Latch
	name  string
	err   error
}

// Latch names a latch. It does no I/O; a bad name fails each call.
func (c *Client) Latch(name string) *Latch {
	key, err := c.key(name)
	if c.client.Quorum() {
		err = invalidFor(name, "a quorum cannot keep a latch, since its nodes would disagree on the count")
	}
	return &Latch{client.Latch{Client: c.client, Key: key}, name, err}
}

// Set starts the count at n, and reports false if a count is already running.
func (l *Latch) Set(ctx context.Context, n int64) (bool, error) {
	if n < 1 || n > maxLatchCount {
		return false, invalidFor(l.name, "a latch's count must be 1 to %d, not %d", int64(maxLatchCount), n)
	}
	set, err := l.call(ctx, func(ctx context.Context) (int64, error) { return l.latch.Set(ctx, n) })
	return set == 1, err
}

// CountDown takes one off the count, once even if the command is sent twice, and
// returns what is left. At zero it does nothing. After [ErrUnavailable] it may
// or may not have counted.
func (l *Latch) CountDown(ctx context.Context) (left int64, err error) {
	return l.call(ctx, l.latch.CountDown)
}

// Delete takes the count away, and reports whether there was one. Calls to Wait end with
// [ErrLost]. Redisson's go on waiting.
func (l *Latch) Delete(ctx context.Context) (bool, error) {
	deleted, err := l.call(ctx, l.latch.Delete)
	return deleted == 1, err
}

// Count returns the count, which is zero for a latch that was never set.
func (l *Latch) Count(ctx context.Context) (int64, error) {
	return l.call(ctx, l.latch.Count)
}

// Wait returns when the count is zero or ctx ends. It waits through an outage. If
// a count that Wait has seen is deleted, or Redis loses it, it returns [ErrLost].
func (l *Latch) Wait(ctx context.Context) error {
	if l.err != nil {
		return l.err
	}
	return export(l.latch.Wait(ctx))
}

func (l *Latch) call(ctx context.Context, f func(context.Context) (int64, error)) (int64, error) {
	if l.err != nil {
		return 0, l.err
	}
	n, err := f(ctx)
	return n, export(err)
}
