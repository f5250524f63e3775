package conformance

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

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

func cluster(t *testing.T) deployment {
	c := testbed.StartCluster(t, 1)
	rdb := c.Client(func(o *redis.ClusterOptions) { o.PoolSize = poolSize })
	return deployment{primaries: c.Primaries(), nodes: []redis.UniversalClient{rdb}, forValkeyGo: []valkey.ClientOption{{InitAddress: c.Addrs}}}
}

var aclBlock = regexp.MustCompile("(?s)## ACL users.*?```text\n(.*?)```")

// startWithTheManualsACL starts a server whose user has the rules that
// docs/deployment.md gives, and must never be refused anything.
func startWithTheManualsACL(t *testing.T) *testbed.Server {
	page, err := os.ReadFile("../../docs/deployment.md")
	locktest.Must(t, err)
	s := testbed.StartACL(t, "app", "secret", string(aclBlock.FindSubmatch(page)[1]))
	t.Cleanup(func() {
		refusals, err := s.Admin().ACLLog(context.Background(), 128).Result()
		locktest.Must(t, err)
		for _, r := range refusals {
			// Both clients introduce themselves with CLIENT, and do without.
			if !strings.HasPrefix(r.Object, "client") {
				t.Errorf("the user was refused the %s %s", r.Reason, r.Object)
			}
		}
	})
	return s
}

func aclUser(t *testing.T) deployment { return direct(startWithTheManualsACL(t)) }

func TestManualsACLServesAnotherDatabaseAndAllButLockers(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	rdb := startWithTheManualsACL(t).Client(func(o *redis.Options) { o.DB = 1 })
	c := locktest.New(t, rdb, redlatch.WithPrefix("app:"))
	locktest.Must(t, rdb.Wait(ctx, 0, time.Millisecond).Err())

	ticket, err := locktest.Lock(t, ctx, c.Mutex("passed")).Transfer(ctx)
	locktest.Must(t, err)
	_, err = c.Resume(ctx, ticket)
	locktest.Must(t, err)
	_, err = c.Election("election").Campaign(ctx, "me")
	locktest.Must(t, err)
	broken := 0
	for status, err := range c.List(ctx, "") {
		locktest.Must(t, err)
		holders, err := c.Break(ctx, status)
		locktest.Must(t, err)
		broken += len(holders)
	}
	if broken != 2 {
		t.Errorf("%d of 2 locks were listed and broken", broken)
	}

	latch := c.Latch("latch")
	_, err = latch.Set(ctx, 1)
	locktest.Must(t, err)
	impatient, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	locktest.Is(t, latch.Wait(impatient), context.DeadlineExceeded)
	_, err = latch.CountDown(ctx)
	locktest.Must(t, err)
	locktest.Must(t, latch.Wait(ctx))
}
