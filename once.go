package redlatch

import (
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

const (
	maxResult = 1 << 20
	maxMemory = 10 * 365 * 24 * time.Hour
)

// A Once runs work to success once, among all the processes that use its name. One caller
// runs it under the mutex of that name while the others wait. If it succeeds they all return. If
// it fails or its process dies, the next one runs.
//
// So the work runs again if its holder dies or loses the lock after the work is done, or if Redis
// loses data. Where that would do harm, the work must check for itself.
type Once struct{ lock lock }

// Once names work whose success is remembered for keep: an idempotency key, or a value that is
// fetched once for all who want it. It does no I/O; a bad name, time or option fails each call.
func (c *Client) Once(name string, keep time.Duration, opts ...Option) *Once {
	return c.newOnce(name, store.Memory{Keep: keep}, opts)
}

// OncePer names work that succeeds once in each period: a job that many hosts schedule. A call
// counts for the period in which it is made. Periods go by Redis's clock from the Unix epoch, but
// begin a quarter of a period early, or 30 s if that is less, for ticks from a clock that is fast.
func (c *Client) OncePer(name string, period time.Duration, opts ...Option) *Once {
	return c.newOnce(name, store.Memory{Period: period}, opts)
}

func (c *Client) newOnce(name string, m store.Memory, opts []Option) *Once {
	o := &Once{c.newLock(name, store.Mutex, opts)}
	o.lock.opts.terms.Memory, o.lock.opts.noReentry = m, true
	switch d := m.Keep + m.Period; {
	case c.client.Quorum():
		o.lock.err = invalidFor(name, "a quorum cannot run work once, since its nodes would disagree on the result")
	case d < core.MinLease || d > maxMemory:
		o.lock.err = invalidFor(name, "a success must be remembered for 10ms to 10 years, not %v", d)
	case m.Period%time.Millisecond != 0:
		o.lock.err = invalidFor(name, "a period must be whole milliseconds, not %v", d)
	case o.lock.opts.terms.MinHold > 0:
		o.lock.err = invalidFor(name, "MinHold would keep failed work from being tried again")
	}
	return o
}

// Do runs fn unless it has succeeded already, and reports whether it ran it. While another
// caller runs it, Do waits, as Lock does. It returns fn's error as [Locker.Do] does. If fn
// returns nil and that may not have been stored, the error has [Error.Completed].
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
	taken := client.Acquire(ctx, &r, patience)
	if taken.Finished {
		return []byte(taken.Value), false, nil
	}
	h, err := newHold(taken.Hold, taken.Err)
	if err != nil {
		return nil, false, err
	}

	defer h.Unlock() //nolint:errcheck // This is for a panic. Otherwise it is unlocked by then.
	value, err = fn(h.Context())
	switch {
	case err != nil:
		err = withRevocation(h.Context(), err)
		return nil, true, withLoss(err, h.Unlock())
	case len(value) > maxResult:
		return value, true, completed(invalidFor(o.lock.name, "a result may have %d bytes, not %d", maxResult, len(value)))
	}
	result := string(value)
	if err := h.unlock(core.Unlock{Result: &result}); err != nil {
		return value, true, completed(err)
	}
	return value, true, nil
}
