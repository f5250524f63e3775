package redlatch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

const (
	maxName    = 1024
	maxMembers = 10_000
	maxLimit   = 1_000_000
)

// An Option applies to a lock, or to one call on it. A call's come last and win.
type Option func(*options)

type options struct {
	terms     core.Terms
	wait      time.Duration
	waitSet   bool
	noReentry bool
	err       error
}

// Wait gives up with [ErrBusy] after d, or with [ErrUnavailable] if Redis is not
// answering. Zero makes one attempt. It bounds only the wait, where a context's
// deadline also bounds the work. The call may take up to 100 ms more, to hear the
// answer to its first attempt or to withdraw from the queue.
func Wait(d time.Duration) Option {
	return func(o *options) {
		if o.wait, o.waitSet = d, true; d < 0 {
			o.err = fmt.Errorf("Wait(%v) is negative", d)
		}
	}
}

// Lease takes the lock for d, and has no watchdog renew it. The hold is lost a
// little before d has passed, unless [Hold.Extend] is called.
func Lease(d time.Duration) Option {
	return func(o *options) { o.terms.Lease, o.err = d, cmp.Or(o.err, checkLease("Lease", d)) }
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
// crash, so that a job started on many machines runs once.
func MinHold(d time.Duration) Option {
	return func(o *options) { o.terms.MinHold, o.err = d, cmp.Or(o.err, checkLease("MinHold", d)) }
}

func checkLease(what string, d time.Duration) error {
	if d < core.MinLease || d > core.MaxLease {
		return fmt.Errorf("%s(%v) must be between 10ms and 30 days", what, d)
	}
	return nil
}

func applied(opts []Option) options {
	var o options
	o.apply(opts)
	return o
}

func (o *options) apply(opts []Option) {
	for _, opt := range opts {
		if opt == nil {
			o.err = errors.New("an Option is nil")
			return
		}
		opt(o)
	}
}

// bounds says whether a call makes one attempt, and otherwise when it gives up. That is
// zero for never.
func (o *options) bounds(try bool, began core.Instant) (once bool, limit core.Instant) {
	if o.wait > 0 {
		return false, began.Add(o.wait)
	}
	return try || o.waitSet, 0
}
