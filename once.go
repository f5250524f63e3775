package redlatch

import (
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/once"
	"github.com/redlatch/redlatch/internal/store"
)

const maxResult = 1 << 20

// A Once runs work to success once, among all the processes that use its name. One caller
// runs it under the mutex of that name while the others wait. If it succeeds they all return. If
// it fails or its process dies, the next one runs.
//
// So the work runs again if its holder dies or loses the lock after the work is done, or if Redis
// loses data. Where that would do harm, the work must check for itself.
//
// Each caller judges a stored success by its own time, period or schedule, so a change to
// one of those takes effect at once.
type Once struct {
	lock   lock
	policy once.Policy
}

// A Schedule gives the first tick after t. The schedules of github.com/robfig/cron are such.
// After its last tick, if it has one, it gives the zero time. It is asked about past
// times too, in [time.Local], and from many goroutines.
type Schedule interface{ Next(t time.Time) time.Time }

// Once names work whose success is remembered for keep: an idempotency key, or a value that is
// fetched once for all who want it. It does no I/O; a bad name, time or option fails each call.
func (c *Client) Once(name string, keep time.Duration, opts ...Option) *Once {
	return c.newOnce(name, once.Policy{Keep: keep}, checkMemory(name, keep), opts)
}

// OnceEach names work that succeeds once for each tick of a schedule: a job that many hosts
// run by the calendar. A call counts for the period in which it is made, by Redis's clock. For hosts whose
// clocks are fast, each period begins before its tick: by 30 s, or by a quarter of the gap between that tick
// and the one before if that is less. OnceEach does not schedule anything: let each host call [Once.Do] on each tick.
func (c *Client) OnceEach(name string, s Schedule, opts ...Option) *Once {
	var err error
	if isNil(s) {
		err = invalidFor(name, "OnceEach needs a Schedule")
	} else if !once.HasTicks(s, time.Now()) {
		err = export(client.NoTick(name))
	}
	return c.newOnce(name, once.Policy{Schedule: s}, err, opts)
}

// OncePer is OnceEach with ticks that are a period apart, from the Unix epoch on. So its days
// are those of UTC, and a job at a local time needs OnceEach.
func (c *Client) OncePer(name string, period time.Duration, opts ...Option) *Once {
	err := checkMemory(name, period)
	if err == nil && period%time.Millisecond != 0 {
		err = invalidFor(name, "a period must be whole milliseconds, not %v", period)
	}
	return c.newOnce(name, once.Policy{Schedule: once.Every(period)}, err, opts)
}

func checkMemory(name string, d time.Duration) error {
	if d < core.MinLease || d > once.LongestMemory {
		return invalidFor(name, "a success must be remembered for 10ms to 10 years, not %v", d)
	}
	return nil
}

// newOnce returns a Once whose calls fail with badPolicy, unless that is nil.
func (c *Client) newOnce(name string, policy once.Policy, badPolicy error, opts []Option) *Once {
	o := &Once{lock: c.newLock(name, store.Mutex, opts), policy: policy}
	// The option is taken out of the lock's, since a lock refuses it.
	o.policy.KeepFailure = o.lock.opts.keepFailure
	o.lock.opts = o.lock.opts.with(func(o *options) { o.keepFailure = 0 })
	switch {
	case c.client.Quorum():
		o.lock.err = invalidFor(name, "a quorum cannot run work once, since its nodes would disagree on the result")
	case badPolicy != nil:
		o.lock.err = badPolicy
	case o.lock.opts.terms.MinHold > 0:
		o.lock.err = invalidFor(name, "MinHold would keep failed work from being tried again")
	}
	return o
}

// Do runs fn unless it has succeeded already, and reports whether it ran it. While another
// caller runs it, Do waits, as Lock does. It returns fn's error as [Locker.Do] does. If fn
// returns nil and that may not have been stored, the error has [Error.Completed]. If another
// caller's failure has been kept, the error matches [ErrFailed].
func (o *Once) Do(ctx context.Context, fn func(context.Context) error) (ran bool, err error) {
	if fn == nil {
		return false, invalid("Do needs a function")
	}
	_, ran, err = o.run(ctx, func(ctx context.Context) ([]byte, error) { return nil, fn(ctx) })
	return ran, err
}

// Value is Do for work with a result, of up to 1 MiB, which every caller gets. With an error
// that has [Error.Completed], it returns fn's result too.
func (o *Once) Value(ctx context.Context, fn func(context.Context) ([]byte, error)) ([]byte, error) {
	if fn == nil {
		return nil, invalid("Value needs a function")
	}
	value, _, err := o.run(ctx, fn)
	return value, err
}

func (o *Once) run(ctx context.Context, fn func(context.Context) ([]byte, error)) (value []byte, ran bool, err error) {
	r, patience, err := o.lock.request(false, nil)
	if err != nil {
		return nil, false, err
	}
	turn := client.AcquireOnce(ctx, &r, patience, o.policy)
	if turn.Found && turn.Err == nil {
		return []byte(turn.Value), false, nil
	}
	h, err := newHold(turn.Hold, turn.Err)
	if err != nil {
		return nil, false, err
	}

	defer h.Unlock() //nolint:errcheck // This is for a panic. Otherwise it is unlocked by then.
	value, err = fn(h.Context())
	switch {
	case err != nil:
		err = withRevocation(h.Context(), err)
		return nil, true, withLoss(err, export(turn.Fail(err)))
	case len(value) > maxResult:
		err = invalidFor(o.lock.name, "a result may have %d bytes, not %d", maxResult, len(value))
		_ = turn.Fail(err) // Whatever that says, the work is done and its result is not stored.
		return value, true, completed(err)
	}
	if err := turn.Succeed(string(value)); err != nil {
		return value, true, completed(export(err))
	}
	return value, true, nil
}

// Peek says whether the work is done or running, and gives its result. It takes no lock, and never waits for a run.
func (o *Once) Peek(ctx context.Context) (OnceStatus, error) {
	r, _, err := o.lock.request(false, nil)
	if err != nil {
		return OnceStatus{}, err
	}
	s, err := r.Client.Peek(ctx, r.Key)
	if err != nil {
		return OnceStatus{}, export(err)
	}
	return peeked(s, o.policy), nil
}

// Forget removes a success or a kept failure, so that the next call runs the work. It reports whether there
// was one that still counted. A run that is under way then stores nothing, since what it has read may be
// stale; its own caller still gets its result. After an error, call Forget again.
func (o *Once) Forget(ctx context.Context) (bool, error) {
	return o.forget(ctx, client.Forgetting{Policy: o.policy})
}

func (o *Once) forget(ctx context.Context, f client.Forgetting) (bool, error) {
	r, _, err := o.lock.request(false, nil)
	if err != nil {
		return false, err
	}
	f.Key = r.Key
	forgotten, err := r.Client.Forget(ctx, f)
	return forgotten, export(err)
}
