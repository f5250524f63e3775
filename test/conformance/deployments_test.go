package conformance

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchvalkey"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// A deployment is running servers and Redis clients, which all the behaviours share.
type deployment struct {
	primaries []*testbed.Server
	nodes     []redis.UniversalClient
	// forValkeyGo says how valkey-go reaches each of the nodes, and valkeyGo has its clients if they are to be used.
	forValkeyGo []valkey.ClientOption
	valkeyGo    []valkey.Client
	options     []redlatch.ClientOption // what every Client needs
	polls       bool                    // it has no messages to wake a waiter with
}

func (d deployment) isQuorum() bool { return len(d.nodes) > 1 }

func (d deployment) connect(t *testing.T, onValkeyGo bool, opts ...redlatch.ClientOption) *redlatch.Client {
	if opts = append(opts, d.options...); d.polls {
		opts = append(opts, redlatch.WithPollOnly())
	}
	if onValkeyGo {
		open := func() (*redlatch.Client, error) { return redlatchvalkey.New(d.valkeyGo[0], opts...) }
		if d.isQuorum() {
			open = func() (*redlatch.Client, error) { return redlatchvalkey.NewQuorum(d.valkeyGo, opts...) }
		}
		c, err := open()
		locktest.Must(t, err)
		t.Cleanup(func() { c.Close() })
		return c
	} else if d.isQuorum() {
		return locktest.NewQuorum(t, d.nodes, opts...)
	}
	return locktest.New(t, d.nodes[0], opts...)
}

// poolSize lets hundreds of Clients share a pool without queueing behind WAIT.
const poolSize = 128

func direct(servers ...*testbed.Server) deployment {
	d := deployment{primaries: servers}
	for _, s := range servers {
		rdb := s.Client()
		d.nodes, d.forValkeyGo = append(d.nodes, rdb), append(d.forValkeyGo, valkeybed.Like(rdb))
	}
	return d
}

func standalone(t *testing.T) deployment { return direct(testbed.Start(t)) }

func overTLS(t *testing.T) deployment { return direct(testbed.StartTLS(t).Server) }

func quorum(t *testing.T) deployment {
	return direct(testbed.Start(t), testbed.Start(t), testbed.Start(t))
}

func sentinel(t *testing.T) deployment {
	s := testbed.StartSentinel(t)
	rdb := s.Client(func(o *redis.FailoverOptions) { o.PoolSize = poolSize })
	return deployment{
		primaries: []*testbed.Server{s.Primary}, nodes: []redis.UniversalClient{rdb},
		forValkeyGo: []valkey.ClientOption{{InitAddress: s.Addrs, Sentinel: valkey.SentinelOption{MasterSet: s.Name}}},
	}
}

// cluster also has the manual's ACL.
func cluster(t *testing.T) deployment { return clusterUser(t, 1) }

func clusterUser(t *testing.T, replicas int) deployment {
	c := testbed.StartCluster(t, replicas)
	for _, s := range c.Servers {
		limitToTheManual(t, s, true)
	}
	rdb := c.Client(func(o *redis.ClusterOptions) { o.PoolSize, o.Username, o.Password = poolSize, user, password })
	return deployment{
		primaries: c.Primaries(), nodes: []redis.UniversalClient{rdb},
		forValkeyGo: []valkey.ClientOption{{InitAddress: c.Addrs, Username: user, Password: password}},
	}
}

func aclUser(t *testing.T) deployment { return serverUser(t, 0) }

func serverUser(t *testing.T, database int) deployment {
	s := testbed.StartACL(t, user, password)
	limitToTheManual(t, s, false)
	return deployment{
		primaries: []*testbed.Server{s}, nodes: []redis.UniversalClient{s.Client(func(o *redis.Options) { o.DB = database })},
		// Without ForceSingleClient, valkey-go asks whether the server is part of a cluster.
		forValkeyGo: []valkey.ClientOption{{InitAddress: []string{s.Addr}, Username: user, Password: password, SelectDB: database}},
	}
}
