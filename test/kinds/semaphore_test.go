package kinds

import (
	"context"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestSemaphoreAdmitsExactlyItsLimit(t *testing.T) {
	s := start(t)
	a, b := connect(t, s).Semaphore("x", 20), connect(t, s).Semaphore("x", 20)
	holds := many(t, 15, a)
	locktest.Busy(t, b.Permits(6))
	holds = append(holds, locktest.Lock(t, t.Context(), b.Permits(5)))
	locktest.Busy(t, a)
	unlock(t, holds...)
	locktest.Empty(t, s)
}

func TestPermitsOfACutOffHolderComeBackAfterOneLease(t *testing.T) {
	s := start(t)
	a, sever := severable(t, s, shortLease)
	dead := many(t, 3, a.Semaphore("x", 3))
	sever()
	h := locktest.Lock(t, t.Context(), connect(t, s).Semaphore("x", 3).Permits(3))
	for _, d := range dead {
		locktest.Is(t, context.Cause(d.Context()), redlatch.ErrLost)
	}
	unlock(t, h)
	locktest.Empty(t, s)
}

func TestDeadHoldersPermitIsNotKeptAliveByALiveOne(t *testing.T) {
	s := start(t)
	a, sever := severable(t, s, shortLease)
	sem := connect(t, s).Semaphore("x", 2)
	live, dead := locktest.Lock(t, t.Context(), sem), locktest.Lock(t, t.Context(), a.Semaphore("x", 2))
	sever()
	next := locktest.Lock(t, t.Context(), sem)
	locktest.Is(t, context.Cause(dead.Context()), redlatch.ErrLost)
	locktest.Busy(t, sem)
	unlock(t, live, next)
}

func TestNoKeyOutlivesTheLastUserOfASemaphore(t *testing.T) {
	s := start(t)
	a, sever := severable(t, s, shortLease)
	long := locktest.Lock(t, t.Context(), connect(t, s).Semaphore("x", 2), redlatch.Lease(time.Hour))
	locktest.Lock(t, t.Context(), a.Semaphore("x", 2))
	sever()
	unlock(t, long)
	locktest.Empty(t, s)
}

func TestRepeatedCallsMovePermitsOnce(t *testing.T) {
	s := start(t)
	p := s.Proxy()
	sem := connect(t, s).Semaphore("x", 3)
	locktest.Lock(t, t.Context(), sem)
	twice := p.Duplicate(scripts).Times(2)
	h := locktest.Lock(t, t.Context(), locktest.New(t, p.Client()).Semaphore("x", 3))
	locktest.Lock(t, t.Context(), sem)

	_ = h.Unlock() // It hears only the second copy's answer.
	locktest.Is(t, h.Unlock(), redlatch.ErrNotHeld)
	if twice.Hits() != 2 {
		t.Fatalf("%d calls were repeated, want the acquire and the release", twice.Hits())
	}
	locktest.Lock(t, t.Context(), sem)
	locktest.Busy(t, sem)
}

func TestReleaseAfterExpiryGivesBackNothing(t *testing.T) {
	s := start(t)
	p := s.Proxy()
	sem := connect(t, s).Semaphore("x", 2)
	locktest.Lock(t, t.Context(), sem)
	expired := locktest.Lock(t, t.Context(), locktest.New(t, p.Client()).Semaphore("x", 2), redlatch.Lease(lease))
	locktest.Lock(t, t.Context(), sem)

	release := p.HoldReply(testbed.And(scripts, testbed.HasArg("release")))
	defer release.Release()
	locktest.Is(t, expired.Unlock(), redlatch.ErrLost)
	locktest.Receive(t, release.Caught())
	locktest.Busy(t, sem)
}

func TestClientsThatDisagreeOnTheLimitGetAnError(t *testing.T) {
	s := start(t)
	two, five := connect(t, s).Semaphore("x", 2), connect(t, s).Semaphore("x", 5)
	holds := many(t, 2, two)
	_, err := five.Lock(t.Context(), redlatch.Wait(locktest.Promptly))
	locktest.Is(t, err, redlatch.ErrWrongKind)
	unlock(t, holds...)
	// The limit goes with the last holder.
	unlock(t, many(t, 5, five)...)
}

func TestQueuedWaiterWithAnotherLimitIsNotLetIn(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	h := locktest.Lock(t, t.Context(), c.Mutex("x"))
	one := locktest.Go(t.Context(), c.Semaphore("x", 1))
	locktest.Queued(t, c, "x", 1)
	five := locktest.Go(t.Context(), connect(t, s).Semaphore("x", 5))
	locktest.Queued(t, c, "x", 2)
	unlock(t, h)
	h = locktest.Granted(t, one)
	locktest.Is(t, locktest.Receive(t, five).Err, redlatch.ErrWrongKind)
	unlock(t, h)
}

func TestLargeRequestIsNotStarvedBySmallOnes(t *testing.T) {
	s := start(t)
	for range 2 {
		stream(t, 4, connect(t, s).Semaphore("x", 2))
	}
	both := connect(t, s).Semaphore("x", 2).Permits(2)
	for range 5 {
		unlock(t, locktest.Lock(t, t.Context(), both))
	}
}

func TestSemaphoreServesWaitersInOrder(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	held := locktest.Lock(t, t.Context(), c.Semaphore("x", 3).Permits(2))
	var attempts []<-chan locktest.Attempt
	for i, n := range []int{3, 1, 3, 2} {
		attempts = append(attempts, locktest.Go(t.Context(), connect(t, s).Semaphore("x", 3).Permits(n)))
		locktest.Queued(t, c, "x", i+1)
	}
	locktest.Busy(t, c.Semaphore("x", 3)) // One is free, but others came first.
	for _, attempt := range attempts {
		waitsFor(t, attempt, 50*time.Millisecond)
		unlock(t, held)
		held = locktest.Granted(t, attempt)
	}
}

func TestWaitersBehindOneThatGivesUpGetIn(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	sem := c.Semaphore("x", 2)
	locktest.Lock(t, t.Context(), sem)
	ctx, cancel := context.WithCancel(t.Context())
	locktest.Go(ctx, connect(t, s).Semaphore("x", 2).Permits(2))
	locktest.Queued(t, c, "x", 1)
	small := locktest.Go(t.Context(), sem)
	locktest.Queued(t, c, "x", 2)
	cancel()
	locktest.Granted(t, small)
}

func TestNestedCallTakesMorePermits(t *testing.T) {
	s := start(t)
	sem := connect(t, s).Semaphore("x", 2)
	outer := locktest.Lock(t, t.Context(), sem)
	inner := locktest.Lock(t, outer.Context(), sem)
	locktest.Busy(t, sem)
	_, err := sem.Lock(inner.Context(), redlatch.Wait(locktest.Promptly))
	locktest.Is(t, err, redlatch.ErrDeadlock)
}

func TestSemaphoreKeepsItsLimitWhenItsLeasesAreEvicted(t *testing.T) {
	s := start(t)
	sem := connect(t, s).Semaphore("x", 2)
	holds := many(t, 2, sem)
	if s.Admin().Del(t.Context(), "x{x}:redlatch:leases").Val() != 1 {
		t.Fatal("there was no key of leases to evict")
	}
	locktest.Busy(t, sem)
	unlock(t, holds...)
	locktest.Empty(t, s)
}

func TestImpossibleSemaphoresAreInvalid(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	for _, l := range []redlatch.Locker{
		c.Semaphore("x", 0), c.Semaphore("x", -1), c.Semaphore("x", 1_000_001),
		c.Semaphore("x", 2).Permits(3), c.Semaphore("x", 2).Permits(0), c.Semaphore("x", 0).Permits(1),
	} {
		_, err := l.TryLock(t.Context())
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
	largest := c.Semaphore("x", 1_000_000)
	locktest.Lock(t, t.Context(), largest.Permits(999_999))
	locktest.Lock(t, t.Context(), largest)
	locktest.Busy(t, largest)
}
