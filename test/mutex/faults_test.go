package mutex_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestResentAcquireIsOneHoldWithOneToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for i, opts := range [][]redlatch.Option{nil, {redlatch.Fenced()}} {
		w.proxy.DropReply(acquires)
		h, err := w.a.Mutex(name).TryLock(t.Context(), opts...)
		locktest.Must(t, err)
		equal(t, "the number of asks", w.proxy.Count(acquires), 2*(i+1))
		w.stores(h, 1)
		counter, _ := w.Admin().Get(t.Context(), tokenKey).Int64() // zero without one
		equal(t, "the token", h.Token(), counter)
		locktest.Must(t, h.Unlock())
		w.isFree()
	}
}

func TestResentReentryAndInnerUnlockCountOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	outer := locktest.Lock(t, t.Context(), m)
	entering := w.proxy.DropReply(renewals)
	inner := locktest.Lock(t, outer.Context(), m)
	w.stores(outer, 2)
	leaving := w.proxy.DropReply(renewals)
	locktest.Must(t, inner.Unlock())
	w.stores(outer, 1)
	equal(t, "the number of dropped replies", entering.Hits()+leaving.Hits(), 2)
	locktest.Must(t, outer.Unlock())
	w.isFree()
}

func TestResentReleaseIsNoLossAndSparesTheNextHolder(t *testing.T) {
	t.Parallel()
	for verb, release := range map[string]func(*world, *redlatch.Hold) error{
		"release": func(_ *world, h *redlatch.Hold) error { return h.Unlock() },
		"force": func(w *world, _ *redlatch.Hold) error {
			if broke, err := w.a.ForceUnlock(w.t.Context(), name); broke || err != nil {
				return err
			}
			return errors.New("ForceUnlock says that nobody held the lock")
		},
	} {
		t.Run(verb, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
			gate := w.proxy.HoldReply(testbed.HasArg(verb))
			released := background(func() error { return release(w, h) })
			next := locktest.Lock(t, t.Context(), w.b.Mutex(name))
			locktest.Receive(t, gate.Caught())
			w.proxy.Cut()
			locktest.Must(t, locktest.Receive(t, released))
			// A release that is told "not held" is sent once more, in case it has run in another database.
			equal(t, "the number of copies", w.proxy.Count(testbed.HasArg(verb)), map[string]int{"release": 3, "force": 2}[verb])
			w.stores(next, 1)
		})
	}
}

func TestAcquireCancelledInFlightLeavesNothing(t *testing.T) {
	t.Parallel()
	for what, delay := range map[string]func(*testbed.Proxy, testbed.Match) *testbed.Gate{
		"reply delayed": (*testbed.Proxy).HoldReply, "request overtaken by its release": (*testbed.Proxy).HoldRequest,
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, redlatch.WithWatchdogLease(300*time.Millisecond))
			gate := delay(w.proxy, acquires)
			ctx, cancel := context.WithCancel(t.Context())
			// With MinHold, the key would stay for an hour if nobody removed it.
			attempt := locktest.Go(ctx, w.a.Mutex(name), redlatch.MinHold(time.Hour))
			locktest.Receive(t, gate.Caught())
			began := time.Now()
			cancel()
			locktest.Is(t, locktest.Receive(t, attempt).Err, context.Canceled)
			between(t, "the time to return", time.Since(began), 0, 2*time.Second)

			testbed.Eventually(t, locktest.Promptly, "a release", func() bool { return w.proxy.Count(releases) == 1 })
			locktest.Empty(t, w.Server)
			gate.Release()
			testbed.Eventually(t, locktest.Promptly, "a release after the reply", func() bool { return w.proxy.Count(releases) == 2 })
			locktest.Empty(t, w.Server)
			time.Sleep(300 * time.Millisecond)
			equal(t, "the number of renewals", w.proxy.Count(renewals), 0)
		})
	}
}

func TestAskThatArrivesAfterItsReleaseCostsOneLease(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	gate := w.proxy.HoldRequest(acquires)
	attempt := locktest.Go(t.Context(), w.a.Mutex(name))
	locktest.Receive(t, gate.Caught())
	w.proxy.Cut()
	locktest.Must(t, locktest.Granted(t, attempt).Unlock())
	gate.Release()
	locktest.Receive(t, gate.Answered())
	between(t, "the stray key's TTL", w.ttl(name), 0, shortLease)
	locktest.Lock(t, t.Context(), w.b.Mutex(name))
}

func TestLateCopyOfAReleaseSparesTheSameClientsNextHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	gate := w.proxy.HoldRequest(releases)
	released := background(first.Unlock)
	locktest.Receive(t, gate.Caught())
	w.proxy.Cut()
	locktest.Must(t, locktest.Receive(t, released))
	second := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	gate.Release()
	locktest.Receive(t, gate.Answered())
	w.stores(second, 1)
}

func TestBlackholedUnlockFailsInTimeAndIsMadeGood(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	h := locktest.Lock(t, t.Context(), m)
	w.proxy.Blackhole()
	locktest.Is(t, locktest.Receive(t, background(h.Unlock)), redlatch.ErrUnavailable)
	equal(t, "Held", h.Held(), false)
	w.proxy.Cut()
	w.proxy.Heal()

	ctx, stop := context.WithCancel(t.Context())
	looping := background(func() (err error) {
		for err == nil {
			err = m.Do(ctx, nothing)
		}
		return err
	})
	locktest.Lock(t, t.Context(), w.b.Mutex(name))
	stop()
	locktest.Is(t, locktest.Receive(t, looping), context.Canceled)
}

func TestLimitsHoldAgainstASilentServer(t *testing.T) {
	t.Parallel()
	const limit = 200 * time.Millisecond
	w := newWorld(t)
	held := locktest.Lock(t, t.Context(), w.a.Mutex("held"))
	w.proxy.Blackhole()
	check := func(what string, want error, call func(context.Context) error) {
		t.Helper()
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		locktest.Is(t, call(ctx), want)
		// go-redis by itself would take three seconds or more.
		between(t, "the time for "+what, time.Since(began), limit, 2*time.Second)
	}
	check("TryLock", redlatch.ErrUnavailable, func(context.Context) error {
		_, err := w.a.Mutex(name).TryLock(t.Context(), redlatch.Wait(limit))
		return err
	})
	check("re-entry", redlatch.ErrUnavailable, func(context.Context) error {
		return w.a.Mutex("held").Do(held.Context(), nothing, redlatch.Wait(limit))
	})
	check("Lock", context.DeadlineExceeded, func(ctx context.Context) error { return w.a.Mutex(name).Do(ctx, nothing) })
	check("Extend", context.DeadlineExceeded, func(ctx context.Context) error { return held.Extend(ctx, time.Hour) })
	check("ForceUnlock", context.DeadlineExceeded, func(ctx context.Context) error {
		_, err := w.a.ForceUnlock(ctx, name)
		return err
	})
	locktest.Is(t, locktest.Receive(t, locktest.Go(t.Context(), w.a.Mutex(name), redlatch.Wait(0))).Err, redlatch.ErrUnavailable)
}

func TestOutageDuringAWaitIsNotReportedAsBusy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	locktest.Lock(t, t.Context(), w.b.Mutex(name))
	head := locktest.Go(t.Context(), w.a.Mutex(name), redlatch.Wait(4*time.Second))
	behind := locktest.Go(t.Context(), w.a.Mutex(name), redlatch.Wait(4*time.Second))
	locktest.Queued(t, w.b, name, 1)
	w.proxy.Blackhole()
	for _, attempt := range []<-chan locktest.Attempt{head, behind} {
		err := locktest.Receive(t, attempt).Err
		locktest.Is(t, err, redlatch.ErrUnavailable)
		equal(t, "it matches ErrBusy", errors.Is(err, redlatch.ErrBusy), false)
	}
}

func TestBlockingLockRidesOutARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Kill()
	waiter := locktest.Go(t.Context(), w.b.Mutex(name))
	_, err := w.b.Mutex("other").TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrUnavailable)
	w.Restart()
	w.stores(locktest.Granted(t, waiter), 1)
}

func TestUnlockWorksAfterTheScriptIsFlushed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	w.do("script", "flush")
	locktest.Must(t, h.Unlock())
	w.isFree()

	// The refused first copy did not run, so it cannot explain a missing key.
	h = locktest.Lock(t, t.Context(), w.a.Mutex(name))
	w.do("script", "flush")
	w.do("del", name)
	locktest.Is(t, h.Unlock(), redlatch.ErrLost)
}

func TestHoldSurvivesRenewalsFailingForAThirdOfTheLease(t *testing.T) {
	t.Parallel()
	rejecting := func(text string) func(*world, *redis.Client) func() {
		return func(w *world, _ *redis.Client) func() { return w.proxy.Reject(testbed.Any, text) }
	}
	var wg sync.WaitGroup // not t.Parallel, so that sleeping takes one slot
	for what, strike := range map[string]func(*world, *redis.Client) (mend func()){
		"BUSY":    rejecting("BUSY Redis is busy running a script"),
		"LOADING": rejecting("LOADING Redis is loading the dataset in memory"),
		"reset": func(w *world, _ *redis.Client) func() {
			w.proxy.Refuse()
			w.proxy.Cut()
			return w.proxy.Heal
		},
		"one hung socket": func(w *world, _ *redis.Client) func() {
			gate := w.proxy.HoldRequest(renewals)
			return func() { locktest.Receive(w.t, gate.Caught()) } // it stays hung
		},
		"pool full": func(w *world, rdb *redis.Client) func() {
			one, two := rdb.Conn(), rdb.Conn()
			locktest.Must(w.t, errors.Join(one.Ping(w.t.Context()).Err(), two.Ping(w.t.Context()).Err()))
			return func() { locktest.Must(w.t, errors.Join(one.Close(), two.Close())) }
		},
	} {
		wg.Go(func() {
			t.Run(what, func(t *testing.T) {
				const lease = 2 * shortLease
				w := newWorld(t)
				rdb := w.proxy.Client(func(o *redis.Options) { o.PoolSize = 2 })
				h := locktest.Lock(t, t.Context(), locktest.New(t, rdb, redlatch.WithWatchdogLease(lease)).Mutex(name))
				// The fault covers the first renewal, and more than a third of the lease.
				mend := strike(w, rdb)
				staysHeld(t, h, lease/2)
				mend()
				staysHeld(t, h, 5*lease)
				locktest.Busy(t, w.b.Mutex(name))
				locktest.Must(t, h.Unlock())
			})
		})
	}
	wg.Wait()
}
