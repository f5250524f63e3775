package topology

import (
	"context"
	"net"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func replicated(t *testing.T) *testbed.Replicated {
	t.Parallel()
	return testbed.StartReplicated(t)
}

// bothWays runs a test with the default acknowledgement and with an explicit one.
func bothWays(t *testing.T, test func(*testing.T, *testbed.Replicated, ...redlatch.ClientOption)) {
	t.Parallel()
	t.Run("Default", func(t *testing.T) { test(t, replicated(t)) })
	t.Run("Explicit", func(t *testing.T) { test(t, replicated(t), redlatch.WithReplicas(1, time.Second)) })
}

func notReplicated(t *testing.T, l redlatch.Locker) {
	t.Helper()
	_, err := l.TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrNotReplicated)
}

func follow(t *testing.T, replica, primary *testbed.Server) {
	host, port, err := net.SplitHostPort(primary.Addr)
	locktest.Must(t, err)
	locktest.Must(t, replica.Admin().Do(t.Context(), "replicaof", host, port).Err())
}

func TestGrantThatNoReplicaAcknowledgedIsRefused(t *testing.T) {
	bothWays(t, func(t *testing.T, r *testbed.Replicated, opts ...redlatch.ClientOption) {
		r.Link.Blackhole()
		// Not even a Client's first call may go unacknowledged.
		c := locktest.New(t, r.Primary.Client(), opts...)
		for _, l := range []redlatch.Locker{c.Mutex("a"), c.RWMutex("b").Reader(), c.RWMutex("c").Writer(), c.Semaphore("d", 2)} {
			notReplicated(t, l)
		}
		locktest.Empty(t, r.Primary)
	})
}

func TestResentAcquireIsAcknowledgedToo(t *testing.T) {
	bothWays(t, func(t *testing.T, r *testbed.Replicated, opts ...redlatch.ClientOption) {
		p := r.Primary.Proxy()
		m := locktest.New(t, p.Client(), opts...).Mutex("x")
		cycle(t, m)
		r.Link.Blackhole()
		dropped := p.DropReply(scripts)
		notReplicated(t, m)
		locktest.Receive(t, dropped.Caught())
		locktest.Empty(t, r.Primary)
	})
}

func TestPrimaryThatListsNoReplicaAnyMoreStillNeedsOne(t *testing.T) {
	r := replicated(t)
	m := locktest.New(t, r.Primary.Client()).Mutex("x")
	cycle(t, m)
	r.Link.Refuse()
	r.Link.Cut()
	for range 3 {
		notReplicated(t, m)
		locktest.Empty(t, r.Primary)
	}
	r.Link.Heal()
	r.AwaitSync()
	cycle(t, m)
}

func TestGrantFromTheQueueIsAcknowledged(t *testing.T) {
	bothWays(t, func(t *testing.T, r *testbed.Replicated, opts ...redlatch.ClientOption) {
		holder, p := locktest.New(t, r.Primary.Client(), opts...), r.Primary.Proxy()
		h := locktest.Lock(t, t.Context(), holder.Mutex("x"))
		attempt := locktest.Go(t.Context(), locktest.New(t, p.Client(), opts...).Mutex("x"), redlatch.Wait(5*time.Second))
		testbed.Eventually(t, locktest.Promptly, "the waiter to subscribe", func() bool { return p.Subscribers() == 1 })
		// The replica is cut off just after an ask, so that the grant comes by message.
		asked := p.HoldReply(waits)
		locktest.Receive(t, asked.Caught())
		r.Link.Blackhole()
		asked.Release()
		unlock(t, h)
		locktest.Is(t, locktest.Receive(t, attempt).Err, redlatch.ErrNotReplicated)
		locktest.Empty(t, r.Primary)
	})
}

func TestRenewalThatNoReplicaAcknowledgedDoesNotCount(t *testing.T) {
	bothWays(t, func(t *testing.T, r *testbed.Replicated, opts ...redlatch.ClientOption) {
		m := locktest.New(t, r.Primary.Client(), append(opts, shortLease)...).Mutex("x")
		h := locktest.Lock(t, t.Context(), m)
		r.Link.Blackhole()
		r.Promote()
		locktest.Lock(t, t.Context(), locktest.New(t, r.Replica.Client()).Mutex("x"))
		locktest.Is(t, context.Cause(h.Context()), redlatch.ErrLost)
	})
}

func TestExtendThatNoReplicaAcknowledgedKeepsTheOldDeadline(t *testing.T) {
	r := replicated(t)
	h := locktest.Lock(t, t.Context(), locktest.New(t, r.Primary.Client()).Mutex("x", redlatch.Lease(time.Minute)))
	until := h.ValidUntil()
	r.Link.Blackhole()
	locktest.Is(t, h.Extend(t.Context(), time.Hour), redlatch.ErrNotReplicated)
	if !h.ValidUntil().Equal(until) {
		t.Fatalf("the deadline moved by %v", h.ValidUntil().Sub(until))
	}
	unlock(t, h)
}

func TestHoldComesThroughPromotionOfTheOnlyReplica(t *testing.T) {
	r := replicated(t)
	e := r.Primary.Relay()
	m := locktest.New(t, e.Client(), redlatch.WithWatchdogLease(3*lease)).Mutex("x")
	other := locktest.New(t, e.Client()).Mutex("x")
	h := locktest.Lock(t, t.Context(), m)
	locktest.Busy(t, other)

	r.Primary.Kill()
	r.Promote()
	e.MoveTo(r.Replica)
	outlast(t, h)
	locktest.Busy(t, other)
	unlock(t, h)
	cycle(t, other)
}

func TestHoldFollowsAnEndpointAwayFromADemotedPrimary(t *testing.T) {
	r := replicated(t)
	e := r.Primary.Relay()
	rdb := e.Client()
	// go-redis has a pool for pipelines and one for the rest: both are to be stale.
	locktest.Must(t, rdb.Ping(t.Context()).Err())
	c := contend(t, locktest.New(t, rdb), locktest.New(t, e.Client()))
	r.Promote()
	e.MoveTo(r.Replica)
	follow(t, r.Primary, r.Replica)
	c.finish(t)
}

func TestReplicaThatJoinsLaterIsRequiredFromThenOn(t *testing.T) {
	t.Parallel()
	primary, replica := testbed.Start(t), testbed.Start(t)
	p := primary.Proxy()
	m := locktest.New(t, p.Client()).Mutex("x")
	cycle(t, m)
	if n := p.Count(waits); n > 0 {
		t.Fatalf("%d WAITs went to a server without replicas", n)
	}
	follow(t, replica, primary)
	testbed.Eventually(t, locktest.Promptly, "a WAIT", func() bool {
		cycle(t, m)
		return p.Count(waits) > 0
	})
	replica.Pause()
	notReplicated(t, m)
}

func TestExplicitNumberOfReplicasIsAlwaysRequired(t *testing.T) {
	r := replicated(t)
	notReplicated(t, locktest.New(t, r.Primary.Client(), redlatch.WithReplicas(2, 100*time.Millisecond)).Mutex("x"))
	notReplicated(t, locktest.New(t, testbed.Start(t).Client(), redlatch.WithReplicas(1, 100*time.Millisecond)).Mutex("x"))
}

func TestZeroReplicasTurnsAcknowledgementOff(t *testing.T) {
	r := replicated(t)
	r.Link.Blackhole()
	cycle(t, locktest.New(t, r.Primary.Client(), redlatch.WithReplicas(0, 0)).Mutex("x"))
}

func TestOneWaitServesAWholeBatch(t *testing.T) {
	const names = 300
	r := replicated(t)
	p := r.Primary.Proxy()
	c := locktest.New(t, p.Client())
	cycle(t, c.Mutex("warm"))
	p.SetLatency(20 * time.Millisecond)
	before := p.Count(waits)
	h := locktest.Lock(t, t.Context(), distinct(c, names))
	locktest.Must(t, h.Extend(t.Context(), time.Minute))
	if n := p.Count(waits) - before; n < 2 || n > names/8 {
		t.Errorf("%d WAITs served %d grants and as many renewals", n, names)
	}
	if n := len(r.Replica.Admin().Keys(t.Context(), "name:*[0-9]").Val()); n != names {
		t.Errorf("the replica has %d of %d locks", n, names)
	}
}

// distinct returns All of n mutexes, whose calls share batches.
func distinct(c *redlatch.Client, n int) redlatch.Locker {
	locks := make([]redlatch.Locker, n)
	for i := range locks {
		locks[i] = c.Mutex("name:" + strconv.Itoa(i))
	}
	return redlatch.All(locks...)
}
