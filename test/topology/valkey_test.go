package topology

import (
	"context"
	"errors"
	"os"
	"path/filepath"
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

func TestValkeyGoDropsAConnectionThatWasLeftInATransaction(t *testing.T) {
	t.Parallel()
	client := valkeybed.New(t, valkeybed.Like(testbed.Start(t).Client()))
	m := onValkeyGo(t, client).Mutex("x")
	cycle(t, m)
	locktest.Must(t, client.Dedicated(func(c valkey.DedicatedClient) error {
		return c.Do(context.Background(), c.B().Multi().Build()).Error()
	}))
	cycle(t, m)
}

func TestValkeyGoWaiterLeavesAServerThatCannotSave(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	admin, c := s.Admin(), onValkeyGo(t, valkeybed.New(t, valkeybed.Like(s.Client())))
	subscribers := func(name string) int64 {
		channel := "redisson_lock__channel:{" + name + "}"
		return admin.PubSubNumSub(t.Context(), channel).Val()[channel]
	}
	// The one that stays keeps the connection in use.
	leaving, leave := context.WithCancel(t.Context())
	defer leave()
	for name, ctx := range map[string]context.Context{"leaves": leaving, "stays": t.Context()} {
		locktest.Lock(t, t.Context(), locktest.New(t, s.Client()).Mutex(name))
		locktest.Go(ctx, c.Mutex(name))
		testbed.Eventually(t, locktest.Promptly, "a subscription", func() bool { return subscribers(name) > 0 })
	}

	locktest.Must(t, admin.ConfigSet(t.Context(), "save", "3600 1").Err())
	config := admin.ConfigGet(t.Context(), "d*").Val()
	locktest.Must(t, os.Mkdir(filepath.Join(config["dir"], config["dbfilename"]), 0o700))
	locktest.Must(t, admin.BgSave(t.Context()).Err())
	testbed.Eventually(t, locktest.Promptly, "MISCONF", func() bool { return admin.Ping(t.Context()).Err() != nil })
	leave()
	testbed.Eventually(t, locktest.Promptly, "the subscription to go", func() bool { return subscribers("leaves") == 0 })
}

// A renaming client puts a prefix before the key of a script, but not on its nodes' clients.
type renaming struct{ valkey.Client }

func (r renaming) Do(ctx context.Context, command valkey.Completed) valkey.ValkeyResult {
	if words := command.Commands(); words[0] == "eval" {
		command = r.B().Arbitrary(words[:3]...).Keys("app:" + words[3]).Build()
	}
	return r.Client.Do(ctx, command)
}

func TestValkeyGoClusterClientThatChangesKeysIsRefused(t *testing.T) {
	t.Parallel()
	client := valkeybed.New(t, valkey.ClientOption{InitAddress: testbed.StartCluster(t, 0).Addrs})
	invalid(t, onValkeyGo(t, renaming{client}).Mutex("x"), "changes keys")
}
