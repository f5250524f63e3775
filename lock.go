package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/store"
)

// A lock is the Locker of one name in one mode.
type lock struct {
	client *Client
	name   string
	target store.Lock
	opts   *options // never changed, since locks share them
	err    error    // what is wrong with it, for every call to return
}

func (c *Client) newLock(name string, mode store.Mode, opts []Option) lock {
	l := lock{client: c, name: name, target: store.Lock{Mode: mode}, opts: noOptions.with(opts...)}
	l.target.Key, l.err = c.key(name)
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

func (l *lock) parts() several { return several{locks: []*lock{l}, err: l.err} }

func (l *lock) id() hold.ID { return hold.ID{Env: &l.client.client.Env, Key: l.target.Key} }

func (l *lock) take(ctx context.Context, try bool, opts []Option) (*Hold, error) {
	r, patience, err := l.request(try, opts)
	if err != nil {
		return nil, err
	}
	result := client.Acquire(ctx, &r, patience)
	return newHold(result.Hold, result.Err)
}

// request checks a call's options, together with the lock's.
func (l *lock) request(try bool, opts []Option) (r client.Request, p client.Patience, err error) {
	o := l.opts.with(opts...)
	switch t := o.terms; {
	case l.err != nil:
		return r, p, l.err
	case o.err != nil:
		return r, p, invalidFor(l.name, "%w", o.err)
	case t.Fenced && !l.target.Mode.Exclusive():
		return r, p, invalidFor(l.name, "Fenced needs a mutex or a writer, since shared holds have no order")
	case o.resizable && l.target.Mode != store.Semaphore:
		return r, p, invalidFor(l.name, "Resizable needs a semaphore")
	case o.keepFailure != 0:
		return r, p, invalidFor(l.name, "KeepFailure needs a Once")
	case t.Fair && l.client.client.Quorum():
		return r, p, invalidFor(l.name, "a quorum cannot be Fair, since its nodes would disagree on the order")
	case t.MaxHold > 0 && t.Lease > t.MaxHold:
		return r, p, invalidFor(l.name, "Lease(%v) is longer than MaxHold(%v)", t.Lease, t.MaxHold)
	}
	r = client.Request{Client: l.client.client, Want: core.Want{Lock: l.target, Terms: o.terms}, NoReentry: o.noReentry, WaitCtx: o.waitCtx}
	r.Resizable = o.resizable
	return r, o.patience(try), nil
}

// invalidLock is a Locker whose every call fails.
func invalidLock(why string) Locker { return &lock{opts: &noOptions, err: invalid("%s", why)} }
