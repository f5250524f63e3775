package redlatch

import (
	"cmp"
	"context"
	"errors"

	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const maxLatchCount = 1e15 - 1 // what Lua counts exactly

// A Latch lets processes wait until a count has come down to zero. It is the
// same latch as Redisson's RCountDownLatch of that name. It has no owner and no
// lease: if a worker dies before it counts down, only their contexts end the waits.
type Latch struct {
	client    *Client
	name, key string
	err       error
}

// Latch names a latch. It does no I/O; a bad name fails each call.
func (c *Client) Latch(name string) *Latch {
	l := &Latch{client: c, name: name}
	if l.key, l.err = c.key(name); c.quorum {
		l.err = failure(name, ErrInvalid, "a quorum cannot keep a latch, since its nodes would disagree on the count")
	}
	return l
}

// Set starts the count at n, and reports false if a count is already running.
func (l *Latch) Set(ctx context.Context, n int64) (bool, error) {
	if n < 1 || n > maxLatchCount {
		return false, failure(l.name, ErrInvalid, "a latch's count must be 1 to %d, not %d", int64(maxLatchCount), n)
	}
	set, err := l.call(ctx, func(node *redisstore.Store, id string, done latchDone) { node.SetLatch(l.key, id, n, done) })
	return set == 1, err
}

// CountDown takes one off the count, once even if the command is sent twice, and
// returns what is left. At zero it does nothing. After [ErrUnavailable] it may
// or may not have counted.
func (l *Latch) CountDown(ctx context.Context) (left int64, err error) {
	return l.call(ctx, func(node *redisstore.Store, id string, done latchDone) { node.CountDown(l.key, id, done) })
}

// Delete takes the count away, and reports whether there was one. Calls to Wait end with
// [ErrLost]. Redisson's go on waiting, and an earlier release's take it for zero.
func (l *Latch) Delete(ctx context.Context) (bool, error) {
	deleted, err := l.call(ctx, func(node *redisstore.Store, id string, done latchDone) { node.DeleteLatch(l.key, id, done) })
	return deleted == 1, err
}

// Count returns the count, which is zero for a latch that was never set.
func (l *Latch) Count(ctx context.Context) (int64, error) {
	return l.call(ctx, func(node *redisstore.Store, id string, done latchDone) {
		node.ReadLatch(l.key, id, redisstore.NoMark, done)
	})
}

// Wait returns when the count is zero or ctx ends. It waits through an outage. If
// a count that Wait has seen is deleted, or Redis loses it, it returns [ErrLost].
func (l *Latch) Wait(ctx context.Context) error {
	if l.err != nil {
		return l.err
	}
	c := l.client
	c.busy.Add(1)
	defer c.busy.Add(-1)

	node, id, mark := c.nodes[0], c.owners.Next(store.Traits{}), redisstore.ToMark
	var count int64
	var deletion string
	var failed error
	ended := c.watch(ctx, l.name, func() (s sighting, done bool) {
		var r redisstore.LatchResult
		if r, failed = call(ctx, c, l.name, func(done latchDone) { node.ReadLatch(l.key, id, mark, done) }); failed != nil {
			return sighting{trouble: failed}, !outage(failed) && ctx.Err() == nil
		}
		if r.Marked {
			mark = redisstore.Marked
		}
		if count > 0 && r.Deletion != "" && r.Deletion != deletion {
			failed = failure(l.name, ErrLost, "lost: the latch was deleted at a count of %d or less", count)
			return s, true
		}
		s.changed, count, deletion = r.Count != count, r.Count, r.Deletion
		s.topic, s.trouble = store.Topic{Key: l.key, Channel: r.Channel}, failure(l.name, ErrBusy, "the count is %d", count)
		return s, count == 0
	})
	if mark == redisstore.Marked || ended != nil || errors.Is(failed, ErrClosed) {
		node.LeaveLatch(l.key, id)
	}
	if is(failed, ErrNotHeld) {
		return failure(l.name, ErrLost, "lost: Redis lost the latch at a count of %d or less", count)
	}
	return cmp.Or(ended, failed)
}

type latchDone = func(redisstore.LatchResult)

// call makes one call, under a new id, and returns its count.
func (l *Latch) call(ctx context.Context, send func(node *redisstore.Store, id string, done latchDone)) (int64, error) {
	if l.err != nil {
		return 0, l.err
	}
	c := l.client
	r, err := call(ctx, c, l.name, func(done latchDone) { send(c.nodes[0], c.owners.Next(store.Traits{}), done) })
	return r.Count, err
}
