package services

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func pool(c *redlatch.Client, n int, opts ...redlatch.Option) redlatch.Locker {
	locks := make([]redlatch.Locker, n)
	for i := range locks {
		locks[i] = c.Mutex(fmt.Sprint("gpu", i), opts...)
	}
	return redlatch.Any(locks...)
}

func TestAnyTakesTheFirstThatIsFreeOrComesFree(t *testing.T) {
	everywhere(t, func(w *world) {
		var holds []*redlatch.Hold
		for i := range 3 {
			holds = append(holds, w.lock(pool(w.a, 3)))
			equal(w, "the name", holds[i].Name(), fmt.Sprint("gpu", i))
		}
		locktest.Busy(w, pool(w.b, 3))
		_, err := pool(w.b, 3).Lock(w.ctx, redlatch.Wait(300*time.Millisecond))
		locktest.Is(w, err, redlatch.ErrBusy)

		waiter := locktest.Go(w.ctx, pool(w.b, 3), redlatch.Fenced())
		pending(w, waiter)
		w.unlock(holds[1])
		h := locktest.Granted(w, waiter)
		equal(w, "the hold", [3]any{h.Name(), h.Token() > 0, h.Context().Err()}, [3]any{"gpu1", true, nil})
		equal(w, "the waiters on another", w.inspect("gpu0").Waiters, 0)
	})
}

func TestAnyKeepsOneOfSeveralThatComeFreeAtOnce(t *testing.T) {
	w := standalone(t)
	all := w.lock(redlatch.All(w.a.Mutex("gpu0"), w.a.Mutex("gpu1"), w.a.Mutex("gpu2")))
	waiter := locktest.Go(w.ctx, pool(w.b, 3, redlatch.MinHold(time.Hour)))
	for i := range 3 {
		locktest.Queued(t, w.b, fmt.Sprint("gpu", i), 1)
	}
	w.unlock(all)
	taken := locktest.Granted(t, waiter).Name()
	for i := range 3 {
		name := fmt.Sprint("gpu", i)
		w.until("only one to be locked", func() bool { return w.inspect(name).Locked == (name == taken) })
	}
}

func TestAsManySingleAttemptsAsLocksAllSucceed(t *testing.T) {
	w := standalone(t)
	var callers sync.WaitGroup
	var names sync.Map
	for range 8 {
		callers.Go(func() {
			h, err := pool(w.a, 8).TryLock(w.ctx)
			if _, twice := names.LoadOrStore(h.Name(), true); err != nil || twice {
				t.Errorf("got %q, %v", h.Name(), err)
			}
		})
	}
	callers.Wait()
}

func TestAnyReentersUnlessThatIsOff(t *testing.T) {
	w := standalone(t)
	outer := w.lock(w.a.Mutex("gpu1"))
	inner := locktest.Lock(t, outer.Context(), pool(w.a, 2))
	equal(t, "the nested hold", [2]any{inner.Name(), inner.Depth()}, [2]any{"gpu1", 2})
	first := w.lock(w.a.Mutex("gpu0"))
	other := locktest.Lock(t, first.Context(), pool(w.a, 3), redlatch.NoReentry())
	equal(t, "the other hold", other.Name(), "gpu2")
}

func TestAnyGoesOnPastAServerThatIsDown(t *testing.T) {
	w := standalone(t)
	down, p := w.proxied()
	p.Refuse()
	p.Cut()
	either := redlatch.Any(down.Mutex("x"), down.Mutex("y"), w.a.Mutex("z"))
	equal(t, "the name", w.lock(either).Name(), "z")
	_, err := either.TryLock(w.ctx)
	locktest.Is(t, err, redlatch.ErrUnavailable)

	ctx, cancel := context.WithCancel(w.ctx)
	waiter := locktest.Go(ctx, either)
	locktest.Queued(t, w.b, "z", 1)
	cancel()
	locktest.Is(t, locktest.Receive(t, waiter).Err, context.Canceled)
}

func TestAnyPassesOverASilentShard(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 0)
	locks := locktest.New(t, c.Client())
	// These names are on different shards.
	either := redlatch.Any(locks.Mutex("a"), locks.Mutex("b"))
	locktest.Must(t, either.Do(t.Context(), nothing))
	c.Owner("a").Pause()
	defer c.Owner("a").Resume()
	equal(t, "the lock", locktest.Lock(t, t.Context(), either, redlatch.Wait(3*time.Second)).Name(), "b")
}
