package redlatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/errs"
	"github.com/redlatch/redlatch/internal/store"
)

// These errors are for [errors.Is]. What is returned is an [*Error], which also names the
// lock and the cause. A wait that its context ended matches the context's error instead.
var (
	// ErrBusy means that someone else holds the lock.
	ErrBusy = errors.New("redlatch: lock is busy")
	// ErrUnavailable means that Redis did not answer, or grants nothing yet after a restart. It wraps the cause.
	ErrUnavailable = errors.New("redlatch: Redis is unavailable")
	// ErrLost means that a hold ended without Unlock, so others may hold the lock.
	ErrLost = errors.New("redlatch: lock was lost")
	// ErrRevoked means that the holder has been asked to stop, by [Client.Revoke]. It still
	// has the lock.
	ErrRevoked = errors.New("redlatch: lock was revoked")
	// ErrNotHeld means that a hold is already unlocked, or is not the caller's.
	ErrNotHeld = errors.New("redlatch: lock is not held")
	// ErrDeadlock means that the caller would wait for a hold of its own, or with
	// [WithDeadlockDetection] for one whose holder waits for the caller.
	ErrDeadlock = errors.New("redlatch: lock would wait for itself")
	// ErrNotReplicated means that too few replicas acknowledged in time. Lock waits through that as
	// through any outage. A wait that its context ends meanwhile matches this and the context's error.
	ErrNotReplicated = errors.New("redlatch: lock was not replicated")
	// ErrWrongKind means that the key is not a lock, or is a semaphore with
	// another limit.
	ErrWrongKind = errors.New("redlatch: key is something else")
	// ErrInvalid means that an argument or an option is refused.
	ErrInvalid = errors.New("redlatch: invalid argument")
	// ErrClosed means that the Client has been closed, or is shutting down.
	ErrClosed = errors.New("redlatch: client is closed")
)

// An Error is what every error of the library is. Do returns its function's error as it
// is, so one from there may be an inner lock's: see Name, or use [TryDo].
type Error struct {
	// Name is the lock that failed: under All or nesting, the very one. It is empty if
	// the error is about no one lock.
	Name string
	// Holder is who has the lock, if that is known.
	Holder Holder
	// Completed means that the function given to Do returned nil, but the lock was
	// lost. For a [Once] it also means that the success may not have been stored.
	Completed bool
	Err       error
}

func (e *Error) Error() string {
	_, isCause := e.Err.(*cause) //nolint:errorlint // This is about the form of the text.
	if _, named := e.Err.(selfNaming); named || e.Name == "" && !isCause {
		return fmt.Sprint(e.Err)
	}
	return fmt.Sprintf("redlatch: lock %.100q: %v", e.Name, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// A selfNaming error has the lock's name in its text already.
type selfNaming interface{ namesLock() }

// A cause is one of the errors above, and the details.
type cause struct {
	kind   error
	detail error
	loss   *core.Loss // which one, if it is a loss
}

func (c *cause) Error() string   { return c.detail.Error() }
func (c *cause) Unwrap() []error { return []error{c.kind, c.detail} }

// Is matches the errors of all the holds that one loss has ended.
func (c *cause) Is(target error) bool {
	other, ok := errs.As[*cause](target)
	return ok && c.loss != nil && c.loss == other.loss
}

// is reports whether err is of a kind. Unlike errors.Is, it does not look at the cause with
// which a context has ended, which may be another lock's error.
func is(err, kind error) bool {
	if c, ok := errs.As[*cause](err); ok {
		err = c.kind
	}
	return errors.Is(err, kind)
}

func newError(name string, kind error, format string, args ...any) *Error {
	return &Error{Name: name, Err: &cause{kind: kind, detail: fmt.Errorf(format, args...)}}
}

func failure(name string, kind error, format string, args ...any) error {
	return newError(name, kind, format, args...)
}

func invalid(format string, args ...any) error {
	return &Error{Err: fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))}
}

func revoked(name, reason string) error { return failure(name, ErrRevoked, "revoked: %q", reason) }

func closed(name string) error { return failure(name, ErrClosed, "the client is closed") }

// completed returns a copy of err, which is an *Error, that says that the work was done.
func completed(err error) error {
	e, _ := errs.As[*Error](err)
	copied := *e
	copied.Completed = true
	return &copied
}

// interrupted is the error of a call that ctx has ended. It tells of last, the
// latest obstacle if there was one, but of all obstacles it matches only ErrNotReplicated.
func interrupted(ctx context.Context, name string, last error) error {
	obstacle, ok := errs.As[*Error](last)
	if !ok {
		return failure(name, ctx.Err(), "gave up: %w", context.Cause(ctx))
	}
	reason := obstacle.Err
	if !is(last, ErrNotReplicated) {
		reason = errors.New(reason.Error())
	}
	e := newError(name, ctx.Err(), "gave up: %w (%w)", context.Cause(ctx), reason)
	e.Holder = obstacle.Holder
	return e
}

func unavailable(name string, cause error) error {
	return failure(name, ErrUnavailable, "Redis is unavailable: %w", cause)
}

// outage reports whether err is one that waiting may cure.
func outage(err error) bool {
	return (is(err, ErrUnavailable) || is(err, ErrNotReplicated)) && !driver.Permanent(err)
}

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
		return failure(name, ErrInvalid, "only an outermost hold with no nested holds, and no upgrade, can be transferred")
	}
	return unavailable(name, f.Err)
}

// refusal is the error for an answer that is not Done.
func refusal(name string, f core.Failure) error {
	if errors.Is(f.Err, store.ErrInvalid) {
		return failure(name, ErrInvalid, "%w", f.Err)
	}
	if f.Outcome == store.Refused && errors.Is(f.Err, store.ErrNotReplicated) {
		return failure(name, ErrNotReplicated, "%w", f.Err)
	}
	switch f.Outcome {
	case store.Busy:
		e := newError(name, ErrBusy, "%s", describeBusy(f))
		if f.Holder != "" {
			e.Holder = newHolder(f.Holder)
			e.Holder.LeaseLeft = f.Left
		}
		return e
	case store.Finished:
		return failure(name, ErrBusy, "it has been done already")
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
	case core.NotReclaimed:
		text := "lost: Redis has restarted without it, and it could not be reclaimed"
		if loss.Err != nil {
			text += ": " + loss.Err.Error()
		} else {
			text += " before another owner had it, or could have"
		}
		detail = errors.New(text)
	default:
		text := "lost: Redis no longer has it: it was deleted, evicted, or lost in a restart or a failover"
		if loss.Err != nil {
			text += " (" + loss.Err.Error() + ")"
		}
		detail = errors.New(text)
	}
	return &Error{Name: name, Err: &cause{kind: ErrLost, detail: detail, loss: loss}}
}

func describeBusy(r core.Failure) string {
	text := "taken by another"
	if r.Holder != "" {
		text = "held by " + newHolder(r.Holder).labelled()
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
