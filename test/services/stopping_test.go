package services

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// rarely is a watchdog that no test waits for, so that only a message can tell a holder.
var rarely = redlatch.WithWatchdogLease(time.Hour)

func (w *world) revoke(name, reason string, want int) {
	w.Helper()
	asked, err := w.b.Revoke(w.ctx, name, reason)
	locktest.Must(w, err)
	equal(w, "the number who were asked", len(asked), want)
}

func (w *world) ends(ctx context.Context, kind error) *redlatch.Error {
	w.Helper()
	locktest.Receive(w, ctx.Done())
	return w.details(context.Cause(ctx), kind)
}

func TestRevokeStopsTheWorkAndLeavesTheLock(t *testing.T) {
	everywhere(t, func(w *world) {
		c := w.connect(rarely)
		h := w.lock(c.Mutex("x"))
		nested := locktest.Lock(w, context.WithoutCancel(h.Context()), c.Mutex("x"))
		w.listening("redlatch:client:*")
		w.revoke("x", awkward, 1)
		locktest.Mentions(w, w.ends(h.Context(), redlatch.ErrRevoked), strconv.Quote(awkward))
		_ = w.ends(nested.Context(), redlatch.ErrRevoked)
		w.unlock(nested)

		locktest.Must(w, h.Err())
		locktest.Must(w, h.Extend(w.ctx, 2*time.Hour))
		locktest.Busy(w, w.b.Mutex("x"))
		later := locktest.Lock(w, context.WithoutCancel(h.Context()), c.Mutex("x"))
		locktest.Is(w, context.Cause(later.Context()), redlatch.ErrRevoked)
		w.unlock(later, h)

		next := w.lock(c.Mutex("x"))
		locktest.Must(w, next.Extend(w.ctx, 2*time.Hour))
		locktest.Must(w, next.Context().Err())
	})
}

func TestHolderThatIsNotListeningYetHearsAllTheSame(t *testing.T) {
	everywhere(t, func(w *world) {
		c := w.connect(rarely, redlatch.WithPrefix("app:"))
		both := w.lock(redlatch.All(c.Mutex("a"), c.Mutex("b")), redlatch.Lease(time.Hour))
		broken, forced := w.lock(c.RWMutex("broken").Reader()), w.lock(c.Mutex("forced"))
		w.revoke("app:b", "", 1)
		_, err := w.b.Break(w.ctx, w.inspect("app:broken"))
		locktest.Must(w, err)
		_, err = w.b.ForceUnlock(w.ctx, "app:forced")
		locktest.Must(w, err)

		equal(w, "the revoked member", w.ends(both.Context(), redlatch.ErrRevoked).Name, "b")
		_ = w.ends(broken.Context(), redlatch.ErrLost)
		_ = w.ends(forced.Context(), redlatch.ErrLost)
		w.unlock(both)
	})
}

func TestWithoutMessagesAHolderHearsAtItsNextRenewal(t *testing.T) {
	w := standalone(t)
	c := w.connect(redlatch.WithPollOnly(), redlatch.WithWatchdogLease(3*time.Second))
	first, second := w.lock(c.Semaphore("permits", 2)), w.lock(c.Semaphore("permits", 2))
	mutex := w.lock(c.Mutex("x"))
	w.revoke("permits", "stop", 2)
	w.revoke("x", "stop", 1)
	for _, h := range []*redlatch.Hold{first, second, mutex} {
		_ = w.ends(h.Context(), redlatch.ErrRevoked)
	}
	// It is still renewed.
	until := mutex.ValidUntil()
	w.until("another renewal", func() bool { return mutex.ValidUntil().After(until) })
	w.unlock(first, second, mutex)
}

func TestRevocationFollowsATicketAndSkipsAKeptLock(t *testing.T) {
	w := standalone(t)
	ticket, err := w.lock(w.a.Mutex("x")).Transfer(w.ctx)
	locktest.Must(t, err)
	w.revoke("x", "stop", 1)
	h, err := w.a.Resume(w.ctx, ticket)
	locktest.Must(t, err)
	locktest.Is(t, context.Cause(h.Context()), redlatch.ErrRevoked)

	w.unlock(w.lock(w.a.Mutex("kept"), redlatch.MinHold(time.Hour)))
	w.revoke("kept", "stop", 0)
	w.revoke("free", "stop", 0)
}

func TestForgedMessageStopsNobody(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied(rarely)
	h := w.lock(c.Mutex("x"))
	w.listening("redlatch:client:*")
	look := p.HoldReply(testbed.HasArg("renew"))
	locktest.Must(t, w.servers[0].Admin().Publish(w.ctx, "redlatch:client:"+h.Owner()[:36], h.Owner()+" x").Err())
	locktest.Receive(t, look.Caught())
	look.Release()
	locktest.Must(t, h.Extend(w.ctx, 2*time.Hour))
	locktest.Must(t, h.Context().Err())
}

func TestRevokedLeaderStepsDownAndCampaignsAgain(t *testing.T) {
	w := standalone(t)
	terms := 0
	locktest.Must(t, w.a.Election("x").Run(w.ctx, "me", func(ctx context.Context, _ *redlatch.Term) error {
		if terms++; terms == 1 {
			w.revoke("x", "step down", 1)
			_ = w.ends(ctx, redlatch.ErrRevoked)
		}
		return ctx.Err()
	}))
	equal(t, "the number of terms", terms, 2)
}

func TestShutdownLetsRunningWorkFinish(t *testing.T) {
	everywhere(t, func(w *world) {
		c := w.connect(redlatch.WithWatchdogLease(3 * time.Second))
		h := w.lock(c.Mutex("x"))
		w.lock(w.b.Mutex("busy"))
		waiter := locktest.Go(w.ctx, c.Mutex("busy"))
		follower := async(func() (err error) {
			for _, err = range c.Election("leader").Follow(w.ctx) { //nolint:revive // Only the last error matters.
			}
			return err
		})
		pending(w, waiter)
		locktest.Is(w, c.Shutdown(h.Context()), redlatch.ErrDeadlock)
		pending(w, waiter)

		shutdown := async(func() error { return c.Shutdown(w.ctx) })
		locktest.Is(w, locktest.Receive(w, waiter).Err, redlatch.ErrClosed)
		locktest.Is(w, locktest.Receive(w, follower), redlatch.ErrClosed)
		w.until("new holds to be refused", func() bool { return c.Mutex("new").Do(w.ctx, nothing) != nil })
		locktest.Is(w, c.Mutex("new").Do(w.ctx, nothing), redlatch.ErrClosed)
		locktest.Must(w, c.Mutex("x").Do(h.Context(), nothing))
		until := h.ValidUntil()
		w.until("a renewal", func() bool { return h.ValidUntil().After(until) })
		pending(w, shutdown)

		w.unlock(h)
		locktest.Must(w, locktest.Receive(w, shutdown))
		equal(w, "Locked", w.inspect("x").Locked, false)
		_, err := c.Inspect(w.ctx, "x")
		locktest.Is(w, err, redlatch.ErrClosed)
		locktest.Must(w, c.Shutdown(w.ctx))
	})
}

func TestShutdownThatRunsOutOfTimeCloses(t *testing.T) {
	w := standalone(t)
	h := w.lock(w.a.Mutex("x"))
	ctx, cancel := context.WithTimeout(w.ctx, 20*time.Millisecond)
	defer cancel()
	_ = w.details(w.a.Shutdown(ctx), context.DeadlineExceeded)
	locktest.Is(t, h.Err(), redlatch.ErrLost)
	locktest.Busy(t, w.b.Mutex("x"))
	locktest.Must(t, w.connect().Shutdown(ctx))
}

func TestLeaderHearsOfABreakUnderAnEarlierName(t *testing.T) {
	w := standalone(t)
	term, err := w.connect(redlatch.WithWatchdogLease(time.Hour)).Election("x").Campaign(w.ctx, "first")
	locktest.Must(t, err)
	locktest.Must(t, term.SetValue(w.ctx, "second"))
	seen := w.inspect("x")
	locktest.Must(t, term.SetValue(w.ctx, "third"))
	_, err = w.b.Break(w.ctx, seen)
	locktest.Must(t, err)
	w.until("the term's end", func() bool { return term.Err() != nil })
}

func TestYoungHoldersHearHoweverManyTheyAreAndWhoeverElseListens(t *testing.T) {
	w := standalone(t)
	bystander := w.servers[0].Admin().PSubscribe(w.ctx, "*")
	defer bystander.Close()
	_, err := bystander.Receive(w.ctx)
	locktest.Must(t, err)
	c, p := w.proxied()
	subscription := p.HoldRequest(testbed.Command("subscribe"))
	var holds []*redlatch.Hold
	for range 300 {
		holds = append(holds, w.lock(c.Semaphore("x", 300), redlatch.Lease(time.Hour)))
	}
	_, err = w.b.Revoke(w.ctx, "x", "stop")
	locktest.Must(t, err)
	subscription.Release()
	for _, h := range holds {
		w.until("the revocation", func() bool { return h.Context().Err() != nil })
	}
}

func TestShutdownSeesAFailedReleaseThrough(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	h := w.lock(c.Mutex("x"))
	heal := p.Reject(testbed.HasArg("release"), "LOADING wait")
	shutdown := async(func() error { return c.Shutdown(w.ctx) })
	locktest.Is(t, h.Unlock(), redlatch.ErrUnavailable)
	pending(t, shutdown)
	heal()
	locktest.Must(t, locktest.Receive(t, shutdown))
	equal(t, "that it is locked", w.inspect("x").Locked, false)
}
