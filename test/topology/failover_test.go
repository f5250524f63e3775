package topology

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// A failover is a deployment whose primary for the hash tag {x} can be made a replica.
type failover struct {
	options valkey.ClientOption
	goRedis func() *redis.Client // if it is set, the calls are made on this and not on valkey-go
	primary func() *testbed.Server
	other   func(...redlatch.ClientOption) *redlatch.Client // on the primary of the moment
	happen  func(clients []valkey.Client)
}

// everyCallFollows gives each of firstCalls a client of its own, with the guard and without. After the
// failover the old primary hears nothing of the new one, so a read that stays there is found out.
func everyCallFollows(t *testing.T, f failover) {
	noReplica := redlatch.WithReplicas(0, 0)
	before, old := f.other(), f.primary()
	scenes, calls := make(map[string]*scene), make(map[string]func())
	var clients []valkey.Client
	for name, prepare := range firstCalls {
		for _, guard := range [][]redlatch.ClientOption{nil, {redlatch.WithRestartGuard(0)}} {
			name := fmt.Sprintf("%s/Guard=%v", name, guard == nil)
			opts := slices.Concat(guard, []redlatch.ClientOption{noReplica})
			var locks *redlatch.Client
			if f.goRedis != nil {
				locks = locktest.New(t, f.goRedis(), opts...)
			} else {
				clients = append(clients, valkeybed.New(t, f.options))
				locks = onValkeyGo(t, clients[len(clients)-1], opts...)
			}
			cycle(t, locks.Mutex("{x}first"))
			scenes[name] = &scene{t: t, ctx: t.Context(), name: "{x}" + name, locks: locks, before: before, primary: f.primary}
			calls[name] = prepare(scenes[name])
		}
	}

	f.happen(clients)
	configure(t, old, "masterauth", "wrong")
	locktest.Must(t, f.primary().Admin().ClientKillByFilter(t.Context(), "type", "replica").Err())
	after := f.other(noReplica)
	var running sync.WaitGroup
	places := make(chan struct{}, 4) // A crowd would use up the calls' time on a loaded machine.
	for name, call := range calls {
		places <- struct{}{}
		running.Go(func() {
			defer func() { <-places }()
			t.Run(name, func(t *testing.T) {
				scenes[name].t, scenes[name].after = t, after
				call()
			})
		})
	}
	running.Wait()
}

// swapRoles has the primary hand over with FAILOVER, which closes no client's connection.
func swapRoles(t *testing.T, r *testbed.Replicated) {
	locktest.Must(t, r.Primary.Admin().Do(t.Context(), "failover").Err())
	testbed.Eventually(t, locktest.Promptly, "the roles to be swapped", func() bool {
		info := r.Primary.Admin().InfoMap(t.Context(), "replication")
		return info.Item("Replication", "master_link_status") == "up" && info.Item("Replication", "master_failover_state") == "no-failover"
	})
	r.Primary, r.Replica = r.Replica, r.Primary
}

// byCommand is a failover by FAILOVER, after which moved is called.
func byCommand(t *testing.T, r *testbed.Replicated, options valkey.ClientOption, moved func()) failover {
	return failover{
		options: options,
		primary: func() *testbed.Server { return r.Primary },
		other: func(opts ...redlatch.ClientOption) *redlatch.Client {
			return locktest.New(t, r.Primary.Client(), opts...)
		},
		happen: func([]valkey.Client) { swapRoles(t, r); moved() },
	}
}

func TestValkeyGoFollowsAnAddressWithEveryCall(t *testing.T) {
	r := replicated(t)
	address := r.Primary.Relay()
	everyCallFollows(t, byCommand(t, r, valkeybed.Like(address.Client()), func() { address.MoveTo(r.Primary) }))
}

func TestGoRedisFollowsAnAddressWithEveryCall(t *testing.T) {
	r := replicated(t)
	address := r.Primary.Relay()
	f := byCommand(t, r, valkey.ClientOption{}, func() { address.MoveTo(r.Primary) })
	f.goRedis = func() *redis.Client { return address.Client() }
	everyCallFollows(t, f)
}

func TestValkeyGoFollowsSentinelWithEveryCall(t *testing.T) {
	t.Parallel()
	s := testbed.StartSentinel(t)
	everyCallFollows(t, failover{
		options: valkey.ClientOption{InitAddress: s.Addrs, Sentinel: valkey.SentinelOption{MasterSet: s.Name}},
		primary: func() *testbed.Server { return s.Primary },
		other: func(opts ...redlatch.ClientOption) *redlatch.Client {
			return locktest.New(t, s.Primary.Client(), opts...)
		},
		happen: func(clients []valkey.Client) {
			s.Failover()
			for _, client := range clients {
				testbed.Eventually(t, locktest.Promptly, "valkey-go to hear of it", func() bool { return client.Nodes()[s.Primary.Addr] != nil })
			}
		},
	})
}

func TestValkeyGoFollowsAClustersFailoverWithEveryCall(t *testing.T) {
	cluster := clustered(t, 1)
	primary := cluster.Owner("{x}")
	everyCallFollows(t, failover{
		options: valkey.ClientOption{InitAddress: cluster.Addrs},
		primary: func() *testbed.Server { return primary },
		other: func(opts ...redlatch.ClientOption) *redlatch.Client {
			return locktest.New(t, cluster.Client(), opts...)
		},
		happen: func([]valkey.Client) { primary = cluster.Failover(primary) },
	})
}
