package topology

import (
	"context"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about go-redis's types of client, and what applications wrap them in.

// traced is a wrapper as tracing libraries make them.
type traced struct{ redis.UniversalClient }

// hidden does not show what it wraps. No field of it is a client, since the
// embedded one has Close twice.
type (
	hidden    struct{ ambiguous }
	ambiguous struct {
		redis.UniversalClient
		io.Closer
	}
)

func (h hidden) Close() error { return h.UniversalClient.Close() }

var wrappers = map[string]func(redis.UniversalClient) redis.UniversalClient{
	"Bare":    func(c redis.UniversalClient) redis.UniversalClient { return c },
	"Wrapped": func(c redis.UniversalClient) redis.UniversalClient { return traced{c} },
	"Twice":   func(c redis.UniversalClient) redis.UniversalClient { return &traced{traced{c}} },
	"Hidden":  func(c redis.UniversalClient) redis.UniversalClient { return hidden{ambiguous{UniversalClient: c}} },
}

// excludes checks that each of many names, taken in one batch, is busy for other.
func excludes(t *testing.T, c, other *redlatch.Client) {
	t.Helper()
	const names = 40
	for range 2 { // The second time, the client may merge calls.
		h := locktest.Lock(t, t.Context(), distinct(c, names))
		for i := range names {
			locktest.Busy(t, other.Mutex("name:"+strconv.Itoa(i)))
		}
		unlock(t, h)
	}
}

func TestClientThatCouldGiveTwoHoldersIsRefusedHoweverItIsWrapped(t *testing.T) {
	t.Parallel()
	a, b := testbed.Start(t), testbed.Start(t)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": a.Addr, "b": b.Addr}})
	defer ring.Close()
	for _, wrap := range wrappers {
		refusesClient(t, wrap(ring), "two holders", a.Client(), b.Client())
	}
}

// refusesClient checks that rdb is refused alone, and in a quorum with others.
func refusesClient(t *testing.T, rdb redis.UniversalClient, cause string, others ...redis.UniversalClient) {
	t.Helper()
	_, err := redlatch.New(rdb)
	locktest.Is(t, err, redlatch.ErrInvalid)
	locktest.Mentions(t, err, "pass ", cause)
	_, err = redlatch.NewQuorum(append(others, rdb))
	locktest.Is(t, err, redlatch.ErrInvalid)
}

func TestClientForOnePrimaryExcludesHoweverItIsWrapped(t *testing.T) {
	t.Parallel()
	s := testbed.StartSentinel(t)
	other := locktest.New(t, s.Primary.Client())
	for _, wrap := range wrappers {
		excludes(t, locktest.New(t, wrap(s.Primary.Client())), other)
		excludes(t, locktest.New(t, wrap(s.Client())), other)
	}
}

func TestSentinelClientThatReadsFromReplicasLocksOnThePrimaryOrNotAtAll(t *testing.T) {
	t.Parallel()
	s := testbed.StartSentinel(t, "--replica-read-only", "no")
	routed := redis.NewFailoverClusterClient(&redis.FailoverOptions{MasterName: s.Name, SentinelAddrs: s.Addrs, RouteRandomly: true})
	defer routed.Close()
	other := locktest.New(t, s.Primary.Client())
	excludes(t, locktest.New(t, routed), other)
	excludes(t, locktest.New(t, traced{routed}), other)

	replicaOnly := s.Client(func(o *redis.FailoverOptions) { o.ReplicaOnly = true })
	testbed.Eventually(t, locktest.Promptly, "the sentinels to offer the replica", func() bool {
		return replicaOnly.InfoMap(t.Context(), "replication").Item("Replication", "role") == "slave" ||
			s.Primary.Admin().ClientKillByFilter(t.Context(), "id", strconv.FormatInt(replicaOnly.ClientID(t.Context()).Val(), 10)).Err() != nil
	})
	unavailable(t, locktest.New(t, replicaOnly).Mutex("x"), "replica")
}

func TestClusterClientExcludesOrIsRefusedHoweverItIsWrapped(t *testing.T) {
	cluster := clustered(t, 1)
	other := locktest.New(t, cluster.Client())
	for name, wrap := range wrappers {
		rdb := wrap(cluster.Client(func(o *redis.ClusterOptions) { o.RouteRandomly = true }))
		if name != "Hidden" {
			excludes(t, locktest.New(t, rdb), other)
			continue
		}
		_, err := redlatch.New(rdb)
		locktest.Is(t, err, redlatch.ErrInvalid)
		locktest.Mentions(t, err, "pass the client that it wraps")
	}
	rdb := cluster.Client()
	excludes(t, locktest.New(t, struct {
		hidden
		router
	}{hidden{ambiguous{UniversalClient: rdb}}, rdb}), other)
}

// A router has the methods that a wrapper which hides a cluster client must pass on.
type router interface {
	MasterForKey(context.Context, string) (*redis.Client, error)
	ForEachMaster(context.Context, func(context.Context, *redis.Client) error) error
	ReloadState(context.Context)
}

// A prefixer is a hook that puts "tenant:" before the keys of scripts, or before
// only so many of them.
type prefixer struct{ most int }

var prefixAll = prefixer{most: 1 << 20}

func (p prefixer) change(cmd redis.Cmder) {
	if args := cmd.Args(); cmd.Name() == "eval" || cmd.Name() == "evalsha" {
		for i := range min(args[2].(int), p.most) {
			args[3+i] = "tenant:" + args[3+i].(string)
		}
	}
}

func (prefixer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (p prefixer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		p.change(cmd)
		return next(ctx, cmd)
	}
}

func (p prefixer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		for _, cmd := range cmds {
			p.change(cmd)
		}
		return next(ctx, cmds)
	}
}

func hooked(rdb redis.UniversalClient, hook redis.Hook) redis.UniversalClient {
	rdb.AddHook(hook)
	return rdb
}

func TestClusterClientWhoseHookChangesKeysIsRefused(t *testing.T) {
	cluster := clustered(t, 0)
	for _, rdb := range []redis.UniversalClient{hooked(cluster.Client(), prefixAll), traced{hooked(cluster.Client(), prefixAll)}} {
		invalid(t, locktest.New(t, rdb).Mutex("{x}job"), "changes keys", "WithPrefix")
	}
	for _, s := range cluster.Servers {
		locktest.Empty(t, s)
	}
	cycle(t, locktest.New(t, hooked(cluster.Client(), prefixer{})).Mutex("{x}job"))
}

func TestHookThatPrefixesKeysSharesLocksWithThatPrefix(t *testing.T) {
	t.Parallel()
	for name, hook := range map[string]prefixer{"EveryKey": prefixAll, "FirstKeyOnly": {most: 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.Start(t)
			c, other := locktest.New(t, hooked(s.Client(), hook)), locktest.New(t, s.Client(), redlatch.WithPrefix("tenant:"))
			excludes(t, c, other)
			contend(t, c, other).finish(t)
			contend(t, other, c).finish(t)
		})
	}
}

// wokenByMessage checks that a waiter of each kind gets in long before its next
// poll, which comes 875 ms or more after an ask. A loaded machine may need several rounds.
func wokenByMessage(t *testing.T, holder, waiter *redlatch.Client) {
	t.Helper()
	for kind, l := range everyKind(holder, "") {
		testbed.Eventually(t, 2*locktest.Promptly, "a waiter for the "+kind+" to be woken at once", func() bool {
			h := locktest.Lock(t, t.Context(), l)
			attempt := locktest.Go(t.Context(), rivals(waiter, "")[kind])
			locktest.Queued(t, holder, kind, 1)
			<-time.After(200 * time.Millisecond) // It subscribes, and asks once more.
			unlock(t, h)
			released := time.Now()
			defer unlock(t, locktest.Granted(t, attempt))
			return time.Since(released) < 200*time.Millisecond
		})
	}
}

func TestClientsThatExcludeEachOtherWakeEachOther(t *testing.T) {
	t.Parallel()
	hook := func(t *testing.T, s *testbed.Server) *redlatch.Client {
		return locktest.New(t, hooked(s.Client(), prefixAll))
	}
	prefix := func(t *testing.T, s *testbed.Server) *redlatch.Client {
		return locktest.New(t, s.Client(), redlatch.WithPrefix("tenant:"))
	}
	for name, pair := range map[string][2]func(*testing.T, *testbed.Server) *redlatch.Client{
		"HookWakesHook": {hook, hook}, "HookWakesPrefix": {hook, prefix}, "PrefixWakesHook": {prefix, hook},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.Start(t)
			wokenByMessage(t, pair[0](t, s), pair[1](t, s))
		})
	}
}
