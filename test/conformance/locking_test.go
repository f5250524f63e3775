package conformance

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func lockHoldsUntilUnlock(w *world) {
	subject, rival := w.pair()
	h, err := subject.Lock(w.Context())
	locktest.Must(w, err)
	if inner, _ := redlatch.HoldFrom(h.Context()); inner != h || !h.Held() || h.Depth() != 1 || h.Context().Err() != nil {
		w.Fatalf("a new hold has error %v, depth %d and context error %v", h.Err(), h.Depth(), h.Context().Err())
	}
	locktest.Busy(w, rival)

	w.unlock(h)
	locktest.Receive(w, h.Done())
	locktest.Receive(w, h.Context().Done())
	locktest.Is(w, h.Err(), redlatch.ErrNotHeld)

	next := w.lock(rival)
	locktest.Is(w, h.Unlock(), redlatch.ErrNotHeld)
	locktest.Is(w, h.Extend(w.Context(), time.Minute), redlatch.ErrNotHeld)
	locktest.Busy(w, subject)
	w.unlock(next)
}

func tryLockMakesOneAttempt(w *world) {
	subject, rival := w.pair()
	h, err := subject.TryLock(w.Context())
	locktest.Must(w, err)
	w.unlock(h)

	h = w.lock(rival)
	locktest.Busy(w, subject)
	_, err = subject.Lock(w.Context(), redlatch.Wait(0))
	locktest.Is(w, err, redlatch.ErrBusy)
	w.unlock(h)
	w.free(rival)
}

func waitBoundsOnlyTheWait(w *world) {
	const wait = 1300 * time.Millisecond
	subject, rival := w.pair()
	h := w.lock(rival)
	// On a loaded machine so short a wait can end with an ask unanswered.
	testbed.Eventually(w, 2*locktest.Promptly, "a wait to end as busy", func() bool {
		began := time.Now()
		_, err := subject.TryLock(w.Context(), redlatch.Wait(wait))
		if took := time.Since(began); took < wait || took > wait+locktest.Promptly {
			w.Fatalf("Wait(%v) ended after %v with %v", wait, took, err)
		}
		if errors.Is(err, redlatch.ErrUnavailable) {
			return false
		}
		locktest.Is(w, err, redlatch.ErrBusy)
		return true
	})
	w.unlock(h)

	testbed.Eventually(w, 2*locktest.Promptly, "a wait to end with the lock", func() bool {
		var err error
		h, err = subject.Lock(w.Context(), redlatch.Wait(wait))
		if errors.Is(err, redlatch.ErrBusy) || errors.Is(err, redlatch.ErrUnavailable) {
			return false
		}
		locktest.Must(w, err)
		return true
	})
	select {
	case <-h.Context().Done():
		w.Fatalf("Wait ended the work: %v", context.Cause(h.Context()))
	case <-time.After(wait):
	}
	w.unlock(h)
}

func contextEndsAWaitButReleasesNoHold(w *world) {
	subject, rival := w.pair()
	ctx, cancel := context.WithCancel(w.Context())
	h := locktest.Lock(w, ctx, subject)
	cancel()
	locktest.Receive(w, h.Context().Done())

	ctx, cancel = context.WithTimeout(w.Context(), 200*time.Millisecond)
	defer cancel()
	_, err := rival.Lock(ctx)
	locktest.Is(w, err, context.DeadlineExceeded)
	locktest.Must(w, h.Err())
	w.unlock(h)

	_, err = subject.Lock(ctx)
	locktest.Is(w, err, context.DeadlineExceeded)
	w.free(rival)
}

func doUnlocksOnReturnAndPanic(w *world) {
	subject, rival := w.pair()
	failure := errors.New("the work failed")
	locktest.Is(w, subject.Do(w.Context(), func(context.Context) error {
		locktest.Busy(w, rival)
		return failure
	}), failure)
	w.free(rival)

	func() {
		defer func() {
			if r := recover(); r != "the work panicked" {
				w.Errorf("recovered %v", r)
			}
		}()
		_ = subject.Do(w.Context(), func(context.Context) error { panic("the work panicked") })
	}()
	w.free(rival)
}

func conflictingHoldsNeverOverlap(w *world) {
	var inside atomic.Int64
	var wg sync.WaitGroup
	contend := func(l redlatch.Locker, weight int64) {
		for range 5 {
			err := l.Do(w.Context(), func(context.Context) error {
				if total := inside.Add(weight); total > full {
					w.Errorf("holds of weight %d are inside, and there is room for %d", total, full)
				}
				time.Sleep(time.Millisecond)
				inside.Add(-weight)
				return nil
			}, redlatch.Wait(time.Minute))
			if err != nil {
				w.Error(err)
				return
			}
		}
	}
	for _, c := range []*redlatch.Client{w.client(), w.client()} {
		wg.Go(func() { contend(w.kind.subject(c), w.kind.weight) })
		wg.Go(func() { contend(w.kind.subject(c), w.kind.weight) })
		wg.Go(func() { contend(w.kind.rival(c), w.kind.rivalWeight) })
	}
	wg.Wait()
}

// Where holders share the lock, one leaves beside another. Otherwise they follow
// each other, with rising tokens if they have any.
func unlockLeavesOtherHoldersAlone(w *world) {
	subject, rival := w.pair()
	first := w.lock(subject)
	shared := 2*w.kind.weight <= full
	if !shared {
		w.unlock(first)
	}
	second := w.lock(subject)
	if shared {
		w.unlock(first)
	}
	if first.Token() > 0 && second.Token() <= first.Token() {
		w.Errorf("token %d follows %d", second.Token(), first.Token())
	}
	locktest.Busy(w, rival)
	locktest.Must(w, second.Extend(w.Context(), time.Minute))
	w.unlock(second)
}

func nestedHoldKeepsTheLock(w *world) {
	subject, rival := w.pair()
	depth := 2
	if w.kind.counted {
		depth = 1
	}
	for _, outerFirst := range []bool{false, true} {
		outer := w.lock(subject)
		inner := locktest.Lock(w, outer.Context(), subject)
		if inner.Depth() != depth || inner.Token() != outer.Token() {
			w.Fatalf("the nested hold has depth %d and token %d, want %d and %d", inner.Depth(), inner.Token(), depth, outer.Token())
		}
		first, last := inner, outer
		if outerFirst {
			first, last = outer, inner
		}
		w.unlock(first)
		locktest.Must(w, last.Err())
		locktest.Busy(w, rival)
		w.unlock(last)
		w.free(rival)
	}
}

func onlyALiveHoldsContextReenters(w *world) {
	c := w.client()
	subject, rival := w.kind.subject(c), w.kind.rival(c)
	h := w.lock(subject)
	_, err := subject.TryLock(h.Context(), redlatch.NoReentry())
	locktest.Is(w, err, redlatch.ErrDeadlock)
	_, err = rival.TryLock(redlatch.Detach(h.Context()))
	locktest.Is(w, err, redlatch.ErrBusy)
	_, err = w.kind.rival(w.client()).TryLock(h.Context())
	locktest.Is(w, err, redlatch.ErrBusy)
	w.unlock(h)

	next := w.lock(rival)
	_, err = subject.TryLock(context.WithoutCancel(h.Context()))
	locktest.Is(w, err, redlatch.ErrBusy)
	w.unlock(next)
}

// The release comes some 200 ms after an ask, and a subscribed waiter asks again
// by itself only after 875 ms or more. A loaded machine may need several rounds.
func releaseWakesAWaiterByMessage(w *world) {
	if w.deployment.polls {
		w.Skip("the deployment has no messages")
	}
	subject, rival := w.pair()
	for _, pair := range [][2]redlatch.Locker{{subject, rival}, {rival, subject}} {
		testbed.Eventually(w, 2*locktest.Promptly, "a waiter to be woken before its next ask", func() bool {
			h := w.lock(pair[0])
			attempt := w.waiter(pair[1])
			w.unlock(h)
			released := time.Now()
			next := locktest.Granted(w, attempt)
			defer w.unlock(next)
			return time.Since(released) < 500*time.Millisecond
		})
	}
}

func nothingIsLeftBehind(w *world) {
	subject, rival := w.pair()
	h := w.lock(rival)
	attempt := w.waiter(subject)
	w.unlock(h)
	h = locktest.Granted(w, attempt)
	w.unlock(locktest.Lock(w, h.Context(), subject))
	locktest.Busy(w, rival)
	if _, err := rival.Lock(w.Context(), redlatch.Wait(200*time.Millisecond)); err == nil {
		w.Fatal("the rival got in")
	}
	for key, s := range w.keys() {
		if s.Admin().PTTL(w.Context(), key).Val() == -1 {
			w.Errorf("%s has no TTL", key)
		}
	}
	w.unlock(h)

	testbed.Eventually(w, locktest.Promptly, "subscriptions, and all keys but a token counter, to go", func() bool {
		time.Sleep(250 * time.Millisecond) // Each look is a KEYS on every server.
		for key := range w.keys() {
			if !strings.HasPrefix(key, "redisson_lock_token:") {
				return false
			}
		}
		return !w.subscribed()
	})
}

func closeEndsHoldsAndWaits(w *world) {
	c := w.client()
	subject, rival := w.kind.subject(c), w.kind.rival(w.client())
	h := w.lock(subject)
	attempt := w.waiter(w.kind.rival(c))
	locktest.Must(w, c.Close())

	locktest.Is(w, locktest.Receive(w, attempt).Err, redlatch.ErrClosed)
	locktest.Receive(w, h.Context().Done())
	locktest.Is(w, h.Err(), redlatch.ErrClosed)
	_, err := subject.TryLock(w.Context())
	locktest.Is(w, err, redlatch.ErrClosed)

	locktest.Busy(w, rival)
	locktest.Is(w, h.Unlock(), redlatch.ErrLost)
	w.free(rival)
}
