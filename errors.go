package redlatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
)

// These errors are for [errors.Is]. What is returned also names the lock and
// the cause. A wait that its context ended matches the context's error instead.
var (
	// ErrBusy means that someone else holds the lock.
	ErrBusy = errors.New("redlatch: lock is busy")
	// ErrUnavailable means that Redis did not answer. It wraps the cause.
	ErrUnavailable = errors.New("redlatch: Redis is unavailable")
	// ErrLost means that a hold ended without Unlock, so others may hold the lock.
	ErrLost = errors.New("redlatch: lock was lost")
	// ErrNotHeld means that a hold is already unlocked, or is not the caller's.
	ErrNotHeld = errors.New("redlatch: lock is not held")
	// ErrDeadlock means that the caller would wait for a hold of its own.
	ErrDeadlock = errors.New("redlatch: lock would wait for itself")
	// ErrNotReplicated means that too few replicas acknowledged in time.
	ErrNotReplicated = errors.New("redlatch: lock was not replicated")
	// ErrWrongKind means that the key is not a lock, or is a semaphore with
	// another limit.
	ErrWrongKind = errors.New("redlatch: key is something else")
	// ErrInvalid means that an argument or an option is refused.
	ErrInvalid = errors.New("redlatch: invalid argument")
	// ErrClosed means that the Client has been closed.
	ErrClosed = errors.New("redlatch: client is closed")
)

// A lockError is one of the errors above, about one lock.
type lockError struct {
	name   string
	kind   error
	detail error
}

func (e *lockError) Error() string {
	return fmt.Sprintf("redlatch: lock %.100q: %v", e.name, e.detail)
}

func (e *lockError) Unwrap() []error { return []error{e.kind, e.detail} }

func failure(name string, kind error, format string, args ...any) error {
	return &lockError{name: name, kind: kind, detail: fmt.Errorf(format, args...)}
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func closed(name string) error { return failure(name, ErrClosed, "the client is closed") }

// interrupted is the error of a call that ctx has ended. It tells of last, the
// latest obstacle if there was one, but matches only the context's error.
func interrupted(ctx context.Context, name string, last error) error {
	if obstacle, ok := errors.AsType[*lockError](last); ok {
		return failure(name, ctx.Err(), "gave up: %w (%v)", context.Cause(ctx), obstacle.detail)
	}
	return failure(name, ctx.Err(), "gave up: %w", context.Cause(ctx))
}

// refusal is the error for a reply that is not OK.
func refusal(name string, r protocol.Reply) error {
	if errors.Is(r.Err, protocol.ErrInvalid) {
		return failure(name, ErrInvalid, "%w", r.Err)
	}
	switch r.Outcome {
	case protocol.Busy:
		return failure(name, ErrBusy, "%s", describeBusy(r))
	case protocol.NotHeld:
		return failure(name, ErrNotHeld, "not held: it has expired, been released or been resumed already")
	case protocol.WrongKind:
		return failure(name, ErrWrongKind, "%w", r.Err)
	case protocol.Unacked:
		return failure(name, ErrNotReplicated, "not replicated: %w", r.Err)
	}
	return failure(name, ErrUnavailable, "Redis is unavailable: %w", r.Err)
}

func describeBusy(r protocol.Reply) string {
	text := "taken by another"
	if r.Holder != "" {
		text = "held by " + newHolder(r.Holder).String()
	}
	switch {
	case r.Left >= time.Second:
		text += fmt.Sprint(" for another ", r.Left.Round(time.Second))
	case r.Left > 0:
		text += fmt.Sprint(" for another ", r.Left)
	}
	if r.Err != nil {
		text += " (" + r.Err.Error() + ")"
	}
	return text
}
