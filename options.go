package redlatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/once"
)

const (
	maxMembers = 10_000
	maxChoices = 1000
	maxLimit   = 1_000_000
	maxLabel   = 256
)

// An Option applies to a lock, or to one call on it. A call's come last and win.
type Option func(*options)

type options struct {
	terms       core.Terms
	wait        time.Duration
	keepFailure time.Duration
	waitSet     bool
	waitCtx     context.Context
	noReentry   bool
	resizable   bool
	err         error
}

// Wait gives up with [ErrBusy] after d, or with [ErrUnavailable] if Redis is not
// answering. Zero makes one attempt. It bounds only the wait, where a context's
// deadline also bounds the work. The call may take up to 100 ms more, to hear the
// answer to its first attempt or to withdraw from the queue.
func Wait(d time.Duration) Option {
	return func(o *options) {
		o.wait, o.waitSet = d, true
		if d < 0 {
			o.err = fmt.Errorf("Wait(%v) is negative", d)
		}
	}
}

// WaitContext gives up waiting when ctx ends, with ctx's error. Unlike the call's own
// context, it has no bearing on the hold and its work.
func WaitContext(ctx context.Context) Option {
	return func(o *options) {
		o.waitCtx = ctx
		if ctx == nil {
			o.err = errors.New("WaitContext needs a context")
		}
	}
}

// Label tells those who inspect the lock what its holder or waiter is doing, in up to 256
// bytes. A nested hold's is not shown. Only goroutines with the same label wait as one and pass
// the lock on in memory, so on a busy lock say what the work is, and not which request it is for.
func Label(s string) Option {
	return func(o *options) {
		o.terms.Label = s
		if len(s) > maxLabel {
			o.err = fmt.Errorf("a Label may have %d bytes, not %d", maxLabel, len(s))
		}
	}
}

// Resizable lets a semaphore's users differ on its limit. A caller is admitted while the permits
// in use, with its own, fit in its limit and nobody waits before it. Nobody is evicted. Give every
// user the option first, and then change the limit.
func Resizable() Option {
	return func(o *options) { o.resizable = true }
}

// Lease takes the lock for d, and has no watchdog renew it. The hold is lost a
// little before d has passed, unless [Hold.Extend] is called. It replaces an earlier [Watchdog].
func Lease(d time.Duration) Option {
	return func(o *options) {
		o.terms.Lease, o.terms.Watchdog, o.err = d, 0, cmp.Or(o.err, checkLease("Lease", d))
	}
}

// Watchdog sets this lock's renewed lease, in place of the client's ([WithWatchdogLease]). It is renewed
// every third, and is how long a crashed holder blocks others. It replaces an earlier [Lease].
//
// A hold that is nested in a renewed one has that one's lease, whatever its own Watchdog. The waits of the
// restart guard go by the client's lease, so for a longer d see [WithRestartGuard].
func Watchdog(d time.Duration) Option {
	return func(o *options) {
		o.terms.Lease, o.terms.Watchdog, o.err = 0, d, cmp.Or(o.err, checkLease("Watchdog", d))
	}
}

// Fenced gives the hold a token that is higher than that of every earlier hold
// of the lock. It is for a mutex or a writer.
func Fenced() Option {
	return func(o *options) { o.terms.Fenced = true }
}

// Fair gives the goroutine its own place in the queue in Redis, so that fair
// waiters of all processes are served strictly in the order they came.
func Fair() Option {
	return func(o *options) { o.terms.Fair = true }
}

// NoReentry makes re-entry fail with [ErrDeadlock].
func NoReentry() Option {
	return func(o *options) { o.noReentry = true }
}

// MaxHold stops the watchdog so that the hold is lost about d after its grant,
// and a stuck holder lets go. On an outermost hold it covers the nested ones.
// [Hold.Extend] is not bound by it, and can keep the hold for longer.
func MaxHold(d time.Duration) Option {
	return func(o *options) { o.terms.MaxHold, o.err = d, cmp.Or(o.err, checkLease("MaxHold", d)) }
}

// MinHold keeps the lock taken for d from its grant, even after Unlock or a
// crash, and whether or not the work succeeded. To run a job once, see [Client.OnceEach].
func MinHold(d time.Duration) Option {
	return func(o *options) { o.terms.MinHold, o.err = d, cmp.Or(o.err, checkLease("MinHold", d)) }
}

// KeepFailure has a [Once] store the text of its work's error for d, cut to 4 KiB. Those who wait, and all who
// call meanwhile, get that text in an error that matches [ErrFailed], and do not run the work. Nothing is kept of a
// run that was cancelled, lost or revoked. With a schedule or a period, a failure never counts for a later tick.
func KeepFailure(d time.Duration) Option {
	return func(o *options) {
		o.keepFailure = d
		if d < core.MinLease || d > once.LongestMemory {
			o.err = fmt.Errorf("KeepFailure(%v) must be between 10ms and 10 years", d)
		}
	}
}

func checkLease(what string, d time.Duration) error {
	if d < core.MinLease || d > core.MaxLease {
		return fmt.Errorf("%s(%v) must be between 10ms and 30 days", what, d)
	}
	return nil
}

var noOptions options

// with returns o and some more options. It leaves o as it is.
func (o *options) with(opts ...Option) *options {
	if len(opts) == 0 {
		return o
	}
	more := *o
	for _, opt := range opts {
		if opt == nil {
			more.err = errors.New("an Option is nil")
			break
		}
		opt(&more)
	}
	return &more
}

// patience says how long a call goes on. try is for one that makes one attempt by default.
func (o *options) patience(try bool) client.Patience {
	return client.Patience{OneAttempt: o.wait == 0 && (try || o.waitSet), Wait: o.wait}
}
