package topology

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchvalkey"
	"github.com/redlatch/redlatch/test/valkeybed"
)

func onValkeyGo(t *testing.T, client valkey.Client, opts ...redlatch.ClientOption) *redlatch.Client {
	c, err := redlatchvalkey.New(client, opts...)
	locktest.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestValkeyGoWaitsForTheReplicaHoweverItsClientIsSetUp(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*valkey.ClientOption){
		"defaults":   func(*valkey.ClientOption) {},
		"RESP2":      func(o *valkey.ClientOption) { o.AlwaysRESP2 = true },
		"pipelining": func(o *valkey.ClientOption) { o.AlwaysPipelining = true },
		"lifetime":   func(o *valkey.ClientOption) { o.ConnLifetime = 2 * time.Second },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testbed.StartReplicated(t)
			options := valkeybed.Like(r.Primary.Client())
			setUp(&options)
			c := onValkeyGo(t, valkeybed.New(t, options))
			excludes(t, c, locktest.New(t, r.Primary.Client()))
			locktest.Lock(t, t.Context(), c.Mutex("acknowledged"))
			if r.Replica.Admin().Exists(t.Context(), "acknowledged").Val() != 1 {
				t.Error("the replica does not have the grant")
			}
			r.Link.Blackhole()
			if _, err := c.Mutex("not").TryLock(t.Context()); !errors.Is(err, redlatch.ErrNotReplicated) {
				t.Errorf("without the replica: %v", err)
			}
		})
	}
}

func TestValkeyGoClientThatReadsFromReplicasLocksOnThePrimaryOrNotAtAll(t *testing.T) {
	r := replicated(t)
	configure(t, r.Replica, "replica-read-only", "no")
	connect := func(toReplicas func(valkey.Completed) bool) *redlatch.Client {
		return onValkeyGo(t, valkeybed.New(t, valkey.ClientOption{
			InitAddress: []string{r.Primary.Addr}, SendToReplicas: toReplicas,
			Standalone: valkey.StandaloneOption{ReplicaAddress: []string{r.Replica.Addr}},
		}))
	}
	locktest.Lock(t, t.Context(), connect(func(c valkey.Completed) bool { return c.IsReadOnly() }).Mutex("x"))
	locktest.Busy(t, locktest.New(t, r.Primary.Client()).Mutex("x"))
	unavailable(t, connect(func(valkey.Completed) bool { return true }).Mutex("y"), "replica")
}

func TestValkeyGoListsAClusterAndFollowsASlot(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	connect := func() *redlatch.Client {
		return onValkeyGo(t, valkeybed.New(t, valkey.ClientOption{InitAddress: cluster.Addrs[:1]}))
	}
	c := connect()
	var holds []*redlatch.Hold
	for _, name := range []string{"{a}", "b", "c"} {
		holds = append(holds, locktest.Lock(t, t.Context(), c.Mutex(name)))
	}
	waiter := locktest.Go(t.Context(), connect().Mutex("{a}"))
	listeningOnOwner(t, cluster, "{a}")
	cluster.MigrateSlot("{a}")
	listeningOnOwner(t, cluster, "{a}")
	listed := 0
	for _, err := range c.List(t.Context(), "") {
		locktest.Must(t, err)
		listed++
	}
	if listed != len(holds) {
		t.Errorf("%d locks are listed", listed)
	}
	unlock(t, holds[0])
	locktest.Granted(t, waiter)
}

func TestValkeyGoClientThatCannotServeIsNamed(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	client := valkeybed.New(t, valkeybed.Like(s.Client()))
	_, err := redlatchvalkey.New(nil)
	locktest.Is(t, err, redlatch.ErrInvalid)
	_, err = redlatchvalkey.New(client, redlatch.WithWatchdogLease(0))
	locktest.Is(t, err, redlatch.ErrInvalid)
	_, err = redlatchvalkey.NewQuorum([]valkey.Client{client, valkeybed.New(t, valkeybed.Like(s.Client()))})
	locktest.Mentions(t, err, "the same server")

	// A restart leaves dead connections in the pool, which are no outage.
	m := onValkeyGo(t, client, redlatch.WithRestartGuard(0)).Mutex("x")
	cycle(t, m)
	s.Restart()
	h, err := m.TryLock(t.Context())
	locktest.Must(t, err)
	unlock(t, h)

	client.Close()
	locktest.Mentions(t, locktest.Receive(t, locktest.Go(t.Context(), m)).Err, "closing")
}

func TestValkeyGoUsesAClusterNodeThatHasLeftAndComeBack(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 1)
	node := cluster.Owner("a")
	client := valkeybed.New(t, valkey.ClientOption{InitAddress: []string{cluster.Owner("b").Addr}})
	m := onValkeyGo(t, client).Mutex("a")
	cycle(t, m)
	node.Kill()
	_, err := m.TryLock(t.Context(), redlatch.Wait(200*time.Millisecond))
	locktest.Is(t, err, redlatch.ErrUnavailable)
	cluster.AwaitElection(node)
	testbed.Eventually(t, time.Minute, "valkey-go to drop the node", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		client.Do(ctx, client.B().Get().Key("a").Build())
		return client.Nodes()[node.Addr] == nil
	})
	cycle(t, m)

	node.Restart()
	cluster.Settle()
	cluster.Failover(cluster.Owner("a"))
	if cluster.Owner("a") != node {
		t.Fatal("the node has not got its slots back")
	}
	cycle(t, m)
}

func leaveInATransaction(t *testing.T, client valkey.Client) {
	locktest.Must(t, client.Dedicated(func(c valkey.DedicatedClient) error {
		return c.Do(context.Background(), c.B().Multi().Build()).Error()
	}))
}

func TestValkeyGoDropsAConnectionThatWasLeftInATransaction(t *testing.T) {
	t.Parallel()
	client := valkeybed.New(t, valkeybed.Like(testbed.Start(t).Client()))
	m := onValkeyGo(t, client).Mutex("x")
	cycle(t, m)
	leaveInATransaction(t, client)
	cycle(t, m)
}

// A careless client leaves a transaction open just before one connection is dedicated.
type careless struct {
	valkey.Client
	t     *testing.T
	armed atomic.Bool
}

func (c *careless) Dedicate() (valkey.DedicatedClient, func()) {
	if !c.armed.Swap(false) {
		return c.Client.Dedicate()
	}
	conn, release := c.Client.Dedicate()
	err := conn.Do(context.Background(), conn.B().Multi().Build()).Error()
	if err != nil {
		c.t.Error(err)
	}
	return conn, release
}

func TestValkeyGoDoesNotSubscribeInsideATransaction(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	client := &careless{Client: valkeybed.New(t, valkeybed.Like(s.Client())), t: t}
	c := onValkeyGo(t, client)
	latch := c.Latch("latch")
	_, err := latch.Set(t.Context(), 1)
	locktest.Must(t, err)
	_, err = latch.Count(t.Context())
	locktest.Must(t, err)

	client.armed.Store(true)
	go func() { _ = latch.Wait(t.Context()) }()
	awaitSubscribers(t, s, "redisson_countdownlatch__channel__{latch}", 1)
}

func awaitSubscribers(t *testing.T, s *testbed.Server, channel string, n int64) {
	t.Helper()
	testbed.Eventually(t, locktest.Promptly, fmt.Sprint(n, " subscribers to ", channel), func() bool {
		plain, sharded := s.Admin().PubSubNumSub(t.Context(), channel), s.Admin().PubSubShardNumSub(t.Context(), channel)
		return plain.Err() == nil && plain.Val()[channel]+sharded.Val()[channel] == n
	})
}

func mutexChannel(name string) string { return "redisson_lock__channel:" + name }

func TestValkeyGoGivesUpAChannelWithoutAGapInTheOthers(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	c, other := onValkeyGo(t, valkeybed.New(t, valkeybed.Like(p.Client()))), locktest.New(t, s.Client())
	held := locktest.Lock(t, t.Context(), other.Mutex("{stays}"))
	locktest.Lock(t, t.Context(), other.Mutex("{leaves}"))
	leaving, leave := context.WithCancel(t.Context())
	defer leave()
	staying := locktest.Go(t.Context(), c.Mutex("{stays}"))
	locktest.Go(leaving, c.Mutex("{leaves}"))
	awaitSubscribers(t, s, mutexChannel("{stays}"), 1)
	awaitSubscribers(t, s, mutexChannel("{leaves}"), 1)

	leave()
	testbed.Eventually(t, locktest.Promptly, "the channel to be given up", func() bool {
		counts := s.Admin().PubSubNumSub(t.Context(), mutexChannel("{stays}"), mutexChannel("{leaves}")).Val()
		if counts[mutexChannel("{stays}")] == 0 {
			t.Fatal("the waiter that stays has no subscription")
		}
		return counts[mutexChannel("{leaves}")] == 0
	})
	if n := p.Count(testbed.Command("unsubscribe")); n > 0 {
		t.Errorf("UNSUBSCRIBE, whose refusal makes valkey-go panic, was sent %d times", n)
	}
	unlock(t, held)
	locktest.Granted(t, staying)
}

func TestValkeyGoReplacesASilentSubscriberUnderRESP2(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	options := valkeybed.Like(p.Client())
	options.AlwaysRESP2, options.ConnWriteTimeout = true, time.Hour // Its own check of a connection would take that long.
	locktest.Lock(t, t.Context(), locktest.New(t, s.Client()).Mutex("x"))
	locktest.Go(t.Context(), onValkeyGo(t, valkeybed.New(t, options)).Mutex("x"))
	testbed.Eventually(t, locktest.Promptly, "a subscriber", func() bool { return p.SilenceSubscribers() > 0 })
	testbed.Eventually(t, locktest.Promptly, "another subscriber", func() bool { return p.Subscribers() > 0 })
}

// valkey-go sends a whole pipeline of subscriptions again if one of them may succeed later.
func TestValkeyGoSubscribesWhenOneChannelIsTurnedAwayOnce(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	news := func(r testbed.Request) bool { return r.Name() == "subscribe" && strings.HasSuffix(r[1], "news") }
	refusal := p.RejectOnce(news, "LOADING Redis is loading the dataset in memory")
	locktest.Lock(t, t.Context(), locktest.New(t, s.Client()).Mutex("x"))
	locktest.Go(t.Context(), onValkeyGo(t, valkeybed.New(t, valkeybed.Like(p.Client()))).Mutex("x"))
	awaitSubscribers(t, s, "x{x}:redlatch:news", 1)
	if refusal.Hits() != 1 {
		t.Error("no subscription was turned away")
	}
}
