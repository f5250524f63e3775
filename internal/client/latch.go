package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
	"github.com/redlatch/redlatch/internal/watch"
)

// A Latch is a count in Redis. Each call returns the number that its script replies with.
type Latch struct {
	Client *Client
	Key    string
}

type latchDone = func(redisstore.LatchResult)

// call makes one call, under a new id.
func (l Latch) call(ctx context.Context, send func(key, id string, done latchDone)) (int64, error) {
	c := l.Client
	r, err := query(ctx, c, c.Name(l.Key), func(done latchDone) { send(l.Key, c.owners.Next(store.Traits{}), done) })
	return r.Count, err
}

// Set returns 1 if it has started the count at n.
func (l Latch) Set(ctx context.Context, n int64) (int64, error) {
	return l.call(ctx, func(key, id string, done latchDone) { l.Client.nodes[0].SetLatch(key, id, n, done) })
}

// CountDown returns what is left.
func (l Latch) CountDown(ctx context.Context) (int64, error) {
	return l.call(ctx, l.Client.nodes[0].CountDown)
}

// Delete returns 1 if there was a count.
func (l Latch) Delete(ctx context.Context) (int64, error) {
	return l.call(ctx, l.Client.nodes[0].DeleteLatch)
}

// Count returns the count.
func (l Latch) Count(ctx context.Context) (int64, error) {
	return l.call(ctx, func(key, id string, done latchDone) { l.Client.nodes[0].ReadLatch(key, id, redisstore.NoMark, done) })
}

// Wait returns when the count is zero.
func (l Latch) Wait(ctx context.Context) error {
	c := l.Client
	c.calls.Add(1)
	defer c.calls.Add(-1)

	name, node, id, mark := c.Name(l.Key), c.nodes[0], c.owners.Next(store.Traits{}), redisstore.ToMark
	var last redisstore.LatchResult
	var failed error
	ended := c.watch(ctx, name, func() watch.Observation {
		var r redisstore.LatchResult
		r, failed = query(ctx, c, name, func(done latchDone) { node.ReadLatch(l.Key, id, mark, done) })
		if failed != nil {
			return watch.Observation{Trouble: failed, Done: !fault.Outage(failed) && ctx.Err() == nil}
		}
		if r.Marked {
			mark = redisstore.Marked
		}
		if last.Count > 0 && r.Deletion != "" && r.Deletion != last.Deletion {
			failed = fault.New(name, fault.ErrLost, "lost: the latch was deleted at a count of %d or less", last.Count)
			return watch.Observation{Done: true}
		}
		changed := r.Count != last.Count
		last = r
		trouble := fault.New(name, fault.ErrBusy, "the count is %d", r.Count)
		return watch.Observation{Done: r.Count == 0, Changed: changed, Topic: store.Topic{Key: l.Key, Channel: r.Channel}, Trouble: trouble}
	})
	if mark == redisstore.Marked || ended != nil || errors.Is(failed, fault.ErrClosed) {
		node.LeaveLatch(l.Key, id)
	}
	if fault.Is(failed, fault.ErrNotHeld) {
		return fault.New(name, fault.ErrLost, "lost: Redis lost the latch at a count of %d or less", last.Count)
	}
	return cmp.Or(ended, failed)
}
