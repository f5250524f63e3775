package redlatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/store"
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
	loss   *core.Loss // which one, if it is a loss
}

func (e *lockError) Error() string {
	return fmt.Sprintf("redlatch: lock %.100q: %v", e.name, e.detail)
}

func (e *lockError) Unwrap() []error { return []error{e.kind, e.detail} }

// Is matches the errors of all the holds that one loss has ended.
func (e *lockError) Is(target error) bool {
	other, ok := target.(*lockError)
	return ok && e.loss != nil && e.loss == other.loss
}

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

func unavailable(name string, cause error) error {
	return failure(name, ErrUnavailable, "Redis is unavailable: %w", cause)
}

// outage reports whether err is one that waiting may cure.
func outage(err error) bool { return errors.Is(err, ErrUnavailable) && !driver.Permanent(err) }

// errorOf returns the error for a failure, or nil if it is none.
func errorOf(name string, f core.Failure) error {
	switch f.Reason {
	case core.None:
		return nil
	case core.Answered:
		return refusal(name, f)
	case core.TooLate:
		return unavailable(name, errors.New("the grant arrived after its lease had run out"))
	case core.ClientClosed:
		return closed(name)
	case core.HoldEnded:
		return failure(name, ErrNotHeld, "already unlocked")
	case core.WasLost:
		return lossError(name, f.Loss)
	case core.SiblingInside:
		return failure(name, ErrBusy, "another goroutine under the same hold is inside")
	case core.WriteInsideRead:
		return failure(name, ErrDeadlock, "cannot write inside a read: unlock the read first")
	case core.OtherKind:
		return failure(name, ErrDeadlock, "the caller holds it as another kind of lock")
	case core.NotFenced:
		return failure(name, ErrInvalid, "cannot be Fenced inside a hold that is not")
	case core.NotAlone:
		return failure(name, ErrInvalid, "only an outermost hold with no nested holds can be transferred")
	}
	return unavailable(name, f.Err)
}

// refusal is the error for an answer that is not Done.
func refusal(name string, f core.Failure) error {
	if errors.Is(f.Err, store.ErrInvalid) {
		return failure(name, ErrInvalid, "%w", f.Err)
	}
	switch f.Outcome {
	case store.Busy:
		return failure(name, ErrBusy, "%s", describeBusy(f))
	case store.NotHeld:
		return failure(name, ErrNotHeld, "not held: it has expired, been released or been resumed already")
	case store.WrongKind:
		return failure(name, ErrWrongKind, "%w", f.Err)
	case store.NotReplicated:
		return failure(name, ErrNotReplicated, "not replicated: %w", f.Err)
	}
	return unavailable(name, f.Err)
}

// lossError gives a loss's own error only as text, since the loss alone is to match.
func lossError(name string, loss *core.Loss) error {
	var detail error
	switch loss.Cause {
	case core.Closed:
		detail = fmt.Errorf("lost: %w", ErrClosed)
	case core.LeaseOver:
		detail = errors.New("lost: its lease ran out")
	case core.MaxHoldOver:
		detail = fmt.Errorf("lost: MaxHold(%v) is over", loss.MaxHold)
	case core.RenewalsFailed:
		detail = errors.New("lost: its lease ran out while renewals failed: " + fmt.Sprint(loss.Err))
	case core.Unconfirmed:
		detail = errors.New("lost: its lease ran out before a renewal was confirmed: " + fmt.Sprint(loss.Err))
	default:
		text := "lost: Redis no longer has it: it was deleted, evicted or lost in a failover"
		if loss.Err != nil {
			text += " (" + loss.Err.Error() + ")"
		}
		detail = errors.New(text)
	}
	return &lockError{name: name, kind: ErrLost, detail: detail, loss: loss}
}

func describeBusy(r core.Failure) string {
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
