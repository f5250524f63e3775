// Package fault has the errors of the library, as the packages below the API know them. The API
// wraps each in a redlatch.Error, and documents the kinds.
package fault

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/errs"
)

// The kinds of Fault.
var (
	ErrBusy          = errors.New("redlatch: lock is busy")
	ErrUnavailable   = errors.New("redlatch: Redis is unavailable")
	ErrLost          = errors.New("redlatch: lock was lost")
	ErrRevoked       = errors.New("redlatch: lock was revoked")
	ErrNotHeld       = errors.New("redlatch: lock is not held")
	ErrDeadlock      = errors.New("redlatch: lock would wait for itself")
	ErrNotReplicated = errors.New("redlatch: lock was not replicated")
	ErrWrongKind     = errors.New("redlatch: key is something else")
	ErrFailed        = errors.New("redlatch: work has failed")
	ErrInvalid       = errors.New("redlatch: invalid argument")
	ErrClosed        = errors.New("redlatch: client is closed")
)

// A Fault is an error about one lock. Its text leaves out the lock's name.
type Fault struct {
	Name string
	// Holder is the owner that has the lock, if that is known, and LeaseLeft for how long.
	Holder    string
	LeaseLeft time.Duration

	kind, detail error
	loss         *core.Loss // which one, if it is a loss
}

func (f *Fault) Error() string   { return f.detail.Error() }
func (f *Fault) Unwrap() []error { return []error{f.kind, f.detail} }

// Is matches the errors of all the holds that one loss has ended.
func (f *Fault) Is(target error) bool {
	other, ok := errs.As[*Fault](target)
	return ok && f.loss != nil && f.loss == other.loss
}

// New returns a Fault of the given kind.
func New(name string, kind error, format string, args ...any) *Fault {
	return &Fault{Name: name, kind: kind, detail: fmt.Errorf(format, args...)}
}

// Is reports whether err is of a kind. Unlike errors.Is, it does not look at the cause with
// which a context has ended, which may be another lock's error.
func Is(err, kind error) bool {
	if f, ok := errs.As[*Fault](err); ok {
		err = f.kind
	}
	return errors.Is(err, kind)
}

// Outage reports whether err is one that waiting may cure, though the lock is not known to be busy.
func Outage(err error) bool {
	return (Is(err, ErrUnavailable) || Is(err, ErrNotReplicated)) && !driver.Permanent(err)
}

// Invalid is for bad input that is about no one lock.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Revoked is the cause with which a revoked hold's context ends.
func Revoked(name, reason string) error { return New(name, ErrRevoked, "revoked: %q", reason) }

// Closed is for a call that Close or Shutdown has ended.
func Closed(name string) error { return New(name, ErrClosed, "the client is closed") }

// Unavailable is for a call that Redis has not served.
func Unavailable(name string, cause error) error {
	return New(name, ErrUnavailable, "Redis is unavailable: %w", cause)
}

// TooLate is for a grant that was lost before its caller could have it.
func TooLate(name string) error {
	return Unavailable(name, errors.New("the grant arrived after its lease had run out"))
}

// Interrupted is for a call that ctx has ended. It tells of last, the latest obstacle if there
// was one, but of all obstacles it matches only ErrNotReplicated.
func Interrupted(ctx context.Context, name string, last error) error {
	obstacle, ok := errs.As[*Fault](last)
	if !ok {
		return New(name, ctx.Err(), "gave up: %w", context.Cause(ctx))
	}
	if !Is(last, ErrNotReplicated) {
		last = errors.New(last.Error())
	}
	f := New(name, ctx.Err(), "gave up: %w (%w)", context.Cause(ctx), last)
	f.Holder, f.LeaseLeft = obstacle.Holder, obstacle.LeaseLeft
	return f
}
