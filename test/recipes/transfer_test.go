package recipes

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func transfer(t *testing.T, h *redlatch.Hold) string {
	t.Helper()
	ticket, err := h.Transfer(t.Context())
	locktest.Must(t, err)
	return ticket
}

func resume(t *testing.T, c *redlatch.Client, ticket string) *redlatch.Hold {
	t.Helper()
	h, err := c.Resume(t.Context(), ticket)
	locktest.Must(t, err)
	return h
}

// passOn moves a hold of l to another client, and checks that rival never gets in.
func passOn(t *testing.T, l, rival redlatch.Locker, to *redlatch.Client) {
	t.Helper()
	h := locktest.Lock(t, t.Context(), l)
	ticket := transfer(t, h)
	locktest.Is(t, h.Err(), redlatch.ErrNotHeld)
	locktest.Receive(t, h.Context().Done())
	locktest.Is(t, h.Unlock(), redlatch.ErrNotHeld)
	locktest.Busy(t, rival)

	successor := resume(t, to, ticket)
	equal(t, "token", successor.Token(), h.Token())
	_, err := to.Resume(t.Context(), ticket)
	locktest.Is(t, err, redlatch.ErrNotHeld)
	locktest.Busy(t, rival)
	locktest.Must(t, successor.Extend(t.Context(), time.Minute))
	locktest.Must(t, successor.Unlock())
	locktest.Must(t, locktest.Lock(t, t.Context(), rival).Unlock())
}

func TestTransferKeepsTheLockTakenAllTheWay(t *testing.T) {
	onBoth(t, func(t *testing.T, client func(...redlatch.ClientOption) *redlatch.Client) {
		a, b := client(), client()
		passOn(t, a.Mutex("m\xff"), b.Mutex("m\xff"), b)
		passOn(t, a.Mutex("f", redlatch.Fenced()), b.Mutex("f"), b)
		passOn(t, a.RWMutex("w").Writer(), b.RWMutex("w").Reader(), b)
		passOn(t, a.RWMutex("r").Reader(), b.RWMutex("r").Writer(), b)
	})
}

func TestTransferMovesPermits(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	a, b := locktest.New(t, s.Client()), locktest.New(t, s.Client())
	other := locktest.Lock(t, t.Context(), b.Semaphore("s", 4))
	passOn(t, a.Semaphore("s", 4).Permits(3), b.Semaphore("s", 4), b)
	locktest.Must(t, other.Unlock())
	locktest.Empty(t, s)
}

func TestResumedTokenIsNotHandedOverInMemory(t *testing.T) {
	t.Parallel()
	c := locktest.New(t, testbed.Start(t).Client())
	for range 10 { // Unlock must come within moments of Resume for a hand-over
		ticket := transfer(t, locktest.Lock(t, t.Context(), c.Mutex("m", redlatch.Fenced())))
		waiter := locktest.Go(t.Context(), c.Mutex("m"))
		locktest.Queued(t, c, "m", 1)
		locktest.Must(t, resume(t, c, ticket).Unlock())
		next := locktest.Granted(t, waiter)
		equal(t, "the next holder's token", next.Token(), 0)
		locktest.Must(t, next.Unlock())
	}
}

func TestOnlyOneOfManyResumesATicket(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	ticket := transfer(t, locktest.Lock(t, t.Context(), locktest.New(t, s.Client()).Mutex("m")))
	var resumed atomic.Int32
	var wg sync.WaitGroup
	for range 16 {
		c := locktest.New(t, s.Client())
		wg.Go(func() {
			if _, err := c.Resume(t.Context(), ticket); err == nil {
				resumed.Add(1)
			}
		})
	}
	wg.Wait()
	equal(t, "resumed", resumed.Load(), 1)
}

func TestResumeSucceedsWhenSentTwice(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	c := locktest.New(t, p.Client())
	ticket := transfer(t, locktest.Lock(t, t.Context(), c.Mutex("m")))
	dropped := p.DropReply(testbed.HasArg("resume"))
	locktest.Must(t, resume(t, c, ticket).Unlock())
	equal(t, "dropped replies", dropped.Hits(), 1)
	locktest.Empty(t, s)
}

func TestTicketIsNotRenewedAndDiesWithItsLease(t *testing.T) {
	t.Parallel()
	c := locktest.New(t, testbed.Start(t).Client(), redlatch.WithWatchdogLease(2*time.Second))
	ticket := transfer(t, locktest.Lock(t, t.Context(), c.Mutex("m")))
	next := locktest.Lock(t, t.Context(), c.Mutex("m"))
	_, err := c.Resume(t.Context(), ticket)
	locktest.Is(t, err, redlatch.ErrNotHeld)
	locktest.Must(t, next.Unlock())
}

func TestTicketFromTheQueueHasAWholeLease(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	a, b := locktest.New(t, s.Client()), locktest.New(t, s.Client())
	first := locktest.Lock(t, t.Context(), a.Mutex("m"))
	waiter := locktest.Go(t.Context(), b.Mutex("m"))
	locktest.Queued(t, a, "m", 1)
	locktest.Must(t, first.Unlock())
	transfer(t, locktest.Granted(t, waiter))
	equal(t, "a whole lease", s.Admin().PTTL(t.Context(), "m").Val() > 15*time.Second, true)
}

func TestMinHoldTravelsWithTheTicket(t *testing.T) {
	t.Parallel()
	c := locktest.New(t, testbed.Start(t).Client())
	ticket := transfer(t, locktest.Lock(t, t.Context(), c.Mutex("m"), redlatch.MinHold(time.Hour)))
	locktest.Must(t, resume(t, c, ticket).Unlock())
	locktest.Busy(t, c.Mutex("m"))
}

func TestRefusedTransferOrResumeLosesNothing(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	c := locktest.New(t, s.Client())
	outer := locktest.Lock(t, ctx, c.Mutex("m"))
	inner := locktest.Lock(t, outer.Context(), c.Mutex("m"))
	all := locktest.Lock(t, ctx, redlatch.All(c.Mutex("x"), c.Mutex("y")))
	for _, h := range []*redlatch.Hold{outer, inner, all, all.Members()[0]} {
		_, err := h.Transfer(ctx)
		locktest.Is(t, err, redlatch.ErrInvalid)
		locktest.Must(t, h.Err())
	}
	locktest.Must(t, inner.Unlock())
	ticket := transfer(t, outer)
	_, err := outer.Transfer(ctx)
	locktest.Is(t, err, redlatch.ErrNotHeld)

	for _, bad := range []string{"", "hello", ticket[:len(ticket)-9], "redlatch1.e30"} {
		_, err = c.Resume(ctx, bad)
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
	_, err = c.Resume(ctx, ticket, redlatch.Fenced())
	locktest.Is(t, err, redlatch.ErrInvalid)
	_, err = locktest.New(t, s.Client(), redlatch.WithPrefix("other:")).Resume(ctx, ticket)
	locktest.Is(t, err, redlatch.ErrInvalid)
	locktest.Must(t, resume(t, c, ticket).Unlock())
}
