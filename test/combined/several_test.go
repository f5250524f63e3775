package combined

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestAnyReachesItsLastMemberInFewRoundTrips(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		locktest.Lock(t, t.Context(), redlatch.All(mutexes(server.Client(), "slot", 15)...))
		c, link := linked(t, server)
		link.setRoundTrip(10 * time.Millisecond)
		h := locktest.Lock(t, t.Context(), redlatch.Any(mutexes(c, "slot", 16)...), redlatch.Wait(100*time.Millisecond))
		equal(t, "the member", h.Name(), "slot 15")
	})
}

func TestAnyOfManyBusyLocksIsBusyInTime(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		const wait = 100 * time.Millisecond
		locktest.Lock(t, t.Context(), redlatch.All(mutexes(server.Client(), "slot", 64)...))
		c, link := linked(t, server)
		link.setRoundTrip(10 * time.Millisecond)
		began := time.Now()
		_, err := redlatch.Any(mutexes(c, "slot", 64)...).Lock(t.Context(), redlatch.Wait(wait))
		locktest.Is(t, err, redlatch.ErrBusy)
		within(t, began, wait+overrun)
	})
}

func TestAnyUnderItsOwnHoldReentersThroughAStall(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c, link := linked(t, server)
		// The second lock is another client's, so that it would win any race with the first.
		either := redlatch.Any(c.Mutex("a"), server.Client().Mutex("b"))
		outer := locktest.Lock(t, t.Context(), either)
		link.stall(400 * time.Millisecond)
		inner := locktest.Lock(t, outer.Context(), either)
		equal(t, "the member and its depth", [2]any{inner.Name(), inner.Depth()}, [2]any{"a", 2})
	})
}

func TestAllGetsItsWholeLeaseAfterWaitingForLongerThanThat(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		ctx, stop := context.WithCancel(t.Context())
		var rival sync.WaitGroup
		defer rival.Wait()
		defer stop()
		b := server.Client().Mutex("b")
		rival.Go(func() {
			for ctx.Err() == nil {
				_ = b.Do(ctx, func(context.Context) error { time.Sleep(170 * time.Millisecond); return nil })
			}
		})
		time.Sleep(time.Millisecond)

		c, other, lease := server.Client(), server.Client(), redlatch.Lease(100*time.Millisecond)
		whole := time.Until(locktest.Lock(t, ctx, c.Mutex("alone"), lease).ValidUntil())
		h := locktest.Lock(t, ctx, redlatch.All(c.Mutex("a"), c.Mutex("b")), lease, redlatch.Wait(2*time.Second))
		equal(t, "what is left of the lease", time.Until(h.ValidUntil()), whole)
		time.Sleep(whole - time.Millisecond)
		locktest.Must(t, h.Err())
		locktest.Busy(t, other.Mutex("a"))
		time.Sleep(20 * time.Millisecond) // The lease in Redis ends a little later than the hold.
		locktest.Is(t, h.Err(), redlatch.ErrLost)
		free(t, other.Mutex("a"))
	})
}

func TestAllOfUpgradeableReadsKeepsToItsWaitOnASilentServer(t *testing.T) {
	t.Parallel()
	const wait, roundTrip = 200 * time.Millisecond, 10 * time.Millisecond
	for answered := range 4 {
		t.Run(fmt.Sprintf("after %d round trips", answered), func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
				other := server.Client()
				writer := locktest.Lock(t, t.Context(), other.RWMutex("c").Writer())
				c, link := linked(t, server)
				all := func(c *redlatch.Client) redlatch.Locker {
					return redlatch.All(c.RWMutex("a").Upgradeable(), c.RWMutex("b").Upgradeable(), c.RWMutex("c").Upgradeable())
				}
				link.setRoundTrip(roundTrip)
				time.AfterFunc(time.Duration(answered)*roundTrip, func() { link.stall(2 * time.Second) })
				time.Sleep(time.Millisecond)

				began := time.Now()
				if _, err := all(c).Lock(t.Context(), redlatch.Wait(wait)); err == nil {
					t.Fatal("it was granted beside a writer")
				}
				within(t, began, wait+overrun)

				// What the call had asked for is given back once the server answers.
				time.Sleep(2500 * time.Millisecond)
				unlock(t, writer)
				free(t, all(other))
			})
		})
	}
}

func TestWhatStopsOneMemberMattersOnlyWhenThatMemberIsAskedFor(t *testing.T) {
	inBubble(t, func(t *testing.T, e *redlatchtest.Embedded) {
		c, closed := e.Client(), e.Client()
		locktest.Must(t, closed.Close())
		free(t, redlatch.Any(c.Mutex("a"), closed.Mutex("z")))

		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		busy := locktest.Lock(t, t.Context(), e.Client().Mutex("z"))
		time.AfterFunc(200*time.Millisecond, func() { _ = busy.Unlock() })
		locktest.Must(t, redlatch.All(c.Mutex("a", redlatch.WaitContext(brief)), c.Mutex("z")).Do(t.Context(), nothing))

		brief, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		locktest.Lock(t, t.Context(), e.Client().Mutex("z"))
		_, err := redlatch.All(c.Mutex("a"), c.Mutex("z", redlatch.WaitContext(brief))).Lock(t.Context())
		locktest.Is(t, err, context.DeadlineExceeded)
		locktest.Mentions(t, err, `"z"`, "held by")
	})
}

func TestCloseEndsAllWhileItWaitsForAnotherClientsMember(t *testing.T) {
	inBubble(t, func(t *testing.T, e *redlatchtest.Embedded) {
		locktest.Lock(t, t.Context(), e.Client().Mutex("a"))
		closing := e.Client()
		time.AfterFunc(time.Second, func() { _ = closing.Close() })
		_, err := redlatch.All(e.Client().Mutex("a"), closing.Mutex("z")).Lock(t.Context(), redlatch.Wait(time.Minute))
		locktest.Is(t, err, redlatch.ErrClosed)
	})
}

func TestContextThatHasEndedIsNoOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, e *redlatchtest.Embedded) {
		h := locktest.Lock(t, t.Context(), e.Client().Mutex("outer"))
		unlock(t, h)
		locktest.Is(t, h.Err(), context.Cause(h.Context()))
		members := mutexes(e.Client(), "x", 2)
		for _, l := range []redlatch.Locker{redlatch.All(members...), redlatch.Any(members...)} {
			_, err := l.Lock(h.Context())
			locktest.Is(t, err, context.Canceled)
			if strings.Contains(err.Error(), "unavailable") {
				t.Errorf("the error is %v", err)
			}
		}
	})
}
