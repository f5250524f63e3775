package redlatch

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch/internal/watchdog"
)

const (
	maxName    = 1024
	minLease   = 10 * time.Millisecond
	maxLease   = 30 * 24 * time.Hour
	maxMembers = 10_000
	maxLimit   = 1_000_000
)

// An Option applies to a lock, or to one call on it. A call's come last and win.
type Option func(*options)

type options struct {
	terms
	wait      time.Duration
	waitSet   bool
	noReentry bool
	err       error
}

// terms are the options that Redis must know of. Goroutines with equal terms
// can wait behind one ask.
type terms struct {
	lease, maxHold, minHold time.Duration
	fenced, fair            bool
}

// Wait gives up with [ErrBusy] after d, or with [ErrUnavailable] if Redis is not
// answering. Zero makes one attempt. It bounds only the wait, where a context's
// deadline also bounds the work.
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
	return func(o *options) { o.lease, o.err = d, cmp.Or(o.err, checkLease("Lease", d)) }
}

// Fenced gives the hold a token that is higher than that of every earlier hold
// of the lock. It is for a mutex or a writer.
func Fenced() Option {
	return func(o *options) { o.fenced = true }
}

// Fair gives the goroutine its own place in the queue in Redis, so that fair
// waiters of all processes are served strictly in the order they came.
func Fair() Option {
	return func(o *options) { o.fair = true }
}

// NoReentry makes re-entry fail with [ErrDeadlock].
func NoReentry() Option {
	return func(o *options) { o.noReentry = true }
}

// MaxHold stops the watchdog so that the hold is lost about d after its grant,
// and a stuck holder lets go. On an outermost hold it covers the nested ones.
func MaxHold(d time.Duration) Option {
	return func(o *options) { o.maxHold, o.err = d, cmp.Or(o.err, checkLease("MaxHold", d)) }
}

// MinHold keeps the lock taken for d from its grant, even after Unlock or a
// crash, so that a job started on many machines runs once.
func MinHold(d time.Duration) Option {
	return func(o *options) { o.minHold, o.err = d, cmp.Or(o.err, checkLease("MinHold", d)) }
}

func checkLease(what string, d time.Duration) error {
	if d < minLease || d > maxLease {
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

// span is the lease that a hold on these terms starts with.
func (t terms) span(watchdogLease time.Duration) time.Duration {
	switch {
	case t.lease > 0:
		return t.lease
	case t.maxHold > 0:
		return min(watchdogLease, watchdog.Covering(t.maxHold))
	}
	return watchdogLease
}

// renewUntil is when the watchdog may stop for a hold granted at the given time.
func (t terms) renewUntil(granted time.Time) time.Time {
	if t.lease > 0 {
		return time.Time{}
	}
	return granted.Add(cmp.Or(t.maxHold, 100*365*24*time.Hour))
}

// confirmed reports whether a grant from the queue lacks something that only
// another ask can give.
func (t terms) confirmed() bool { return t.lease > 0 || t.minHold > 0 || t.fenced }
