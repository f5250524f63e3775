package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/store"
)

// A lock is the Locker of one name in one mode.
type lock struct {
	client *Client
	name   string
	target store.Lock
	opts   options
	err    error // what is wrong with it, for every call to return
}

func (c *Client) newLock(name string, mode store.Mode, opts []Option) lock {
	l := lock{client: c, name: name, target: store.Lock{Mode: mode}}
	l.target.Key, l.err = c.key(name)
	if len(opts) > 0 {
		l.opts = applied(opts) // Doing this in place would move l to the heap.
	}
	return l
}

// Lock implements [Locker].
func (l *lock) Lock(ctx context.Context, opts ...Option) (*Hold, error) {
	return l.take(ctx, false, opts)
}

// TryLock implements [Locker].
func (l *lock) TryLock(ctx context.Context, opts ...Option) (*Hold, error) {
	return l.take(ctx, true, opts)
}

// Do implements [Locker].
func (l *lock) Do(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return do(ctx, l, fn, opts)
}

func (l *lock) parts() ([]*lock, error) { return []*lock{l}, nil }

func (l *lock) take(ctx context.Context, try bool, opts []Option) (*Hold, error) {
	r, err := l.request(try, opts)
	if err != nil {
		return nil, err
	}
	h, err := r.traced(ctx, r.acquire)
	return r.conclude(ctx, h, err)
}

// invalidLock is a Locker whose every call fails.
func invalidLock(why string) Locker { return &lock{err: invalid("%s", why)} }
