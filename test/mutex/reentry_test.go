package mutex_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

func TestReentryAddsOneAndUnlockTakesOneOff(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var holds []*redlatch.Hold
	ctx := t.Context()
	for depth := 1; depth <= 4; depth++ {
		h := locktest.Lock(t, ctx, w.a.Mutex(name))
		equal(t, "Depth", h.Depth(), depth)
		w.stores(h, depth)
		innermost, _ := redlatch.HoldFrom(h.Context())
		equal(t, "HoldFrom", innermost, h)
		ctx, holds = h.Context(), append(holds, h)
	}
	for depth := 3; depth > 0; depth-- {
		locktest.Must(t, holds[depth].Unlock())
		locktest.Must(t, holds[depth-1].Context().Err())
		w.stores(holds[0], depth)
	}
	locktest.Must(t, holds[0].Unlock())
	w.isFree()
}

func TestOnlyAContextFromTheHoldReenters(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	h := locktest.Lock(t, t.Context(), m)
	other := locktest.Lock(t, t.Context(), w.a.Mutex("other"))
	middle := locktest.Lock(t, h.Context(), w.a.Mutex("between"))
	derived, cancel := context.WithTimeout(h.Context(), time.Minute)
	defer cancel()

	for what, c := range map[string]struct {
		ctx  context.Context
		lock redlatch.Locker
		want error
	}{
		"a derived context":           {derived, m, nil},
		"another Mutex value":         {h.Context(), w.a.Mutex(name), nil},
		"through another lock's hold": {middle.Context(), m, nil},
		"the context given to Lock":   {t.Context(), m, redlatch.ErrBusy},
		"another lock's context":      {other.Context(), m, redlatch.ErrBusy},
		"another Client":              {h.Context(), w.b.Mutex(name), redlatch.ErrBusy},
		"a detached context":          {redlatch.Detach(middle.Context()), m, redlatch.ErrBusy},
	} {
		if err := c.lock.Do(c.ctx, nothing, redlatch.Wait(0)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", what, err, c.want)
		}
	}
}

func TestDetachedContextHasNoHoldAndStillEnds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	detached := redlatch.Detach(h.Context())
	_, found := redlatch.HoldFrom(detached)
	equal(t, "HoldFrom's ok", found, false)
	locktest.Must(t, h.Unlock())
	locktest.Receive(t, detached.Done())
}

func TestKeyGoesWithTheLastHoldOfTheTree(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	outer := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	inner := locktest.Lock(t, outer.Context(), w.a.Mutex(name))
	locktest.Must(t, outer.Unlock())
	staysHeld(t, inner, shortLease)
	w.stores(inner, 1)
	locktest.Must(t, inner.Unlock())
	w.isFree()
}

func TestHoldAdmitsOneNestedHoldAtATime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	outer := locktest.Lock(t, t.Context(), m)
	child := locktest.Lock(t, outer.Context(), m)
	grandchild := locktest.Lock(t, child.Context(), m)
	locktest.Is(t, m.Do(outer.Context(), nothing, redlatch.Wait(0)), redlatch.ErrBusy)

	// The child's turn lasts for as long as anything inside it.
	locktest.Must(t, child.Unlock())
	locktest.Is(t, m.Do(outer.Context(), nothing, redlatch.Wait(50*time.Millisecond)), redlatch.ErrBusy)

	sibling := locktest.Go(outer.Context(), m)
	locktest.Must(t, grandchild.Unlock())
	equal(t, "the sibling's depth", locktest.Granted(t, sibling).Depth(), 2)
}

func TestReleasedHoldGrantsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	released := locktest.Lock(t, t.Context(), m)
	inner := locktest.Lock(t, released.Context(), m)
	kept := context.WithoutCancel(released.Context())
	sibling := locktest.Go(kept, m)
	locktest.Must(t, released.Unlock())

	locktest.Is(t, m.Do(released.Context(), nothing), context.Canceled)
	locktest.Is(t, m.Do(kept, nothing, redlatch.Wait(0)), redlatch.ErrBusy)
	locktest.Queued(t, w.b, name, 1)
	locktest.Must(t, inner.Unlock())
	equal(t, "the new contender's depth", locktest.Granted(t, sibling).Depth(), 1)
}

func TestReenteringALostHoldFails(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	outer := locktest.Lock(t, t.Context(), m)
	inner := locktest.Lock(t, outer.Context(), m)
	sibling := locktest.Go(outer.Context(), m)
	w.do("del", name)

	locktest.Is(t, m.Do(inner.Context(), nothing), redlatch.ErrLost)
	isLost(t, inner)
	isLost(t, outer)
	locktest.Is(t, locktest.Receive(t, sibling).Err, redlatch.ErrLost)
	locktest.Is(t, m.Do(context.WithoutCancel(outer.Context()), nothing), redlatch.ErrLost)
	locktest.Is(t, inner.Unlock(), redlatch.ErrLost)
	locktest.Is(t, outer.Unlock(), redlatch.ErrLost)
	w.isFree()
}

func TestOneGoroutineIsInsideAtATime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	var inside atomic.Int32
	crowd := func(ctx context.Context) error {
		together(t, 50, func(int) error {
			return m.Do(ctx, func(ctx context.Context) error {
				defer inside.Add(-1)
				if inside.Add(1) > 1 {
					return errors.New("two are inside")
				}
				time.Sleep(time.Millisecond)
				return m.Do(ctx, nothing)
			})
		})
		return nil
	}
	locktest.Must(t, crowd(t.Context()))
	locktest.Must(t, m.Do(t.Context(), crowd))
	locktest.Empty(t, w.Server)
}
