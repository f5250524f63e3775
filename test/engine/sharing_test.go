package engine_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

// crowdOn has eight goroutines for each lock run work under it, until the function that it
// returns is called.
func crowdOn(t *testing.T, work func(*redlatch.Hold), locks ...redlatch.Locker) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	for i := range 8 * len(locks) {
		wg.Go(func() {
			for {
				h, err := locks[i%len(locks)].Lock(ctx)
				if err == nil {
					work(h)
					err = h.Unlock()
				}
				if errors.Is(err, context.Canceled) {
					return
				} else if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	return func() { cancel(); wg.Wait() }
}

func TestTokensRiseThroughHandOversAndDeletionsOfTheCounter(t *testing.T) {
	w := newQuietWorld(t)
	var mu sync.Mutex
	var last int64
	var owner string
	var handedOver, grants atomic.Int64
	defer crowdOn(t, func(h *redlatch.Hold) {
		mu.Lock()
		defer mu.Unlock()
		if h.Token() <= last {
			t.Errorf("got token %d after %d", h.Token(), last)
		}
		if h.Owner() == owner {
			handedOver.Add(1)
		} else if grants.Add(1)%10 == 0 {
			w.Admin().Del(t.Context(), "redisson_lock_token:{job}")
		}
		last, owner = h.Token(), h.Owner()
	}, w.a.Mutex(name, redlatch.Fenced()), w.b.Mutex(name, redlatch.Fenced()))()
	w.until("many grants and hand-overs", func() bool { return handedOver.Load() > 100 && grants.Load() > 50 })
}

func TestCrowdThatSharesGrantsStarvesNobody(t *testing.T) {
	type locks func(c *redlatch.Client) redlatch.Locker
	reader := func(c *redlatch.Client) redlatch.Locker { return c.RWMutex(name).Reader() }
	writer := func(c *redlatch.Client) redlatch.Locker { return c.RWMutex(name).Writer() }
	fenced := func(c *redlatch.Client) redlatch.Locker { return c.Mutex(name, redlatch.Fenced()) }
	for what, test := range map[string]struct{ crowd, rival locks }{
		"a writer among readers": {reader, writer},
		"a reader among writers": {writer, reader},
		"other terms":            {fenced, func(c *redlatch.Client) redlatch.Locker { return c.Mutex(name) }},
		"all the permits": {
			func(c *redlatch.Client) redlatch.Locker { return c.Semaphore(name, 4) },
			func(c *redlatch.Client) redlatch.Locker { return c.Semaphore(name, 4).Permits(4) },
		},
	} {
		t.Run(what, func(t *testing.T) {
			w := newWorld(t)
			var turns atomic.Int64
			defer crowdOn(t, func(*redlatch.Hold) { turns.Add(1); runtime.Gosched() }, test.crowd(w.b))()
			for _, c := range []*redlatch.Client{w.a, w.b, w.a, w.b} {
				before := turns.Load()
				w.until("the crowd to be busy", func() bool { return turns.Load() > before+16 })
				locktest.Must(t, locktest.Lock(t, t.Context(), test.rival(c)).Unlock())
			}
		})
	}
}

// cohort returns two readers of w.a that have one owner.
func (w *world) cohort() (first, second *redlatch.Hold) {
	w.t.Helper()
	reader := w.a.RWMutex(name).Reader()
	w.until("two readers to share an owner", func() bool {
		_, _ = first.Unlock(), second.Unlock() // They are nil the first time.
		first, second = locktest.Lock(w.t, w.t.Context(), reader), locktest.Lock(w.t, w.t.Context(), reader)
		return first.Owner() == second.Owner()
	})
	return first, second
}

func TestWriterWaitsForTheLastReaderOfACohort(t *testing.T) {
	w := newWorld(t)
	first, second := w.cohort()
	locktest.Must(t, first.Unlock())
	locktest.Busy(t, w.b.RWMutex(name).Writer())
	locktest.Must(t, second.Unlock())
	locktest.Empty(t, w.Server)
}

func TestReaderIsTransferredOutOfItsCohort(t *testing.T) {
	w := newWorld(t)
	leaver, stayer := w.cohort()
	ticket, err := leaver.Transfer(t.Context())
	locktest.Must(t, err)
	resumed, err := w.b.Resume(t.Context(), ticket)
	locktest.Must(t, err)
	locktest.Must(t, stayer.Unlock())
	locktest.Busy(t, w.b.RWMutex(name).Writer())
	locktest.Must(t, resumed.Unlock())
	locktest.Empty(t, w.Server)
}

func TestObserverThatEndsItsGoroutineHarmsNoOtherCall(t *testing.T) {
	ended := make(chan struct{})
	w := newWorld(t, redlatch.WithWatchdogLease(3*time.Second), redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventWait {
			runtime.Goexit()
		}
	})))
	h := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	go func() {
		defer close(ended)
		_, _ = w.a.Mutex(name).Lock(t.Context())
	}()
	locktest.Receive(t, ended)
	locktest.Must(t, w.a.Mutex("other").Do(t.Context(), nothing))
	locktest.Must(t, h.Unlock())
	w.until("the abandoned call to get the lock", func() bool { return w.calls("renew") > 0 })
}
