package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/client"
)

// Any returns a Locker that takes exactly one of locks: one that the caller holds already, or
// else the first in the list that is free, or else the first to come free. [Hold.Name] says which.
// They may be of any kinds and Clients, but not from [All]; nor can All take an Any.
//
// A call's options apply to every member, and a member's own [Wait] is ignored.
func Any(locks ...Locker) Locker {
	a := &anyOf{}
	for _, l := range locks {
		if isNil(l) {
			return &anyOf{err: invalid("Any was given a nil Locker")}
		}
		parts, err := l.parts()
		if inner, ok := l.(*anyOf); ok {
			parts, err = inner.locks, inner.err
		} else if len(parts) > 1 {
			err = invalid("Any cannot choose a Locker from All")
		}
		if err != nil {
			return &anyOf{err: err}
		}
		a.locks = append(a.locks, parts...)
	}
	if len(a.locks) == 0 || len(a.locks) > maxChoices {
		a.err = invalid("Any takes 1 to %d locks, not %d", maxChoices, len(a.locks))
	}
	return a
}

type anyOf struct {
	locks []*lock
	err   error
}

func (a *anyOf) parts() ([]*lock, error) { return nil, invalid("All cannot take a Locker from Any") }

func (a *anyOf) Lock(ctx context.Context, opts ...Option) (*Hold, error) {
	return a.take(ctx, false, opts)
}

func (a *anyOf) TryLock(ctx context.Context, opts ...Option) (*Hold, error) {
	return a.take(ctx, true, opts)
}

func (a *anyOf) Do(ctx context.Context, fn func(context.Context) error, opts ...Option) error {
	return do(ctx, a, fn, opts)
}

func (a *anyOf) take(ctx context.Context, try bool, opts []Option) (*Hold, error) {
	if a.err != nil {
		return nil, a.err
	}
	requests, patience, err := requestsOf(a.locks, try, opts)
	if err != nil {
		return nil, err
	}
	return newHold(client.AcquireAny(ctx, requests, patience))
}
