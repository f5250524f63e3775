package quorum

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestTokensRiseAcrossMajoritiesWhoseClocksDisagree(t *testing.T) {
	ns := start(t, 3)
	// This is what a node whose clock is fast leaves behind.
	last := time.Now().Add(time.Hour).UnixMicro()
	locktest.Must(t, ns[0].Admin().Set(t.Context(), "redisson_lock_token:{x}", last, 2*time.Hour).Err())
	for _, absent := range []int{2, 0, 1, 2} {
		c, proxies := ns.proxied(t)
		sever(proxies[absent])
		h := locktest.Lock(t, t.Context(), c.Mutex("x", redlatch.Fenced()))
		if h.Token() <= last {
			t.Fatalf("without node %d, token %d follows %d", absent, h.Token(), last)
		}
		last = h.Token()
		unlock(t, h)
	}
}

func TestNodeThatLacksALockGetsItBackForItsOwnWatchdog(t *testing.T) {
	ns := start(t, 3)
	c := ns.connect(t, redlatch.WithWatchdogLease(time.Hour))
	h := locktest.Lock(t, t.Context(), c.Mutex("x", redlatch.Watchdog(lease)))
	ns.have(t, "x")
	locktest.Must(t, ns[0].Admin().Del(t.Context(), "x").Err())
	ns.have(t, "x")
	for _, s := range ns {
		if left := s.Admin().PTTL(t.Context(), "x").Val(); left <= 0 || left > lease {
			t.Errorf("%s has the lock for %v", s.Addr, left)
		}
	}
	unlock(t, h)
}

func TestTokenThatNoMajorityRecordedIsNotHandedOut(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	for _, p := range proxies[1:] {
		p.Reject(testbed.HasArg("fence"), "ERR out of order")
	}
	_, err := c.Mutex("x", redlatch.Fenced()).TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrUnavailable)
	unlock(t, locktest.Lock(t, t.Context(), ns.connect(t).Mutex("x")))
}

func TestReadersOnDifferentMajoritiesShareAndExcludeAWriter(t *testing.T) {
	ns := start(t, 3)
	var reads []*redlatch.Hold
	for absent := range ns {
		c, proxies := ns.proxied(t)
		sever(proxies[absent])
		reads = append(reads, locktest.Lock(t, t.Context(), c.RWMutex("x").Reader()))
	}
	writer := ns.connect(t).RWMutex("x").Writer()
	for _, h := range reads {
		locktest.Busy(t, writer)
		unlock(t, h)
	}
	unlock(t, locktest.Lock(t, t.Context(), writer))
}

func TestWaitingWriterHoldsOffReadersUntilItGivesUp(t *testing.T) {
	ns := start(t, 3)
	reader := ns.connect(t).RWMutex("x").Reader()
	read := locktest.Lock(t, t.Context(), reader)
	ns.have(t, "x")
	ctx, cancel := context.WithCancel(t.Context())
	locktest.Go(ctx, ns.connect(t).RWMutex("x").Writer())
	ns.have(t, "x{x}:redlatch:waiters")

	locktest.Busy(t, reader)
	unlock(t, locktest.Lock(t, read.Context(), reader))
	cancel()
	unlock(t, locktest.Lock(t, t.Context(), reader))
}

func TestDowngradedHoldIsRestoredAsARead(t *testing.T) {
	ns := start(t, 3)
	mine, theirs := ns.connect(t).RWMutex("x"), ns.connect(t).RWMutex("x")
	write := locktest.Lock(t, t.Context(), mine.Writer())
	ns.have(t, "x")
	read := locktest.Lock(t, write.Context(), mine.Reader())
	unlock(t, write)
	for _, s := range ns {
		locktest.Must(t, s.Admin().FlushAll(t.Context()).Err())
		locktest.Must(t, read.Extend(t.Context(), time.Minute))
		ns.have(t, "x")
	}
	unlock(t, locktest.Lock(t, t.Context(), theirs.Reader()))
	locktest.Busy(t, theirs.Writer())
	unlock(t, read)
	ns.empty(t)
}

func TestNeitherSideOfAReadWriteLockStarves(t *testing.T) {
	sides := []func(*redlatch.RWMutex) redlatch.Locker{(*redlatch.RWMutex).Reader, (*redlatch.RWMutex).Writer}
	ns := start(t, 3)
	for i, crowd := range sides {
		ctx, cancel := context.WithCancel(t.Context())
		var wg sync.WaitGroup
		stop := func() { cancel(); wg.Wait() }
		defer stop()
		inside := make(chan struct{})
		for range 3 {
			l := crowd(ns.connect(t).RWMutex("x"))
			for range 2 {
				wg.Go(func() { crowdIn(t, ctx, l, inside) })
			}
		}
		lone := sides[1-i](ns.connect(t).RWMutex("x"))
		for range 3 {
			locktest.Receive(t, inside)
			unlock(t, locktest.Lock(t, t.Context(), lone))
		}
		stop()
	}
}

// crowdIn takes l again and again, and says so if anybody is listening.
func crowdIn(t *testing.T, ctx context.Context, l redlatch.Locker, inside chan<- struct{}) {
	for ctx.Err() == nil {
		err := l.Do(ctx, func(context.Context) error {
			select {
			case inside <- struct{}{}:
			case <-time.After(20 * time.Millisecond):
			}
			return nil
		})
		if err != nil && !errors.Is(err, context.Canceled) {
			t.Error(err)
			return
		}
	}
}
