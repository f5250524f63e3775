package quorum

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestOnlyAMajorityGrants(t *testing.T) {
	ns := start(t, 4)
	m := ns.connect(t).Mutex("x")
	occupy(t, ns[0])
	unlock(t, locktest.Lock(t, t.Context(), m))
	occupy(t, ns[1])
	locktest.Busy(t, m) // Half is not enough.
}

func TestMinorityIsGivenBackAtOnce(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	occupy(t, ns[0])
	occupy(t, ns[1])
	gate := proxies[0].HoldRequest(asks)
	attempt := locktest.Go(t.Context(), c.Mutex("x"), redlatch.Wait(0))
	testbed.Eventually(t, locktest.Promptly, "the free node to be asked", func() bool { return proxies[2].Count(asks) > 0 })
	gate.Release()
	locktest.Is(t, locktest.Receive(t, attempt).Err, redlatch.ErrBusy)
	ns[2:].empty(t)
}

func TestContendersWhoSplitTheVoteAllGetThrough(t *testing.T) {
	ns := start(t, 3)
	var gates []*testbed.Gate
	var counted []*testbed.Proxy
	done := make(chan error, len(ns))
	for i := range ns {
		c, proxies := ns.proxied(t)
		for j, p := range proxies {
			if j != i {
				gates = append(gates, p.HoldRequest(asks))
			}
		}
		counted = append(counted, proxies[i])
		go func() { done <- c.Mutex("x").Do(t.Context(), func(context.Context) error { return nil }) }()
	}
	ns.have(t, "x") // Each contender has one node.
	for _, gate := range gates {
		gate.Release()
	}
	for range ns {
		locktest.Must(t, locktest.Receive(t, done))
	}
	for _, p := range counted {
		if n := p.Count(asks); n > 25 {
			t.Errorf("a contender asked %d times", n)
		}
	}
}

func TestRefusedContendersDoNotWakeEachOther(t *testing.T) {
	ns := start(t, 3)
	locktest.Lock(t, t.Context(), ns[:2].connect(t).Mutex("x"))
	var attempts []<-chan locktest.Attempt
	var free []*testbed.Proxy
	for range 3 {
		c, proxies := ns.proxied(t)
		ctx, cancel := context.WithTimeout(t.Context(), lease)
		defer cancel()
		attempts, free = append(attempts, locktest.Go(ctx, c.Mutex("x"))), append(free, proxies[2])
	}
	for i, attempt := range attempts {
		locktest.Is(t, locktest.Receive(t, attempt).Err, context.DeadlineExceeded)
		if n := free[i].Count(asks); n == 0 || n > 30 {
			t.Errorf("a waiter asked %d times in %v", n, lease)
		}
	}
	ns[2:].empty(t)
}

func TestValidityIsTheLeaseLessElapsedTimeAndDrift(t *testing.T) {
	const long = 100 * time.Second
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	for _, p := range proxies[1:] {
		p.SetLatency(500 * time.Millisecond)
	}
	first := proxies[0].HoldRequest(asks)
	began := time.Now()
	attempt := locktest.Go(t.Context(), c.Mutex("x", redlatch.Lease(long)))
	locktest.Receive(t, first.Caught())
	sent := time.Now()
	first.Release()
	until := locktest.Granted(t, attempt).ValidUntil()
	if until.After(sent.Add(long-long/100)) || until.Before(began.Add(long*9/10)) {
		t.Fatalf("a lease of %v is valid for %v from the first request", long, until.Sub(sent))
	}
}

func TestMajorityThatComesAfterTheLeaseIsNoGrant(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	for _, p := range proxies[1:] {
		p.SetLatency(300 * time.Millisecond)
	}
	_, err := c.Mutex("x").TryLock(t.Context(), redlatch.Lease(200*time.Millisecond))
	locktest.Is(t, err, redlatch.ErrUnavailable)
}

func TestNodesAreAskedInParallel(t *testing.T) {
	ns := start(t, 5)
	c, proxies := ns.proxied(t)
	var gates []*testbed.Gate
	for _, p := range proxies {
		gates = append(gates, p.HoldRequest(asks))
	}
	attempt := locktest.Go(t.Context(), c.Mutex("x"), redlatch.Wait(0))
	for _, gate := range gates {
		locktest.Receive(t, gate.Caught())
	}
	for _, gate := range gates[2:] {
		gate.Release()
	}
	unlock(t, locktest.Granted(t, attempt))
}

func TestErrorsSayHowEachNodeVoted(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	m := c.Mutex("x")
	holds := []*redlatch.Hold{occupy(t, ns[0]), occupy(t, ns[1])}
	proxies[2].Blackhole()
	_, err := m.TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrBusy)
	says(t, err, proxies[0].Addr+" refused", proxies[1].Addr+" refused", proxies[2].Addr+" has not answered")

	unlock(t, holds[0])
	proxies[1].Reject(asks, "ERR out of order")
	_, err = m.TryLock(t.Context(), redlatch.Wait(lease))
	locktest.Is(t, err, redlatch.ErrUnavailable)
	says(t, err, proxies[0].Addr+" agreed", proxies[1].Addr+" failed: ERR out of order", proxies[2].Addr)
}

func TestLockRidesOutTheLossOfAMajority(t *testing.T) {
	ns := start(t, 3)
	m := ns.connect(t).Mutex("x")
	ns[0].Kill()
	ns[1].Kill()
	attempt := locktest.Go(t.Context(), m)
	_, err := m.TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrUnavailable)
	ns[0].Restart()
	unlock(t, locktest.Granted(t, attempt))
}

func TestOnlyAMajorityThatRefusesTheUserEndsAWait(t *testing.T) {
	ns := start(t, 3)
	c, proxies := ns.proxied(t)
	const refusal = "NOPERM this user has no permissions to run the 'evalsha' command"
	proxies[0].Reject(asks, refusal)
	undo := proxies[1].Reject(asks, "LOADING wait")
	attempt := locktest.Go(t.Context(), c.Mutex("x"))
	testbed.Eventually(t, locktest.Promptly, "a second ask", func() bool { return proxies[0].Count(asks) > 1 })
	undo()
	unlock(t, locktest.Granted(t, attempt))

	proxies[1].Reject(asks, refusal)
	locktest.Is(t, locktest.Receive(t, locktest.Go(t.Context(), c.Mutex("x"))).Err, redlatch.ErrUnavailable)
}

func TestWhatAQuorumCannotDoIsInvalid(t *testing.T) {
	ns := start(t, 1)
	c := ns.connect(t)
	for _, l := range []redlatch.Locker{
		c.Semaphore("x", 2), c.Semaphore("x", 2).Permits(2),
		c.Mutex("x", redlatch.Fair()), c.RWMutex("x", redlatch.Fair()).Writer(),
	} {
		_, err := l.TryLock(t.Context())
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
	for _, clients := range [][]redis.UniversalClient{nil, {nil}, {ns[0].Client(), ns[0].Client()}} {
		_, err := redlatch.NewQuorum(clients)
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
}

func TestForceUnlockFreesEveryNode(t *testing.T) {
	ns := start(t, 3)
	h := locktest.Lock(t, t.Context(), ns.connect(t).Mutex("x"))
	ns.have(t, "x")
	operator := ns.connect(t)
	status, err := operator.Inspect(t.Context(), "x")
	locktest.Must(t, err)
	if len(status.Holders) != 1 || status.Holders[0].Owner != h.Owner() {
		t.Fatalf("the holders are %v, want %s", status.Holders, h.Owner())
	}
	if broken, err := operator.ForceUnlock(t.Context(), "x"); !broken || err != nil {
		t.Fatalf("ForceUnlock returned %v, %v", broken, err)
	}
	ns.empty(t)
	locktest.Is(t, h.Extend(t.Context(), time.Minute), redlatch.ErrLost)
}
