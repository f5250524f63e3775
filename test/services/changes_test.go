package services

import (
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about changing something while it is in use.

func TestResizableSemaphoreAdmitsEachByItsOwnLimit(t *testing.T) {
	withAQueue(t, func(w *world) {
		small, large := w.a.Semaphore("x", 4, redlatch.Resizable()), w.b.Semaphore("x", 8, redlatch.Resizable())
		four, three := w.lock(small.Permits(4)), w.lock(large.Permits(3))
		locktest.Busy(w, small)
		last := w.lock(w.a.Semaphore("x", 8), redlatch.Resizable())
		locktest.Busy(w, large)
		equal(w, "the limit", w.inspect("x").Limit, 8)
		_, err := w.a.Semaphore("x", 4).TryLock(w.ctx)
		locktest.Is(w, err, redlatch.ErrWrongKind)

		ticket, err := four.Transfer(w.ctx)
		locktest.Must(w, err)
		four, err = w.b.Resume(w.ctx, ticket)
		locktest.Must(w, err)

		waiter := locktest.Go(w.ctx, small)
		locktest.Queued(w, w.b, "x", 1)
		w.unlock(four)
		pending(w, waiter)
		w.unlock(last)
		w.unlock(locktest.Granted(w, waiter), three)
	})
}

func TestDeletedLatchEndsItsWaitsWithALoss(t *testing.T) {
	withAQueue(t, func(w *world) {
		latch := w.a.Latch("latch")
		remove := func(want bool) {
			deleted, err := latch.Delete(w.ctx)
			equal(w, "the outcome of Delete", [2]any{deleted, err}, [2]any{want, nil})
		}
		wait := func() <-chan error {
			_, err := latch.Set(w.ctx, 1)
			locktest.Must(w, err)
			waiter := async(func() error { return w.b.Latch("latch").Wait(w.ctx) })
			w.listening("redisson_countdownlatch*")
			pending(w, waiter)
			return waiter
		}
		remove(false)
		waiter := wait()
		remove(true)
		_, err := latch.Set(w.ctx, 1) // The waiter may not look before this.
		locktest.Must(w, err)
		locktest.Mentions(w, w.details(locktest.Receive(w, waiter), redlatch.ErrLost), "deleted")

		waiter = wait()
		_, err = latch.CountDown(w.ctx)
		locktest.Must(w, err)
		locktest.Must(w, locktest.Receive(w, waiter))

		w.lock(w.a.Mutex("mutex"))
		_, err = w.a.Latch("mutex").Delete(w.ctx)
		locktest.Is(w, err, redlatch.ErrWrongKind)
	})
}

func TestSetValueKeepsTheTermAndTellsFollowers(t *testing.T) {
	everywhere(t, func(w *world) {
		term, err := w.connect(rarely).Election("x").Campaign(w.ctx, "starting")
		locktest.Must(w, err)
		values := []string{"starting", awkward, "", "starting"}
		for leader, err := range w.b.Election("x").Follow(w.ctx) {
			if locktest.Must(w, err); !leader.Elected && len(w.servers) > 1 {
				continue // A quorum's nodes may be read on either side of the change.
			}
			equal(w, "the leader", [2]any{leader.Value, leader.Token}, [2]any{values[0], term.Token()})
			if values = values[1:]; len(values) == 0 {
				break
			}
			locktest.Must(w, term.SetValue(w.ctx, values[0]))
		}
		locktest.Busy(w, w.b.Mutex("x"))
		w.revoke("x", "stop", 1)
		_ = w.ends(term.Context(), redlatch.ErrRevoked)
		locktest.Must(w, term.Resign())
		locktest.Is(w, term.SetValue(w.ctx, "late"), redlatch.ErrNotHeld)
		w.lock(w.b.Mutex("x"))
	})
}

func TestLateSetValueDoesNotUndoALaterOne(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied(redlatch.WithWatchdogLease(time.Minute))
	term, err := c.Election("x").Campaign(w.ctx, "first")
	locktest.Must(t, err)
	late := p.HoldRequest(testbed.HasArg("renew"))
	second := async(func() error { return term.SetValue(w.ctx, "second") })
	locktest.Receive(t, late.Caught())
	locktest.Must(t, term.SetValue(w.ctx, "third"))
	late.Release()
	locktest.Must(t, locktest.Receive(t, second))
	leader, err := w.b.Election("x").Leader(w.ctx)
	equal(t, "the value", [2]any{leader.Value, err}, [2]any{"third", nil})
}

func TestFairReleaseWakesTheHeadOfRedissonsFairQueue(t *testing.T) {
	w := standalone(t)
	admin := w.servers[0].Admin()
	locktest.Must(t, admin.RPush(w.ctx, "redisson_lock_queue:{x}", "java:1", "java:2").Err())
	locktest.Must(t, admin.Expire(w.ctx, "redisson_lock_queue:{x}", time.Minute).Err())
	head := admin.Subscribe(w.ctx, "redisson_lock__channel:{x}:java:1")
	defer head.Close()
	w.listening("*java:1")

	h := w.lock(w.a.Mutex("x"), redlatch.Fair())
	waiter := locktest.Go(w.ctx, w.b.Mutex("x"), redlatch.Fair())
	locktest.Queued(t, w.b, "x", 1)
	w.unlock(h)
	equal(t, "the message", locktest.Receive(t, head.Channel()).Payload, "0")
	locktest.Granted(t, waiter) // Java has left its turn unused.
}

func TestFairIsRefusedBeforeAnyGrantIfRedissonsFairQueueIsForbidden(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~app:* &* +@all")
	s.Mark("app:")
	_, err := locktest.New(t, s.Client(), redlatch.WithPrefix("app:")).Mutex("x", redlatch.Fair()).Lock(t.Context())
	locktest.Is(t, err, redlatch.ErrUnavailable)
	locktest.Mentions(t, err, "NOPERM", "redisson_lock_queue")
	equal(t, "the number of keys", len(locktest.Keys(t, s)), 0)
}
