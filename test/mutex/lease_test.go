package mutex_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestWatchdogRenewsEveryThirdUntilUnlock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	began := time.Now()
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	staysHeld(t, h, 2*shortLease)
	between(t, "the TTL", w.ttl(name), 0, shortLease)
	locktest.Must(t, h.Unlock())
	thirds := int(time.Since(began) / (shortLease / 3))
	if n := w.proxy.Count(renewals); n < 4 || n > 2*thirds {
		t.Fatalf("%d renewals in %d thirds of a lease", n, thirds)
	}
	testbed.Eventually(t, locktest.Promptly, "the subscription for revocations to end", func() bool { return w.proxy.Subscribers() == 0 })
	w.staysQuiet(shortLease / 2)
}

func TestFixedLeaseIsNotRenewed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(300*time.Millisecond))
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name), redlatch.Lease(time.Second))
	next := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	locktest.Is(t, h.Context().Err(), context.Canceled)
	isLost(t, h)
	equal(t, "the number of renewals", w.proxy.Count(renewals), 0)
	locktest.Is(t, h.Extend(t.Context(), time.Minute), redlatch.ErrLost)
	locktest.Is(t, h.Unlock(), redlatch.ErrLost)
	w.stores(next, 1)
}

func TestExtendLengthensTheLease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name), redlatch.Lease(shortLease))
	locktest.Must(t, h.Extend(t.Context(), time.Hour))
	between(t, "the TTL", w.ttl(name), 59*time.Minute, time.Hour)
	between(t, "the validity", time.Until(h.ValidUntil()), 58*time.Minute, time.Hour)
	staysHeld(t, h, shortLease)
}

func TestFailedExtendKeepsTheOldLease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name), redlatch.Lease(time.Minute))
	deadline := h.ValidUntil()
	w.proxy.Reject(renewals, "LOADING Redis is loading the dataset in memory")
	locktest.Is(t, h.Extend(t.Context(), time.Hour), redlatch.ErrUnavailable)
	locktest.Must(t, h.Err())
	equal(t, "ValidUntil", h.ValidUntil(), deadline)
}

func TestLeaseOnlyGrows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(300*time.Millisecond))
	m := w.a.Mutex(name)
	h := locktest.Lock(t, t.Context(), m, redlatch.Lease(time.Hour))
	deadline := h.ValidUntil()
	unchanged := func(after string) {
		t.Helper()
		between(t, "the TTL after "+after, w.ttl(name), 59*time.Minute, time.Hour)
		equal(t, "ValidUntil after "+after, h.ValidUntil(), deadline)
	}

	locktest.Must(t, h.Extend(t.Context(), time.Second))
	unchanged("a short Extend")
	inner := locktest.Lock(t, h.Context(), m, redlatch.Lease(time.Second))
	unchanged("a short re-entry")
	locktest.Must(t, inner.Unlock())
	unchanged("an inner Unlock")

	locktest.Lock(t, h.Context(), m)
	before := w.proxy.Count(renewals)
	testbed.Eventually(t, locktest.Promptly, "two renewals", func() bool { return w.proxy.Count(renewals) >= before+2 })
	unchanged("the watchdog's renewal")
}

func TestWatchdogRunsForANestedHoldInAFixedLease(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	outer := locktest.Lock(t, t.Context(), w.a.Mutex(name), redlatch.Lease(shortLease))
	inner := locktest.Lock(t, outer.Context(), w.a.Mutex(name))
	staysHeld(t, inner, shortLease*3/2)
	locktest.Must(t, inner.Unlock())
	isLost(t, outer)
}

func TestDeadlineCountsFromWhenTheRequestWasSent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// Redis has started the lease by the time the gate has the reply.
	delayed := func(match testbed.Match, call func() error) (started time.Time) {
		gate := w.proxy.HoldReply(match)
		done := background(call)
		locktest.Receive(t, gate.Caught())
		started = time.Now()
		time.Sleep(time.Second)
		gate.Release()
		locktest.Must(t, locktest.Receive(t, done))
		return started
	}
	var h *redlatch.Hold
	started := delayed(acquires, func() (err error) {
		h, err = w.a.Mutex(name).Lock(t.Context(), redlatch.Lease(10*time.Second))
		return err
	})
	between(t, "the grant's validity", h.ValidUntil().Sub(started), 0, 10*time.Second)
	started = delayed(renewals, func() error { return h.Extend(t.Context(), 20*time.Second) })
	between(t, "the extension's validity", h.ValidUntil().Sub(started), 10*time.Second, 20*time.Second)
}

func TestCutOffHolderHearsBeforeTheNextAcquires(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	w.proxy.Blackhole()
	next := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	// Unlike Err, the context does not read the clock: only the timer can have ended it.
	locktest.Is(t, context.Cause(h.Context()), redlatch.ErrLost)

	w.proxy.Heal()
	locktest.Is(t, h.Unlock(), redlatch.ErrLost)
	w.stores(next, 1)
}

func TestGrantThatArrivesAfterItsLeaseIsNoHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	gate := w.proxy.HoldReply(acquires)
	late := locktest.Go(t.Context(), w.a.Mutex(name), redlatch.Lease(200*time.Millisecond), redlatch.Wait(0))
	locktest.Receive(t, gate.Caught())
	time.Sleep(500 * time.Millisecond)
	current := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	gate.Release()
	locktest.Is(t, locktest.Receive(t, late).Err, redlatch.ErrUnavailable)
	w.stores(current, 1)
}

func TestLockWaitsOnAfterAGrantThatCameTooLate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	gate := w.proxy.HoldReply(acquires)
	late := locktest.Go(t.Context(), w.a.Mutex(name), redlatch.Lease(time.Second))
	locktest.Receive(t, gate.Caught())
	testbed.Eventually(t, locktest.Promptly, "the grant", func() bool { return w.ttl(name) > 0 })
	current := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	gate.Release()
	locktest.Queued(t, w.b, name, 1)
	equal(t, "the number of early returns", len(late), 0)
	locktest.Must(t, current.Unlock())
	locktest.Granted(t, late)
}

func TestDeletedKeyIsNoticedAndNeverBroughtBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	w.do("del", name)
	isLost(t, h)
	locktest.Mentions(t, h.Err(), name, "deleted")
	w.isFree()
}

func TestOverwritingOneOfManyKeysLosesOnlyThatHold(t *testing.T) {
	t.Parallel()
	const lease, victim = 4 * shortLease, 617
	w := newWorld(t, redlatch.WithWatchdogLease(lease))
	holds := make([]*redlatch.Hold, 1000)
	together(t, len(holds), func(i int) (err error) {
		holds[i], err = w.a.Mutex(fmt.Sprint(i)).Lock(t.Context())
		return err
	})
	w.do("set", victim, "data")
	isLost(t, holds[victim])
	staysHeld(t, holds[0], lease)
	if n := w.proxy.Count(renewals); n >= len(holds) {
		t.Errorf("renewing %d holds took %d scripts, so they were not batched", len(holds), n)
	}
	together(t, len(holds), func(i int) error {
		if err := holds[i].Unlock(); i != victim || !errors.Is(err, redlatch.ErrLost) {
			return err
		}
		return nil
	})
	equal(t, "the string", w.Admin().Get(t.Context(), fmt.Sprint(victim)).Val(), "data")
	equal(t, "its PTTL", w.ttl(fmt.Sprint(victim)), -1)
}
