package combined

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestFreeUpgradeableReadTakesOneRoundTrip(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		const roundTrip = 30 * time.Millisecond
		c, link := linked(t, server)
		link.setRoundTrip(roundTrip)
		began := time.Now()
		locktest.Lock(t, t.Context(), c.RWMutex("x").Upgradeable(), redlatch.Wait(45*time.Millisecond))
		within(t, began, roundTrip)
	})
}

func TestUpgradeableReadInsideAWriteLivesOnAsARead(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		mine, theirs := server.Client().RWMutex("x"), server.Client().RWMutex("x")
		write := locktest.Lock(t, t.Context(), mine.Writer())
		read := locktest.Lock(t, write.Context(), mine.Upgradeable())
		unlock(t, write)
		synctest.Wait()
		locktest.Must(t, read.Context().Err())
		free(t, theirs.Reader())
		locktest.Busy(t, theirs.Writer())

		// It has no gate, so an upgrade of it could deadlock with another client's.
		locktest.Is(t, mine.Writer().Do(read.Context(), nothing), redlatch.ErrDeadlock)
		unlock(t, read)
		free(t, theirs.Writer())
	})
}

func TestNestedUpgradeableReadKeepsOthersOutAfterTheOuterIsUnlocked(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		mine, theirs := server.Client().RWMutex("x"), server.Client().RWMutex("x")
		outer := locktest.Lock(t, t.Context(), mine.Upgradeable())
		inner := locktest.Lock(t, context.WithoutCancel(outer.Context()), mine.Upgradeable())
		unlock(t, outer)
		locktest.Busy(t, theirs.Upgradeable())
		time.Sleep(45 * time.Second) // That is longer than a lease.
		locktest.Busy(t, theirs.Upgradeable())
		unlock(t, locktest.Lock(t, inner.Context(), mine.Writer()), inner)
		free(t, theirs.Upgradeable())
	})
}

func TestUpgradeKeepsAReadWithAFixedLeaseForItsOwnTime(t *testing.T) {
	inBubble(t, func(t *testing.T, e *redlatchtest.Embedded) {
		rw, lease := e.Client().RWMutex("x"), redlatch.Lease(time.Second)
		other := locktest.Lock(t, t.Context(), e.Client().RWMutex("x").Reader())
		read := locktest.Lock(t, t.Context(), rw.Upgradeable(), lease)
		time.AfterFunc(700*time.Millisecond, func() { _ = other.Unlock() })
		write := locktest.Lock(t, read.Context(), rw.Writer(), lease)
		time.Sleep(900 * time.Millisecond)
		locktest.Must(t, write.Extend(t.Context(), 10*time.Second))
		time.Sleep(9 * time.Second)
		locktest.Must(t, write.Err())
	})
}

func TestUpgradeIsValidNoLongerThanItsRead(t *testing.T) {
	inBubble(t, func(t *testing.T, e *redlatchtest.Embedded) {
		rw := e.Client().RWMutex("x")
		read := locktest.Lock(t, t.Context(), rw.Upgradeable(), redlatch.MaxHold(time.Second))
		write := locktest.Lock(t, read.Context(), rw.Writer())
		if write.ValidUntil().After(read.ValidUntil()) {
			t.Errorf("the write is valid until %v, and the read until %v", write.ValidUntil(), read.ValidUntil())
		}
	})
}

func TestMinHoldInsideAnUpgradeIsInvalid(t *testing.T) {
	inBubble(t, func(t *testing.T, e *redlatchtest.Embedded) {
		rw := e.Client().RWMutex("x")
		read := locktest.Lock(t, t.Context(), rw.Upgradeable())
		write := locktest.Lock(t, read.Context(), rw.Writer())
		for _, l := range []redlatch.Locker{rw.Writer(), rw.Reader()} {
			_, err := l.Lock(write.Context(), redlatch.MinHold(time.Second))
			locktest.Is(t, err, redlatch.ErrInvalid)
		}
	})
}
