package redlatch

import (
	"context"
	"reflect"

	"github.com/redlatch/redlatch/internal/fault"
)

// A Locker is anything that can be held: a [Mutex], either side of an [RWMutex],
// permits of a [Semaphore], or [All] or [Any] of several. It only names the lock, so it is
// safe to share. A failed call leaves nothing behind.
type Locker interface {
	// Lock waits for the lock until ctx ends or a [Wait] runs out, also through
	// an outage of Redis.
	Lock(ctx context.Context, opts ...Option) (*Hold, error)
	// TryLock makes one attempt, unless [Wait] is given.
	TryLock(ctx context.Context, opts ...Option) (*Hold, error)
	// Do runs fn with the hold's context, and unlocks when fn returns or panics.
	// It returns fn's error, joined with [ErrLost] if the lock was lost; [Error.Completed]
	// then says whether fn had returned nil. A release that fails is not an error here, since
	// the work was done under the lock. If fn returns its context's error after a revocation, that
	// is joined with [ErrRevoked] and the reason.
	Do(ctx context.Context, fn func(context.Context) error, opts ...Option) error

	parts() several
}

func isNil(x any) bool {
	v := reflect.ValueOf(x)
	return x == nil || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}

// TryDo is Do with one attempt, unless [Wait] is given. If l is busy it returns false and
// no error. Whatever fn returns is an error, so another lock's [ErrBusy] is never taken for l's.
func TryDo(ctx context.Context, l Locker, fn func(context.Context) error, opts ...Option) (ran bool, err error) {
	if isNil(l) || fn == nil {
		return false, invalid("TryDo needs a Locker and a function")
	}
	h, err := l.TryLock(ctx, opts...)
	if fault.Is(err, ErrBusy) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return true, h.run(fn)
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
	defer func() { err = withLoss(err, h.Unlock()) }()
	return withRevocation(h.Context(), fn(h.Context()))
}
