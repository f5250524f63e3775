package conformance

import (
	"context"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// A deployment is running servers and go-redis clients, which all the behaviours share.
type deployment struct {
	primaries []*testbed.Server
	nodes     []redis.UniversalClient
}

func (d deployment) isQuorum() bool { return len(d.nodes) > 1 }

func (d deployment) connect(t *testing.T, opts ...redlatch.ClientOption) *redlatch.Client {
	if d.isQuorum() {
		return locktest.NewQuorum(t, d.nodes, opts...)
	}
	return locktest.New(t, d.nodes[0], opts...)
}

// poolSize lets hundreds of Clients share a pool without queueing behind WAIT.
const poolSize = 128

func direct(servers ...*testbed.Server) deployment {
	d := deployment{primaries: servers}
	for _, s := range servers {
		d.nodes = append(d.nodes, s.Client())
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
	return deployment{[]*testbed.Server{s.Primary}, []redis.UniversalClient{rdb}}
}

func cluster(t *testing.T) deployment {
	c := testbed.StartCluster(t, 1)
	rdb := c.Client(func(o *redis.ClusterOptions) { o.PoolSize = poolSize })
	return deployment{c.Primaries(), []redis.UniversalClient{rdb}}
}

// aclUser may do only what locks under the prefix "app:" need on a server
// without replicas, and must never be refused anything.
func aclUser(t *testing.T) deployment {
	s := testbed.StartACL(t, "app", "secret",
		"~app:* ~{app:* ~redisson_lock_token:{app:*",
		"&app:* &redisson_lock__channel:{app:* &redisson_rwlock:{app:*",
		"+eval +evalsha +info +ping +subscribe +unsubscribe +publish +pubsub|numsub",
		"+time +exists +type +del +pttl +pexpire +get +set",
		"+hset +hget +hdel +hexists +hlen +hkeys +hvals +hgetall +hrandfield",
		"+zadd +zrem +zrange +zrangebyscore +zscore")
	t.Cleanup(func() {
		refusals, err := s.Admin().ACLLog(context.Background(), 128).Result()
		locktest.Must(t, err)
		for _, r := range refusals {
			// go-redis introduces itself with CLIENT, and does without.
			if !strings.HasPrefix(r.Object, "client") {
				t.Errorf("the user was refused the %s %s", r.Reason, r.Object)
			}
		}
	})
	return direct(s)
}
