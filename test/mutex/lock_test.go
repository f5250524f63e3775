package mutex_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestLockIsStoredInRedissonsLayout(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	w.stores(h, 1)
	between(t, "the TTL", w.ttl(name), 20*time.Second, 30*time.Second)
	equal(t, "the number of keys", len(locktest.Keys(t, w.Server)), 1)
	form := fmt.Sprintf(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}:\d+:%d@.+$`, os.Getpid())
	if !regexp.MustCompile(form).MatchString(h.Owner()) {
		t.Fatalf("owner %q does not match %s", h.Owner(), form)
	}
	locktest.Must(t, h.Unlock())
	equal(t, "the number of keys", len(locktest.Keys(t, w.Server)), 0)
}

func TestOnlyTheLastUnlockPublishesOnRedissonsChannel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for lock, channel := range map[string]string{
		"plain":       "redisson_lock__channel:{plain}",
		"{user:7}:ab": "redisson_lock__channel:{user:7}:ab",
	} {
		sub := w.Client().Subscribe(t.Context(), channel)
		_, err := sub.Receive(t.Context())
		locktest.Must(t, err)
		m := w.a.Mutex(lock)
		outer := locktest.Lock(t, t.Context(), m)
		locktest.Must(t, m.Do(outer.Context(), nothing))
		w.do("publish", channel, "marker")
		locktest.Must(t, outer.Unlock())
		for _, want := range []string{"marker", "0"} {
			equal(t, "the message", locktest.Receive(t, sub.Channel()).Payload, want)
		}
		locktest.Must(t, sub.Close())
	}
}

func TestRedissonsLockExcludesOursUntilItIsReleased(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lockAsRedisson(name, 2)
	locktest.Busy(t, w.a.Mutex(name))
	waiter := locktest.Go(t.Context(), w.a.Mutex(name))
	locktest.Queued(t, w.b, name, 1)
	w.do("del", name)
	w.do("publish", "redisson_lock__channel:{"+name+"}", 0)
	w.stores(locktest.Granted(t, waiter), 1)
}

func TestEveryAcquisitionHasItsOwnOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	owners := make(map[string]bool)
	for _, c := range []*redlatch.Client{w.a, w.b, w.a, w.b} {
		h := locktest.Lock(t, t.Context(), c.Mutex(name))
		owners[h.Owner()] = true
		locktest.Must(t, h.Unlock())
	}
	equal(t, "the number of owners", len(owners), 4)
}

func TestOneAttemptIsOneRequestAndLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	before := len(w.proxy.Commands())
	locktest.Busy(t, w.a.Mutex(name))
	_, err := w.a.Mutex(name).Lock(t.Context(), redlatch.Wait(0))
	locktest.Is(t, err, redlatch.ErrBusy)
	locktest.Mentions(t, err, strconv.Quote(name), fmt.Sprintf("(pid %d) for another ", os.Getpid()))
	for _, r := range w.proxy.Commands()[before:] {
		if !acquires(r) && !testbed.Command("info", "client")(r) && !testbed.Probes(r) {
			t.Fatalf("an attempt sent %q", r)
		}
	}
	equal(t, "the number of asks", w.proxy.Count(acquires), 2)
	equal(t, "the number of keys", len(locktest.Keys(t, w.Server)), 1)
	w.stores(h, 1)
}

func TestLockWaitsForTheHolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	waiter := locktest.Go(t.Context(), w.a.Mutex(name))
	locktest.Queued(t, w.b, name, 1)
	equal(t, "the number of early returns", len(waiter), 0)
	locktest.Must(t, first.Unlock())
	second := locktest.Granted(t, waiter)
	w.stores(second, 1)
	locktest.Must(t, second.Unlock())
	locktest.Empty(t, w.Server)
}

func TestWaitEndedByItsContextMatchesErrorAndCause(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	locktest.Lock(t, t.Context(), w.b.Mutex(name))
	why := errors.New("the customer left")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 200*time.Millisecond, why)
	defer cancel()
	err := locktest.Receive(t, locktest.Go(ctx, w.a.Mutex(name))).Err
	locktest.Is(t, err, context.DeadlineExceeded)
	locktest.Is(t, err, why)
	locktest.Mentions(t, err, name)
}

func TestEndedContextSendsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	before := len(w.proxy.Commands())
	locktest.Is(t, w.a.Mutex(name).Do(ctx, nothing), context.Canceled)
	_, err := w.a.ForceUnlock(ctx, name)
	locktest.Is(t, err, context.Canceled)
	equal(t, "the number of requests", len(w.proxy.Commands()), before)
}

func TestUnlockEndsTheHoldAndWorksOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	locktest.Must(t, errors.Join(h.Err(), h.Context().Err()))
	equal(t, "Held", h.Held(), true)

	locktest.Must(t, locktest.Receive(t, background(h.Unlock)))
	locktest.Receive(t, h.Done())
	locktest.Is(t, h.Context().Err(), context.Canceled)
	locktest.Is(t, h.Err(), redlatch.ErrNotHeld)
	equal(t, "Held", h.Held(), false)

	next := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	locktest.Is(t, h.Unlock(), redlatch.ErrNotHeld)
	locktest.Mentions(t, h.Unlock(), name)
	locktest.Is(t, h.Extend(t.Context(), time.Minute), redlatch.ErrNotHeld)
	w.stores(next, 1)
}

func TestOneOfManyConcurrentUnlocksSucceeds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	succeeded := make(chan int, 16)
	together(t, cap(succeeded), func(i int) error {
		if err := h.Unlock(); err == nil {
			succeeded <- i
		} else if !errors.Is(err, redlatch.ErrNotHeld) {
			return err
		}
		return nil
	})
	equal(t, "the number of successes", len(succeeded), 1)
	equal(t, "the number of releases", w.proxy.Count(releases), 1)
}

func TestUnlockLeavesAnotherOwnersLockAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stale := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	w.do("del", name)
	current := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	locktest.Is(t, stale.Unlock(), redlatch.ErrLost)
	w.stores(current, 1)
}

func TestEndingTheContextStopsTheWorkButKeepsTheLock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	ctx, cancel := context.WithCancel(t.Context())
	h := locktest.Lock(t, ctx, w.a.Mutex(name))
	cancel()
	locktest.Receive(t, h.Context().Done())
	staysHeld(t, h, shortLease)
	locktest.Busy(t, w.b.Mutex(name))
}

func TestUnlockWorksAfterTheContextHasEnded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ctx, cancel := context.WithCancel(t.Context())
	h := locktest.Lock(t, ctx, w.a.Mutex(name))
	waiter := locktest.Go(t.Context(), w.b.Mutex(name))
	cancel()
	locktest.Must(t, h.Unlock())
	locktest.Granted(t, waiter)
}

func TestDoUnlocksAndKeepsTheError(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	failure := errors.New("out of stock")
	err := w.a.Mutex(name).Do(t.Context(), func(ctx context.Context) error {
		h, _ := redlatch.HoldFrom(ctx)
		w.stores(h, 1)
		return failure
	})
	equal(t, "the error", err, failure)
	w.isFree()
}

func TestDoUnlocksOnPanic(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	defer func() {
		equal(t, "the panic", recover(), "boom")
		w.isFree()
	}()
	_ = w.a.Mutex(name).Do(t.Context(), func(context.Context) error { panic("boom") })
}

func TestDoReportsALossWhateverTheWorkReturns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, result := range []error{nil, errors.New("out of stock")} {
		err := w.a.Mutex(name).Do(t.Context(), func(context.Context) error {
			w.do("del", name)
			return result
		})
		locktest.Is(t, err, redlatch.ErrLost)
		if result != nil {
			locktest.Is(t, err, result)
		}
	}
}

func TestDoSucceedsWhenOnlyTheReleaseFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	undo := w.proxy.Reject(releases, "LOADING Redis is loading the dataset in memory")
	locktest.Must(t, w.a.Mutex(name).Do(t.Context(), nothing))
	locktest.Busy(t, w.b.Mutex(name))
	undo()
	locktest.Empty(t, w.Server)
}

func TestDoSkipsTheWorkWithoutTheLock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	locktest.Lock(t, t.Context(), w.b.Mutex(name))
	err := w.a.Mutex(name).Do(t.Context(), func(context.Context) error {
		t.Error("the work ran")
		return nil
	}, redlatch.Wait(0))
	locktest.Is(t, err, redlatch.ErrBusy)
}

func TestNoClientsWallClockReachesAScript(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	waiter := locktest.Go(t.Context(), w.a.Mutex(name), redlatch.Fenced(), redlatch.MinHold(time.Minute))
	locktest.Queued(t, w.b, name, 1)
	locktest.Must(t, first.Unlock())
	h := locktest.Granted(t, waiter)
	locktest.Must(t, errors.Join(h.Extend(t.Context(), time.Hour), h.Unlock()))

	// A Unix time has ten digits or more in any unit. A uuid's last group may too.
	timestamp := regexp.MustCompile(`(^|[^-0-9a-f])\d{10}`)
	// An owner's serial is long too: here a lease of 60 s, a watchdog's of 30 s, no prefix, and a count.
	serial := regexp.MustCompile(`:036003300100\d:`)
	for _, r := range w.proxy.Commands() {
		if !testbed.Command("evalsha")(r) || testbed.Probes(r) { // A probe gives the server its own marker back.
			continue
		}
		for _, arg := range r[2:] {
			if timestamp.MatchString(serial.ReplaceAllString(arg, ":")) {
				t.Fatalf("argument %q looks like a time", arg)
			}
		}
	}
}
