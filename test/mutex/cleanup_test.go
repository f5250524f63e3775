package mutex_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// The tests that count goroutines are not parallel, so they have the process to themselves.

// noNewGoroutines returns a check that those started from now on have ended.
func noNewGoroutines(t *testing.T) (check func()) {
	earlier := goleak.IgnoreCurrent()
	return func() {
		t.Helper()
		err := goleak.Find(earlier)
		for began := time.Now(); err != nil && time.Since(began) < locktest.Promptly; {
			err = goleak.Find(earlier) // it pauses by itself
		}
		locktest.Must(t, err)
	}
}

func TestRandomCancellationLeavesNoKeysGoroutinesOrTraffic(t *testing.T) {
	s := testbed.Start(t)
	clients := []*redlatch.Client{locktest.New(t, s.Client()), locktest.New(t, s.Client())}
	check := noNewGoroutines(t)

	var descend func(ctx context.Context, m *redlatch.Mutex, depth int) error
	descend = func(ctx context.Context, m *redlatch.Mutex, depth int) error {
		if depth == 0 {
			return nil
		}
		// Timeouts from 20 µs to 160 ms strike at every stage on any machine.
		ctx, cancel := context.WithTimeout(ctx, 20*time.Microsecond<<rand.N(14))
		defer cancel()
		return m.Do(ctx, func(ctx context.Context) error { return descend(ctx, m, depth-1) })
	}
	together(t, 4, func(i int) error {
		for range 250 {
			err := descend(t.Context(), clients[i%2].Mutex(name), 3)
			if err != nil && (!errors.Is(err, context.DeadlineExceeded) || errors.Is(err, redlatch.ErrLost)) {
				return err
			}
		}
		return nil
	})

	locktest.Empty(t, s)
	check()
	equal(t, "the number of channels", len(s.Admin().PubSubChannels(t.Context(), "*").Val()), 0)
	locktest.Must(t, s.Admin().ConfigResetStat(t.Context()).Err())
	time.Sleep(1200 * time.Millisecond) // longer than any pause between retries
	equal(t, "the number of commands, with the reset",
		s.Admin().InfoMap(t.Context(), "stats").Item("Stats", "total_commands_processed"), "1")
}

func TestHoldsCostNoGoroutines(t *testing.T) {
	s := testbed.Start(t)
	c := locktest.New(t, s.Client())
	// Once any hold has lasted half a second, its client listens for revocations. That takes the goroutines of
	// one subscriber connection, however many holds there are. A waiter opens that connection before the count.
	locktest.Lock(t, t.Context(), locktest.New(t, s.Client(), redlatch.WithPollOnly()).Mutex(name))
	locktest.Go(t.Context(), c.Mutex(name))
	testbed.Eventually(t, locktest.Promptly, "the waiter to subscribe", func() bool {
		return len(s.Admin().PubSubChannels(t.Context(), "*").Val()) > 0
	})
	check := noNewGoroutines(t)
	holds := make([]*redlatch.Hold, 500)
	together(t, len(holds), func(i int) (err error) {
		holds[i], err = c.Mutex(fmt.Sprint(i)).Lock(t.Context())
		return err
	})
	check()
	together(t, len(holds), func(i int) error { return holds[i].Unlock() })
}

func TestCloseLeavesNoGoroutines(t *testing.T) {
	c := locktest.New(t, testbed.Start(t).Client())
	check := noNewGoroutines(t)
	locktest.Lock(t, t.Context(), c.Mutex(name))
	locktest.Go(t.Context(), c.Mutex(name))
	locktest.Queued(t, c, name, 1)
	locktest.Must(t, c.Close())
	check()
}

func TestCloseEndsWaitsAndHoldsButReleasesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rdb := w.Client()
	c := locktest.New(t, rdb)
	m := c.Mutex(name)
	outer := locktest.Lock(t, t.Context(), m)
	inner := locktest.Lock(t, outer.Context(), m)
	waiters := []<-chan locktest.Attempt{
		locktest.Go(t.Context(), m), locktest.Go(t.Context(), m),
		locktest.Go(t.Context(), m, redlatch.Fair()), locktest.Go(outer.Context(), m),
	}
	locktest.Queued(t, w.b, name, 2)

	locktest.Must(t, locktest.Receive(t, background(c.Close)))
	for _, waiter := range waiters {
		locktest.Is(t, locktest.Receive(t, waiter).Err, redlatch.ErrClosed)
	}
	for _, h := range []*redlatch.Hold{outer, inner} {
		isLost(t, h)
		locktest.Is(t, h.Err(), redlatch.ErrClosed)
	}
	locktest.Must(t, rdb.Ping(t.Context()).Err())
	locktest.Queued(t, w.b, name, 0)
	w.stores(outer, 2)

	locktest.Is(t, inner.Unlock(), redlatch.ErrClosed)
	locktest.Busy(t, w.b.Mutex(name))
	locktest.Is(t, outer.Unlock(), redlatch.ErrClosed)
	w.isFree()
}

func TestCloseStopsRenewal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	locktest.Lock(t, t.Context(), w.a.Mutex(name))
	locktest.Must(t, w.a.Close())
	locktest.Empty(t, w.Server)
}

func TestCloseIsBoundedAgainstASilentServer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	locktest.Lock(t, t.Context(), w.b.Mutex(name))
	waiter := locktest.Go(t.Context(), w.a.Mutex(name))
	locktest.Queued(t, w.b, name, 1)
	w.proxy.Blackhole()
	began := time.Now()
	locktest.Must(t, w.a.Close())
	locktest.Is(t, locktest.Receive(t, waiter).Err, redlatch.ErrClosed)
	between(t, "the time to close", time.Since(began), 0, 2500*time.Millisecond)
}

func TestClosedClientRefusesEveryCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	locktest.Must(t, errors.Join(w.a.Close(), w.a.Close()))
	_, try := w.a.Mutex(name).TryLock(t.Context())
	_, inspecting := w.a.Inspect(t.Context(), name)
	_, forcing := w.a.ForceUnlock(t.Context(), name)
	_, breaking := w.a.Break(t.Context(), redlatch.Status{Name: name})
	for _, err := range []error{w.a.Mutex(name).Do(t.Context(), nothing), try, inspecting, forcing, breaking, listError(t.Context(), w.a)} {
		locktest.Is(t, err, redlatch.ErrClosed)
	}
}

func TestCloseAmidTrafficLeavesNoLockBehind(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	rdb := s.Client()
	for round := range 30 {
		c := locktest.New(t, rdb)
		time.AfterFunc(time.Duration(round)*time.Millisecond, func() { _ = c.Close() })
		together(t, 8, func(i int) error {
			m := c.Mutex(fmt.Sprint(i % 2))
			for {
				if err := m.Do(t.Context(), nothing); errors.Is(err, redlatch.ErrClosed) {
					return nil
				} else if err != nil {
					return err
				}
			}
		})
		locktest.Empty(t, s)
	}
}
