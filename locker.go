package redlatch

import (
	"context"
	"errors"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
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
	target protocol.Lock
	opts   options
	err    error // what is wrong with it, for every call to return
}

func (c *Client) newLock(name string, mode protocol.Mode, opts []Option) lock {
	l := lock{client: c, name: name, target: protocol.Lock{Mode: mode}}
	l.target.Key, l.err = c.key(name)
	if len(opts) > 0 {
		l.opts = applied(opts) // not in place, which would move l to the heap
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

// A request is one call to acquire a lock.
type request struct {
	*lock
	options
	began  time.Time
	once   bool      // one attempt
	limit  time.Time // when a Wait runs out; zero if there is none
	waited bool      // the observer has been told that it waits

	refused *protocol.Reply // why its last bid ended, if that was a refusal
}

func (l *lock) request(try bool, opts []Option) (*request, error) {
	if l.err != nil {
		return nil, l.err
	}
	r := &request{lock: l, options: l.opts, began: time.Now()}
	r.apply(opts)
	r.once, r.limit = r.bounds(try, r.began)
	switch {
	case r.options.err != nil:
		return nil, failure(l.name, ErrInvalid, "%w", r.options.err)
	case r.fenced && !l.target.Mode.Exclusive():
		return nil, failure(l.name, ErrInvalid, "Fenced needs a mutex or a writer, since shared holds have no order")
	case r.fair && l.client.quorum:
		return nil, failure(l.name, ErrInvalid, "a quorum cannot be Fair, since its nodes would disagree on the order")
	case r.maxHold > 0 && r.lease > r.maxHold:
		return nil, failure(l.name, ErrInvalid, "Lease(%v) is longer than MaxHold(%v)", r.lease, r.maxHold)
	}
	return r, nil
}

// bounds says whether a call makes one attempt, and otherwise when it gives up.
func (o *options) bounds(try bool, began time.Time) (once bool, limit time.Time) {
	if o.wait > 0 {
		return false, began.Add(o.wait)
	}
	return try || o.waitSet, time.Time{}
}

// acquire returns a hold that is not yet announced. Unlocking such a hold
// reports nothing and ignores MinHold.
func (r *request) acquire(ctx context.Context) (*Hold, error) {
	r.client.asking.Add(1)
	defer r.client.asking.Add(-1)
	if h, err := r.reenter(ctx); h != nil || err != nil {
		return h, err
	}
	for {
		if err := r.client.usable(ctx, r.name); err != nil {
			return nil, err
		}
		t, err := r.contend(ctx)
		if err != nil {
			return nil, err
		}
		if t == nil {
			continue
		}
		if h := t.open(ctx, r); h != nil {
			return h, nil
		}
		if r.once && !r.client.isClosed() {
			return nil, refusal(r.name, tooLate)
		}
	}
}

// conclude makes the outcome of a request known.
func (r *request) conclude(ctx context.Context, h *Hold, err error) (*Hold, error) {
	if err != nil {
		r.report(ctx, Event{Type: EventFail, Err: err}, r.began)
		return nil, err
	}
	h.announce(r)
	return h, nil
}
