package topology

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func clustered(t *testing.T, replicas int) *testbed.Cluster {
	t.Parallel()
	return testbed.StartCluster(t, replicas)
}

// listening waits until s has a subscriber for the mutex with a hash tag in its name.
func listening(t *testing.T, s *testbed.Server, name string, sharded bool) {
	t.Helper()
	channel, count := "redisson_lock__channel:"+name, s.Admin().PubSubNumSub
	if sharded {
		count = s.Admin().PubSubShardNumSub
	}
	testbed.Eventually(t, 2*locktest.Promptly, "a subscriber to "+channel+" on "+s.Addr, func() bool {
		return count(t.Context(), channel).Val()[channel] == 1
	})
}

// listeningOnOwner expects sharded pub/sub wherever the server has it.
func listeningOnOwner(t *testing.T, c *testbed.Cluster, name string) {
	t.Helper()
	owner := c.Owner(name)
	listening(t, owner, name, owner.Major >= 7)
}

func TestHoldersAndWaitersComeThroughAClusterFailover(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		strike   func(*testbed.Server)
		readOnly bool
	}{
		"Planned":                      {strike: func(*testbed.Server) {}},
		"PlannedWithReadsFromReplicas": {strike: func(*testbed.Server) {}, readOnly: true},
		"PrimaryKilled":                {strike: (*testbed.Server).Kill},
		"PrimaryFrozen":                {strike: (*testbed.Server).Pause},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := clustered(t, 1)
			connect := func() *redlatch.Client {
				return locktest.New(t, cluster.Client(func(o *redis.ClusterOptions) { o.ReadOnly = test.readOnly }))
			}
			c := contend(t, connect(), connect())
			primary := cluster.Owner("{x}")
			test.strike(primary)
			cluster.Failover(primary)
			listeningOnOwner(t, cluster, "{x}mutex")
			c.finish(t)
		})
	}
}

func TestEachShardWaitsForItsOwnReplica(t *testing.T) {
	cluster := clustered(t, 1)
	c := locktest.New(t, cluster.Client())
	// The slot map is read now, or it might be asked of the paused node.
	unlock(t, locktest.Lock(t, t.Context(), c.Mutex("b")))
	cluster.Replicas(cluster.Owner("a"))[0].Pause()
	notReplicated(t, c.Mutex("a"))
	unlock(t, locktest.Lock(t, t.Context(), redlatch.All(c.Mutex("b"), c.Mutex("c"))))
}

func TestHoldersAndWaitersComeThroughSlotMigration(t *testing.T) {
	cluster := clustered(t, 0)
	c := contend(t, locktest.New(t, cluster.Client()), locktest.New(t, cluster.Client()))
	finish := cluster.BeginMigration("{x}")
	// Some locks are now apart from their side keys, or not where they are looked for.
	var attempts []<-chan locktest.Attempt
	for _, rival := range c.rivals {
		attempts = append(attempts, locktest.Go(t.Context(), rival, redlatch.Wait(lease/3)))
	}
	for _, attempt := range attempts {
		if locktest.Receive(t, attempt).Err == nil {
			t.Error("a lock got a second holder while its slot was half moved")
		}
	}
	finish()
	listeningOnOwner(t, cluster, "{x}mutex")
	c.finish(t)
}

func TestReaderIsNotTakenForDeadWhenOnlyItsLeaseHasMoved(t *testing.T) {
	const name = "~x" // It sorts after the key of the reader's lease, which so moves first.
	cluster := clustered(t, 0)
	rw := locktest.New(t, cluster.Client()).RWMutex(name)
	read := locktest.Lock(t, t.Context(), rw.Reader())
	finish := cluster.BeginMigration(name)
	_, err := rw.Writer().TryLock(t.Context(), redlatch.Wait(lease/3))
	locktest.Is(t, err, redlatch.ErrUnavailable)
	finish()
	locktest.Busy(t, rw.Writer())
	unlock(t, read)
}

func TestWaitersOnManySlotsShareOneSubscriberForEachShard(t *testing.T) {
	cluster := clustered(t, 0)
	holder := locktest.New(t, cluster.Client(), redlatch.WithPollOnly()) // It would listen for revocations.
	waiter := locktest.New(t, cluster.Client())
	var names []string
	var holds []*redlatch.Hold
	var attempts []<-chan locktest.Attempt
	for i := range 30 {
		name := "{" + strconv.Itoa(i) + "}"
		names = append(names, name)
		holds = append(holds, locktest.Lock(t, t.Context(), holder.Mutex(name)))
		attempts = append(attempts, locktest.Go(t.Context(), waiter.Mutex(name)))
	}
	subscribers := func(want int) {
		t.Helper()
		for _, s := range cluster.Primaries() {
			testbed.Eventually(t, locktest.Promptly, strconv.Itoa(want)+" subscriber connections on "+s.Addr, func() bool {
				list, err := s.Admin().Do(t.Context(), "client", "list", "type", "pubsub").Text()
				return err == nil && strings.Count(list, "\n") == want
			})
		}
	}
	allListen := func() {
		t.Helper()
		for _, name := range names {
			listeningOnOwner(t, cluster, name)
		}
		subscribers(1)
	}

	allListen()
	for _, s := range cluster.Primaries() {
		locktest.Must(t, s.Admin().ClientKillByFilter(t.Context(), "type", "pubsub").Err())
	}
	cluster.MigrateSlot(names[0])
	allListen()

	for i, h := range holds {
		unlock(t, h)
		unlock(t, locktest.Granted(t, attempts[i]))
	}
	subscribers(0)
}

func TestPlainClientOnAClusterNodeFailsAtOnce(t *testing.T) {
	cluster := clustered(t, 0)
	m := locktest.New(t, cluster.Owner("a").Client()).Mutex("b")
	locktest.Is(t, locktest.Receive(t, locktest.Go(t.Context(), m)).Err, redlatch.ErrUnavailable)
}
