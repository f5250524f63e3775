package guard

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

var cache = []string{"--maxmemory", "4mb", "--maxmemory-policy", "volatile-lru"}

func TestHolderHearsOfAFlushBeforeTheLockIsServed(t *testing.T) {
	onBothClients(t, func(t *testing.T, connect connector) {
		s := start(t)
		known := acquainted(t, connect(t, s.Client()))
		for _, rival := range []*redlatch.Client{known, connect(t, s.Client())} {
			contests := holdEveryKind(t, connect(t, s.Client()), rand.Text())
			do(t, s, "flushdb")
			for _, c := range contests {
				succeeds(t, c.hold, c.rival(rival))
			}
		}
	})
}

func TestHolderHearsOfAFlushOfItsShardOrItsQuorum(t *testing.T) {
	t.Parallel()
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		c := testbed.StartCluster(t, 0)
		h := lock(t, locktest.New(t, c.Client()).Mutex("x"), anHour)
		// The holder's client has never sent a call to the shard that has its lock now.
		c.MigrateSlot("x")
		target := c.Owner("x")
		testbed.Eventually(t, locktest.Promptly, "the holder to check the shard", func() bool {
			return strings.Contains(target.Admin().ClientList(t.Context()).Val(), "cmd=info")
		})
		do(t, target, "flushall")
		h = succeeds(t, h, locktest.New(t, c.Client()).Mutex("x", anHour))

		// Checks stay with the shard when its marker's slot leaves it.
		do(t, target, "client", "kill", "type", "normal")
		testbed.Eventually(t, locktest.Promptly, "the next holder to check the shard", func() bool {
			return strings.Contains(target.Admin().ClientList(t.Context()).Val(), "cmd=info")
		})
		c.MigrateSlot(target.Admin().Keys(t.Context(), "redlatch:epoch*").Val()[0])
		do(t, target, "flushall")
		succeeds(t, h, locktest.New(t, c.Client()).Mutex("x"))
	})
	t.Run("Quorum", func(t *testing.T) {
		t.Parallel()
		servers := []*testbed.Server{testbed.Start(t), testbed.Start(t), testbed.Start(t)}
		links := []*testbed.Proxy{servers[0].Proxy(), servers[1].Proxy(), servers[2].Proxy()}
		holder := locktest.NewQuorum(t, []redis.UniversalClient{links[0].Client(), links[1].Client(), links[2].Client()})
		rival := locktest.NewQuorum(t, []redis.UniversalClient{servers[0].Client(), servers[1].Client(), servers[2].Client()})
		h := lock(t, holder.Mutex("x"), anHour)
		locktest.OnEveryNode(t, servers, "x")

		// A holder that sees one flush before the next puts its key back on that node, and rightly keeps
		// the lock. So it is cut off until all the nodes have been flushed.
		for _, link := range links {
			link.Blackhole()
		}
		for _, s := range servers {
			do(t, s, "flushall")
		}
		for _, link := range links {
			link.Heal()
		}
		succeeds(t, h, rival.Mutex("x", anHour))
	})
}

// fill writes keys that are the first to be evicted under volatile-ttl, and as good as any under other policies.
func fill(ctx context.Context, s *testbed.Server) {
	s.Admin().Set(ctx, "filler:"+rand.Text(), strings.Repeat("x", 32<<10), 10*time.Second)
}

func TestHolderHearsOfItsEvictionBeforeTheLockIsServed(t *testing.T) {
	onBothClients(t, func(t *testing.T, connect connector) {
		s := start(t, cache...)
		h := lock(t, connect(t, s.Client()).Mutex("x"), anHour)
		rival := acquainted(t, connect(t, s.Client()))
		// The marker is kept, so that only the count of evictions shows the loss.
		do(t, s, "persist", "redlatch:epoch")
		for s.Admin().Type(t.Context(), "x").Val() != "none" {
			fill(t.Context(), s)
		}
		do(t, s, "config", "set", "maxmemory", "0")
		succeeds(t, h, rival.Mutex("x"))
	})
}

func TestCacheThatEvictsAllDayStillServes(t *testing.T) {
	t.Parallel()
	evictingAllDay := func() *testbed.Server {
		s := testbed.Start(t, "--maxmemory", "4mb", "--maxmemory-policy", "volatile-ttl")
		for s.Admin().InfoMap(t.Context(), "stats").Item("Stats", "evicted_keys") == "0" {
			fill(t.Context(), s)
		}
		go func() {
			for ; t.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
				fill(t.Context(), s)
			}
		}()
		return s
	}
	s := evictingAllDay()
	var w witness
	c := locktest.New(t, s.Client(), w.options()...)
	quorum := locktest.NewQuorum(t, []redis.UniversalClient{s.Client(), evictingAllDay().Client(), evictingAllDay().Client()})
	for _, l := range []redlatch.Locker{c.Mutex("a", redlatch.Fenced()), c.Semaphore("b", 2), c.RWMutex("c").Reader(), quorum.Mutex("d", redlatch.Fenced())} {
		h, err := l.TryLock(t.Context())
		locktest.Must(t, err)
		locktest.Must(t, h.Extend(t.Context(), time.Minute))
		unlock(t, h)
	}
	if w.pauses() != 3 || w.logged("maxmemory-policy noeviction") != 1 {
		t.Errorf("%d calls have waited, and the log is %s", w.pauses(), &w.log)
	}
}

func TestLeaseShorterThanTheLockDelayIsGranted(t *testing.T) {
	s := start(t)
	c := acquainted(t, locktest.New(t, s.Client()))
	do(t, s, "flushall")
	h, err := c.Mutex("x").TryLock(t.Context(), redlatch.Lease(600*time.Millisecond))
	locktest.Must(t, err)
	if left := time.Until(h.ValidUntil()); left > 600*time.Millisecond {
		t.Errorf("the hold has %v left", left)
	}
}

func TestSilentReplicaDoesNotKeepAHolderFromHearing(t *testing.T) {
	r := replicated(t)
	silent := r.AddReplica()
	h := lock(t, locktest.New(t, r.Primary.Client(), redlatch.WithReplicas(2, 2*time.Second)).Mutex("x"), anHour)
	rival := acquainted(t, locktest.New(t, r.Primary.Client(), redlatch.WithReplicas(1, time.Second)))
	silent.Link.Blackhole()
	do(t, r.Primary, "flushall")
	succeeds(t, h, rival.Mutex("x"))
}

func TestShortGuardOfABystanderShortensNobodyElsesWait(t *testing.T) {
	s := start(t)
	h := lock(t, locktest.New(t, s.Client()).Mutex("x"), anHour)
	bystander := acquainted(t, locktest.New(t, s.Client(), redlatch.WithRestartGuard(10*time.Millisecond)))
	rival := acquainted(t, locktest.New(t, s.Client()))
	do(t, s, "flushall")
	acquainted(t, bystander)
	succeeds(t, h, rival.Mutex("x"))
}
