package engine_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

func TestRenewalsAndReleasesAreNotBehindAsks(t *testing.T) {
	w := newWorld(t)
	c := locktest.New(t, w.proxy.Client(func(o *redis.Options) { o.ReadTimeout = -1 }))
	h := locktest.Lock(t, t.Context(), c.Mutex(name))
	gate := w.proxy.HoldRequest(asks)
	gate.Times(math.MaxInt)
	defer gate.Release()

	// Each wave leaves in a batch of its own, which hangs, until no more may leave.
	for wave := range 12 {
		together(100, func(i int) {
			locktest.Go(t.Context(), c.Mutex(fmt.Sprint(wave, ":", i)))
		})
		_, err := c.Mutex(fmt.Sprint("wave", wave)).Lock(t.Context(), redlatch.Wait(80*time.Millisecond))
		locktest.Is(t, err, redlatch.ErrUnavailable)
	}
	locktest.Must(t, h.Extend(t.Context(), time.Minute))
	locktest.Must(t, h.Unlock())
}

func TestWaitShorterThanARoundTripStillGetsAFreeLock(t *testing.T) {
	w := newQuietWorld(t)
	w.proxy.SetLatency(20 * time.Millisecond)
	w.until("a grant", func() bool {
		return w.a.Mutex(name).Do(t.Context(), nothing, redlatch.Wait(10*time.Millisecond)) == nil
	})
}

func TestCallsThatGiveUpBeforeTheyLeaveCostNothing(t *testing.T) {
	const calls = 5000
	w := newWorld(t)
	w.Pause()
	// These take up every batch that asks may use.
	for range 8 {
		_, err := w.a.Mutex("early").Lock(t.Context(), redlatch.Wait(time.Millisecond))
		locktest.Is(t, err, redlatch.ErrUnavailable)
	}
	locks := mutexes(w.a, calls)
	together(calls, func(i int) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err := locks[i].Lock(ctx); err == nil {
			t.Error("a paused server has granted a lock")
		}
	})
	w.Resume()
	locktest.Must(t, w.a.Mutex(name).Do(t.Context(), nothing))
	locktest.Must(t, w.a.Close())
	// A batch may have timed out meanwhile, and made room for another.
	atMost(t, "the number of releases", w.calls("release"), calls/2)
}
