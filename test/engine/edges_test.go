package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// winners has each lock tried once, all at the same moment, and counts those who get it.
func winners(t *testing.T, locks []redlatch.Locker) (n int) {
	holds := make([]*redlatch.Hold, len(locks))
	together(len(locks), func(i int) {
		var err error
		if holds[i], err = locks[i].TryLock(t.Context()); err != nil && !errors.Is(err, redlatch.ErrBusy) {
			t.Error(err)
		}
	})
	for _, h := range holds {
		if h != nil {
			locktest.Must(t, h.Unlock())
			n++
		}
	}
	return n
}

func TestOneOfTenAttemptsOnTheSameAllWins(t *testing.T) {
	w := newWorld(t)
	var locks []redlatch.Locker
	for range 10 {
		locks = append(locks, redlatch.All(mutexes(locktest.New(t, w.Client()), 3)...))
	}
	for range 30 {
		equal(t, "the number of winners", winners(t, locks), 1)
	}
}

func TestAttemptThatSplitsAQuorumsVoteTriesAgain(t *testing.T) {
	t.Parallel()
	// Two rivals each have one node, and give it back as they would after a lost vote.
	var nodes []redis.UniversalClient
	var rivals []*redlatch.Hold
	for i := range 3 {
		s := testbed.Start(t)
		if nodes = append(nodes, s.Client()); i > 0 {
			rivals = append(rivals, locktest.Lock(t, t.Context(), locktest.New(t, s.Client()).Mutex(name)))
		}
	}
	c, first := locktest.NewQuorum(t, nodes), nodes[0]
	// A slow machine may use up the attempt's patience in its first vote, but not every time.
	testbed.Eventually(t, locktest.Promptly, "an attempt with a second vote", func() bool {
		locktest.Must(t, first.ConfigResetStat(t.Context()).Err())
		locktest.Busy(t, c.Mutex(name))
		stats := first.Info(t.Context(), "commandstats").Val()
		return strings.Contains(stats, "cmdstat_hset:") && !strings.Contains(stats, "cmdstat_hset:calls=1,")
	})
	for _, h := range rivals {
		locktest.Must(t, h.Unlock())
	}
}

func TestCancelledWaiterNeverGetsTheLock(t *testing.T) {
	waiting := make(chan struct{}, 1)
	w := newWorld(t, redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventWait {
			waiting <- struct{}{}
		}
	})))
	for round := range 300 {
		h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
		select {
		case <-waiting: // That call may have had to wait for the last round's.
		default:
		}
		// Every other waiter is one for its turn under the hold.
		base, outer := t.Context(), h
		if round%2 == 1 {
			base, h = outer.Context(), locktest.Lock(t, outer.Context(), w.a.Mutex(name))
		}
		ctx, cancel := context.WithCancel(base)
		waiter := locktest.Go(ctx, w.a.Mutex(name))
		locktest.Receive(t, waiting)
		cancel()
		locktest.Must(t, h.Unlock())
		locktest.Is(t, locktest.Receive(t, waiter).Err, context.Canceled)
		if outer != h {
			locktest.Must(t, outer.Unlock())
		}
	}
	locktest.Empty(t, w.Server)
}

func TestWaiterHasLeftTheQueueWhenItsCallReturns(t *testing.T) {
	const grace = 100 * time.Millisecond
	w := newQuietWorld(t)
	w.proxy.SetLatency(10 * time.Millisecond)
	for range 10 {
		h := locktest.Lock(t, t.Context(), w.b.Mutex(name))
		ctx, cancel := context.WithCancel(t.Context())
		waiter := locktest.Go(ctx, w.a.Mutex(name))
		// An ask that is on its way could overtake the withdrawal, so the waiter settles first.
		w.until("the waiter to listen", func() bool {
			return strings.Contains(fmt.Sprint(w.Admin().HVals(t.Context(), "job{job}:redlatch:waiters").Val()), " wql")
		})
		began := time.Now()
		cancel()
		locktest.Is(t, locktest.Receive(t, waiter).Err, context.Canceled)
		// Only a Redis that takes too long over the withdrawal excuses a place that is left.
		if waited := time.Since(began) >= grace; !waited && w.Admin().Exists(t.Context(), "job{job}:redlatch:queue").Val() == 1 {
			t.Fatal("the call has returned before its withdrawal")
		}
		locktest.Must(t, h.Unlock())
		locktest.Empty(t, w.Server)
	}
}

func TestWaiterAsksWhenTheFirstPermitLapses(t *testing.T) {
	w := newWorld(t)
	locktest.Lock(t, t.Context(), w.b.Semaphore(name, 2), redlatch.Lease(time.Hour))
	locktest.Lock(t, t.Context(), w.b.Semaphore(name, 2), redlatch.Lease(time.Minute))
	// A waiter sleeps for no longer than its refusal says, and its error repeats that.
	ctx, cancel := context.WithCancel(t.Context())
	waiter := locktest.Go(ctx, w.a.Semaphore(name, 2))
	w.until("a refusal", func() bool { return w.proxy.Subscribers() > 0 })
	cancel()
	_, left, _ := strings.Cut(locktest.Receive(t, waiter).Err.Error(), "for another ")
	if d, err := time.ParseDuration(strings.TrimSuffix(left, ")")); err != nil || d > time.Minute {
		t.Fatalf("the waiter was told to wait for %q", left)
	}
}

func TestNewGrantEndsAHoldThatRedisHasLost(t *testing.T) {
	for what, kinds := range map[string]func(*redlatch.Client) (first, second redlatch.Locker){
		"mutex": func(c *redlatch.Client) (_, _ redlatch.Locker) {
			return c.Mutex(name), c.Mutex(name, redlatch.Fenced())
		},
		"write on read": func(c *redlatch.Client) (_, _ redlatch.Locker) {
			return c.RWMutex(name).Reader(), c.RWMutex(name).Writer()
		},
		"read on write": func(c *redlatch.Client) (_, _ redlatch.Locker) {
			return c.RWMutex(name).Writer(), c.RWMutex(name).Reader()
		},
		"permits": func(c *redlatch.Client) (_, _ redlatch.Locker) {
			return c.Semaphore(name, 3).Permits(2), c.Semaphore(name, 3).Permits(2)
		},
	} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			first, second := kinds(w.a)
			old := locktest.Lock(t, t.Context(), first)
			locktest.Must(t, w.Admin().Del(t.Context(), name).Err())
			h := locktest.Lock(t, t.Context(), second)
			locktest.Is(t, context.Cause(old.Context()), redlatch.ErrLost)
			locktest.Is(t, old.Unlock(), redlatch.ErrLost)
			locktest.Must(t, h.Unlock())
		})
	}
}

func TestExtendThatRacesWithUnlockLeavesTheSuccessorAlone(t *testing.T) {
	w := newWorld(t)
	var extended atomic.Int32
	together(8, func(int) {
		for range 100 {
			h, err := w.b.Mutex(name).Lock(t.Context())
			if err != nil || time.Until(h.ValidUntil()) > time.Minute {
				t.Errorf("a new hold is valid until %v: %v", h.ValidUntil(), err)
				return
			}
			together(2, func(i int) {
				if i == 0 {
					_ = h.Unlock()
				} else if !errors.Is(h.Extend(t.Context(), time.Hour), redlatch.ErrLost) {
					extended.Add(1)
				}
			})
		}
	})
	equal(t, "the number of holds that were not lost", extended.Load(), 800)
}

func TestNilLocksAreInvalid(t *testing.T) {
	var rw *redlatch.RWMutex
	var semaphore *redlatch.Semaphore
	for _, l := range []redlatch.Locker{
		redlatch.All((*redlatch.Mutex)(nil)), redlatch.All(semaphore), redlatch.All(rw.Reader()), rw.Writer(), semaphore.Permits(1),
	} {
		locktest.Is(t, l.Do(t.Context(), nothing), redlatch.ErrInvalid)
	}
}

func TestHoldOfAFailedCallIsNotHeld(t *testing.T) {
	var h *redlatch.Hold
	var term *redlatch.Term
	_, transferErr := h.Transfer(t.Context())
	for _, err := range []error{
		h.Unlock(), h.Err(), h.Extend(t.Context(), time.Second), transferErr, context.Cause(h.Context()),
		term.Resign(), term.Err(), context.Cause(term.Context()),
	} {
		locktest.Is(t, err, redlatch.ErrNotHeld)
	}
	locktest.Receive(t, h.Done())
	locktest.Receive(t, term.Done())
	if h.Held() || h.Token() != 0 || h.Depth() != 0 || h.Owner() != "" || h.Members() != nil || !h.ValidUntil().IsZero() {
		t.Error("the nil hold has something")
	}
}

type logLines chan string

func (c logLines) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "dropped") {
		c <- string(line)
	}
	return len(line), nil
}

func TestHoldThatIsDroppedIsLoggedOnce(t *testing.T) {
	lines := make(logLines, 100)
	w := newQuietWorld(t, redlatch.WithWatchdogLease(3*time.Second), redlatch.WithLogger(slog.New(slog.NewTextHandler(lines, nil))))
	kept := locktest.Lock(t, t.Context(), w.a.Mutex("kept")).Context()
	locktest.Lock(t, t.Context(), w.a.Mutex("alone"))
	locktest.Lock(t, t.Context(), redlatch.All(w.a.Mutex("member")))
	w.until("two lines", func() bool {
		runtime.GC()
		return len(lines) >= 2
	})
	renewed := w.proxy.Count(renewals)
	w.until("more renewals", func() bool { return w.proxy.Count(renewals) > renewed })
	runtime.GC()
	equal(t, "the number of lines", len(lines), 2)
	locktest.Mentions(t, errors.New(<-lines+<-lines), "lock=alone", "lock=member")
	locktest.Must(t, kept.Err())
}
