package redlatch

import (
	"context"
	"errors"
	"fmt"

	"github.com/redlatch/redlatch/internal/errs"
	"github.com/redlatch/redlatch/internal/fault"
)

// These errors are for [errors.Is]. What is returned is an [*Error], which also names the
// lock and the cause. A wait that its context ended matches the context's error instead.
var (
	// ErrBusy means that someone else holds the lock.
	ErrBusy = fault.ErrBusy
	// ErrUnavailable means that Redis did not answer, or grants nothing yet after a restart. It wraps the cause.
	ErrUnavailable = fault.ErrUnavailable
	// ErrLost means that a hold ended without Unlock, so others may hold the lock.
	ErrLost = fault.ErrLost
	// ErrRevoked means that the holder has been asked to stop, by [Client.Revoke]. It still
	// has the lock.
	ErrRevoked = fault.ErrRevoked
	// ErrNotHeld means that a hold is already unlocked, or is not the caller's.
	ErrNotHeld = fault.ErrNotHeld
	// ErrDeadlock means that the caller would wait for a hold of its own, or with
	// [WithDeadlockDetection] for one whose holder waits for the caller.
	ErrDeadlock = fault.ErrDeadlock
	// ErrNotReplicated means that too few replicas acknowledged in time. Lock waits through that as
	// through any outage. A wait that its context ends meanwhile matches this and the context's error.
	ErrNotReplicated = fault.ErrNotReplicated
	// ErrWrongKind means that the key is not a lock, or is a semaphore with
	// another limit.
	ErrWrongKind = fault.ErrWrongKind
	// ErrFailed means that the work of a [Once] has failed for another caller, who has [KeepFailure].
	// The error has that failure's text.
	ErrFailed = fault.ErrFailed
	// ErrInvalid means that an argument or an option is refused.
	ErrInvalid = fault.ErrInvalid
	// ErrClosed means that the Client has been closed, or is shutting down.
	ErrClosed = fault.ErrClosed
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
	if _, lacksName := e.Err.(*fault.Fault); lacksName || e.Name != "" && !isJoined(e.Err) { //nolint:errorlint // This is about the form of the text.
		return fmt.Sprintf("redlatch: lock %.100q: %v", e.Name, e.Err)
	}
	return fmt.Sprint(e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// export returns an error of the packages below as an *Error.
func export(err error) error {
	if err == nil {
		return nil
	}
	f, ok := err.(*fault.Fault) //nolint:errorlint // One that is wrapped is another call's.
	if !ok {
		return &Error{Err: err}
	}
	e := &Error{Name: f.Name, Err: f}
	if f.Holder != "" {
		e.Holder = newHolder(f.Holder)
		e.Holder.LeaseLeft = f.LeaseLeft
	}
	return e
}

// invalid is for bad input that is about no one lock.
func invalid(format string, args ...any) error { return export(fault.Invalid(format, args...)) }

// invalidFor is for bad input about the lock with the given name.
func invalidFor(name, format string, args ...any) error {
	return export(fault.New(name, ErrInvalid, format, args...))
}

// completed returns a copy of err, which is an *Error, that says that the work was done.
func completed(err error) error {
	e, _ := errs.As[*Error](err)
	copied := *e
	copied.Completed = true
	return &copied
}

// joined is the error of work, and that of the lock which has stopped it. Its text names that lock already.
type joined struct{ error }

func (j joined) Unwrap() error { return j.error }

func isJoined(err error) bool {
	_, ok := err.(joined) //nolint:errorlint // This is about the form of the text.
	return ok
}

func join(work, lock error) error {
	e, _ := errs.As[*Error](lock)
	return &Error{Name: e.Name, Err: joined{errors.Join(work, lock)}}
}

// withLoss is the error of work that returned err, after which Unlock returned unlocked.
func withLoss(err, unlocked error) error {
	if !errors.Is(unlocked, ErrLost) {
		return err
	} else if err == nil {
		return completed(unlocked)
	}
	// A nested Do may have reported this loss already, but that its work was completed says
	// nothing of this one's.
	if inner, ok := errs.As[*Error](err); ok && !inner.Completed && errors.Is(err, unlocked) {
		return err
	}
	return join(err, unlocked)
}

// withRevocation adds why ctx has ended to the error of work that says only that it has.
func withRevocation(ctx context.Context, err error) error {
	if !errors.Is(err, context.Canceled) || errors.Is(err, ErrRevoked) {
		return err
	}
	if cause, ours := errs.As[*Error](context.Cause(ctx)); ours && fault.Is(cause, ErrRevoked) {
		return join(err, cause)
	}
	return err
}
