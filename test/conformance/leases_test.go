package conformance

import (
	"context"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// staysHeld checks that h lasts for d, while a rival waits in vain.
func (w *world) staysHeld(h *redlatch.Hold, rival redlatch.Locker, d time.Duration) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), d)
	defer cancel()
	_, err := rival.Lock(ctx)
	locktest.Must(w, h.Err())
	if err == nil {
		w.Fatal("the rival got in beside a live hold")
	}
	locktest.Is(w, err, context.DeadlineExceeded)
}

// endsFirst checks that h is lost, no sooner than earliest, before a rival gets in.
func (w *world) endsFirst(h *redlatch.Hold, rival redlatch.Locker, earliest time.Time) {
	w.Helper()
	next := w.lock(rival)
	locktest.Is(w, h.Err(), redlatch.ErrLost)
	locktest.Is(w, context.Cause(h.Context()), redlatch.ErrLost)
	if early := earliest.Sub(h.ValidUntil()); early > 0 {
		w.Errorf("the hold ended %v early", early)
	}
	locktest.Is(w, h.Unlock(), redlatch.ErrLost)
	w.unlock(next)
}

func watchdogOutlastsTheLease(w *world) {
	subject, rival := w.pair(redlatch.WithWatchdogLease(lease))
	h := w.lock(subject)
	w.staysHeld(h, rival, 2*lease+lease/4)
	w.unlock(h)
	w.free(rival)
}

func fixedLeaseEndsBeforeTheNextHold(w *world) {
	subject, rival := w.pair(redlatch.WithWatchdogLease(lease))
	began := time.Now()
	h := w.lock(subject, redlatch.Lease(lease))
	w.endsFirst(h, rival, began.Add(lease*9/10))
}

func extendOnlyLengthens(w *world) {
	subject, rival := w.pair()
	h := w.lock(subject, redlatch.Lease(lease))
	locktest.Must(w, h.Extend(w.Context(), time.Minute))
	until := h.ValidUntil()
	if left := time.Until(until); left < time.Minute/2 || left > time.Minute {
		w.Fatalf("%v is left after Extend by a minute", left)
	}
	locktest.Must(w, h.Extend(w.Context(), 10*time.Millisecond))
	w.unlock(locktest.Lock(w, h.Context(), subject, redlatch.Lease(lease)))
	if !h.ValidUntil().Equal(until) {
		w.Fatalf("a shorter lease moved the deadline by %v", h.ValidUntil().Sub(until))
	}
	w.staysHeld(h, rival, lease+lease/4)
	w.unlock(h)
}

func minHoldOutlastsUnlock(w *world) {
	subject, rival := w.pair()
	began := time.Now()
	w.unlock(w.lock(subject, redlatch.MinHold(lease)))
	next := w.lock(rival)
	if took := time.Since(began); took < lease {
		w.Fatalf("the rival got in after %v, inside MinHold(%v)", took, lease)
	}
	w.unlock(next)
}

func maxHoldEndsAStuckHold(w *world) {
	const limit = lease + lease/2
	subject, rival := w.pair(redlatch.WithWatchdogLease(lease))
	began := time.Now()
	h := w.lock(subject, redlatch.MaxHold(limit))
	w.endsFirst(h, rival, began.Add(limit*9/10))
}

func deletedKeyIsReportedAsLoss(w *world) {
	subject, rival := w.pair(redlatch.WithWatchdogLease(lease))
	err := subject.Do(w.Context(), func(ctx context.Context) error {
		// On a quorum, a renewal between two deletions restores the first node.
		testbed.Eventually(w, locktest.Promptly, "the loss to be reported", func() bool {
			for _, s := range w.deployment.primaries {
				// On a cluster only one of them takes it.
				s.Admin().Del(ctx, w.prefix+name)
			}
			select {
			case <-ctx.Done():
				return true
			case <-time.After(lease / 2):
				return false
			}
		})
		locktest.Is(w, context.Cause(ctx), redlatch.ErrLost)
		_, err := subject.TryLock(context.WithoutCancel(ctx))
		locktest.Is(w, err, redlatch.ErrLost)
		return nil
	})
	locktest.Is(w, err, redlatch.ErrLost)
	w.free(rival)
}
