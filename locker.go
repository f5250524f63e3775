package redlatch

import (
	"context"
	"errors"

	"github.com/redlatch/redlatch/internal/store"
)

// A Locker is anything that can be held: a [Mutex], either side of an [RWMutex],
// permits of a [Semaphore], or [All] of several. It only names the lock, so it is
// safe to share. A failed call leaves nothing behind.
type Locker interface {
	// Lock waits for the lock until ctx ends or a [Wait] runs out, also through
	// an outage of Redis.
	Lock(ctx context.Context, opts ...Option) (*Hold, error)
	// TryLock makes one attempt, unless [Wait] is given.
	TryLock(ctx context.Context, opts ...Option) (*Hold, error)
	// Do runs fn with the hold's context, and unlocks when fn returns or panics.
	// It returns fn's error, joined with [ErrLost] if the lock was lost. A release
	// that fails is not an error here, since the work was done under the lock.
	Do(ctx context.Context, fn func(context.Context) error, opts ...Option) error

	parts() ([]*lock, error)
}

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
	h, err := r.acquire(ctx)
	return r.conclude(ctx, h, err)
}

func do(ctx context.Context, l Locker, fn func(context.Context) error, opts []Option) error {
	if fn == nil {
		return invalid("Do needs a function")
	}
	h, err := l.Lock(ctx, opts...)
	if err != nil {
		return err
	}
	return h.run(fn)
}

func (h *Hold) run(fn func(context.Context) error) (err error) {
	defer func() {
		if lost := h.Unlock(); errors.Is(lost, ErrLost) && !errors.Is(err, lost) {
			err = errors.Join(err, lost)
		}
	}()
	return fn(h.Context())
}

// invalidLock is a Locker whose every call fails.
func invalidLock(why string) Locker { return &lock{err: invalid("%s", why)} }
