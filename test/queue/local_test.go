package queue_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestManyWaitingGoroutinesSendWhatOneDoes(t *testing.T) {
	t.Parallel()
	const goroutines = 1000
	w := newWorld(t)
	observer, waiting := waits()
	w.hold()
	p := w.peer(observer)
	began := time.Now()
	for range goroutines {
		locktest.Go(t.Context(), p.Mutex(name))
	}
	for range goroutines {
		locktest.Receive(t, waiting)
	}
	w.listening(1)
	asked := p.Count(asks)
	w.until("a heartbeat", func() bool { return p.Count(asks) > asked })
	equal(t, "the number of places", w.status().Waiters, 1)
	atMost(t, "the number of asks", p.Count(asks), 6+heartbeats(began)) // it polls until it is subscribed
	equal(t, "the number of subscriber connections", p.Subscribers(), 1)
}

func TestGoroutinesOfOneClientAreServedInOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	observer, waiting := waits()
	h, p := w.hold(), w.peer(observer)
	var waiters []<-chan locktest.Attempt
	for range 30 {
		waiters = append(waiters, locktest.Go(t.Context(), p.Mutex(name)))
		locktest.Receive(t, waiting)
	}
	locktest.Must(t, h.Unlock())
	inOrder(t, waiters)
	locktest.Empty(t, w.Server)
}

func TestClientKeepsItsPlaceWhenItsFirstGoroutineLeaves(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	observer, waiting := waits()
	h, p := w.hold(), w.peer(observer)
	ctx, cancel := context.WithCancel(t.Context())
	leaver := w.enqueue(ctx, p.Client)
	locktest.Receive(t, waiting)
	successor := locktest.Go(t.Context(), p.Mutex(name))
	locktest.Receive(t, waiting)
	other := w.enqueue(t.Context(), w.direct)
	cancel()
	locktest.Is(t, locktest.Receive(t, leaver).Err, context.Canceled)
	locktest.Must(t, h.Unlock())
	inOrder(t, []<-chan locktest.Attempt{successor, other})
}

// contest has eight goroutines of each client take the lock ten times and run
// work inside. It returns how many holds got the lock in memory, which shows in
// their having the owner of the hold before.
func contest(t *testing.T, work func(*redlatch.Hold) error, locks ...redlatch.Locker) (handedOver int) {
	t.Helper()
	var inside atomic.Int32
	owners := make([]string, 80*len(locks))
	var n atomic.Int32
	together(t, 8*len(locks), func(i int) (err error) {
		for round := 0; round < 10 && err == nil; round++ {
			err = locks[i%len(locks)].Do(t.Context(), func(ctx context.Context) error {
				defer inside.Add(-1)
				if inside.Add(1) > 1 {
					return errors.New("two are inside")
				}
				h, _ := redlatch.HoldFrom(ctx)
				owners[n.Add(1)-1] = h.Owner()
				return work(h)
			}, redlatch.Wait(time.Minute))
		}
		return err
	})
	return len(owners) - len(slices.Compact(owners))
}

func noWork(*redlatch.Hold) error { return nil }

func TestHandOverInMemoryCostsNoRelease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.peer()
	w.until("80 holds with fewer than 40 scripts that release", func() bool {
		before := p.Count(testbed.HasArg("release"))
		return contest(t, noWork, p.Mutex(name)) > 40 && p.Count(testbed.HasArg("release"))-before < 40
	})
	locktest.Empty(t, w.Server)
}

func TestHandOverInheritsTheDeadline(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.peer()
	p.Reject(testbed.HasArg("renew"), loading)
	deadlines := make(map[string]time.Time)
	w.until("a hand-over", func() bool {
		return contest(t, func(h *redlatch.Hold) error {
			if first, seen := deadlines[h.Owner()]; seen && !h.ValidUntil().Equal(first) {
				return errors.New("the deadline moved with no renewal")
			}
			deadlines[h.Owner()] = h.ValidUntil()
			return nil
		}, p.Mutex(name)) > 0
	})
}

func TestCancelledWaiterPassesOnALockHandedToIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	type pauseKey struct{}
	waiting := make(chan struct{})
	c := locktest.New(t, w.Client(), redlatch.WithObserver(redlatch.ObserverFunc(func(ctx context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventWait {
			if waiting <- struct{}{}; ctx.Value(pauseKey{}) != nil {
				<-ctx.Done()
			}
		}
	})))
	do := func(ctx context.Context) <-chan error {
		done := make(chan error, 1)
		go func() { done <- c.Mutex(name).Do(ctx, nothing) }()
		locktest.Receive(t, waiting)
		return done
	}
	// The second in line is paused until it has both the lock and its
	// cancellation. Which of them it sees first is chance, hence the rounds.
	for range 20 {
		h := w.hold()
		paused, cancel := context.WithCancel(context.WithValue(t.Context(), pauseKey{}, true))
		first, second, third := do(t.Context()), do(paused), do(t.Context())
		locktest.Must(t, h.Unlock())
		locktest.Must(t, locktest.Receive(t, first))
		cancel()
		if err := locktest.Receive(t, second); err != nil {
			locktest.Is(t, err, context.Canceled)
		}
		locktest.Must(t, locktest.Receive(t, third))
		locktest.Empty(t, w.Server)
	}
}

func TestNoHandOverOnceTheWindowHasPassed(t *testing.T) {
	t.Parallel()
	slow := func(*redlatch.Hold) error {
		time.Sleep(3 * time.Millisecond)
		return nil
	}
	equal(t, "the number of hand-overs", contest(t, slow, newWorld(t).direct.Mutex(name)), 0)
}

func TestFairAndMinHoldAlwaysGoThroughRedis(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for what, opt := range map[string]redlatch.Option{"Fair": redlatch.Fair(), "MinHold": redlatch.MinHold(10 * time.Millisecond)} {
		equal(t, "the number of hand-overs with "+what, contest(t, noWork, w.direct.Mutex(name, opt)), 0)
	}
}

func TestLocksWithEqualTermsAreHandedOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for what, l := range map[string]redlatch.Locker{
		"Fenced":  w.direct.Mutex("fenced", redlatch.Fenced()),
		"Lease":   w.direct.Mutex("lease", redlatch.Lease(time.Minute)),
		"MaxHold": w.direct.Mutex("most", redlatch.MaxHold(time.Minute)),
		"a write": w.direct.RWMutex("write", redlatch.Fenced()).Writer(),
		"permits": w.direct.Semaphore("permits", 1),
	} {
		w.until("a hand-over with "+what, func() bool { return contest(t, noWork, l) > 0 })
	}
}

func TestPlainWaiterDoesNotInheritAFencedHold(t *testing.T) {
	t.Parallel()
	c := newWorld(t).direct
	tokens := make(map[int64]bool)
	contest(t, func(h *redlatch.Hold) error {
		if h.Token() != 0 && tokens[h.Token()] {
			return errors.New("a token was handed on")
		}
		tokens[h.Token()] = true
		return nil
	}, c.Mutex(name), c.Mutex(name, redlatch.Fenced()))
	equal(t, "the number of tokens, with zero", len(tokens), 81)
}

func TestExtendedHoldIsNotHandedOver(t *testing.T) {
	t.Parallel()
	extend := func(h *redlatch.Hold) error { return h.Extend(t.Context(), time.Hour) }
	equal(t, "the number of hand-overs", contest(t, extend, newWorld(t).direct.Mutex(name)), 0)
}

func TestBusyClientLetsOthersHaveTheirTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	other := locktest.New(t, w.Client())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	together(t, 9, func(i int) (err error) {
		if i == 0 {
			defer stop()
			for turn := 0; turn < 20 && err == nil; turn++ {
				err = other.Mutex(name).Do(ctx, nothing, redlatch.Wait(locktest.Promptly))
			}
			return err
		}
		for err == nil {
			err = w.direct.Mutex(name).Do(ctx, nothing)
		}
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
}

func TestMixedContendersNeverOverlapOrOutlastTheirKeys(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	flaky := w.peer()
	// A release that ran twice without the client's knowing would look like a loss.
	releases := testbed.HasArg("release")
	flaky.Duplicate(func(r testbed.Request) bool { return asks(r) && !releases(r) }).Times(40)
	flaky.DropReply(releases).Times(2)
	second := locktest.New(t, w.Client())
	contest(t, w.outlasts,
		w.direct.Mutex(name), w.direct.Mutex(name, redlatch.Fair()), flaky.Mutex(name),
		second.Mutex(name), second.Mutex(name, redlatch.Fenced()), second.Mutex(name, redlatch.Lease(time.Minute)))
}
