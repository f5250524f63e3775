package testbed

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// acknowledgements writes key and returns how many replicas confirm it in time.
func acknowledgements(t *testing.T, s *Server, key string, timeout time.Duration) int64 {
	t.Helper()
	conn := s.Admin().Conn()
	defer conn.Close()
	check(t, conn.Set(t.Context(), key, "v", 0).Err())
	n, err := conn.Wait(t.Context(), 1, timeout).Result()
	check(t, err)
	return n
}

func TestPromotedReplicaHasOnlyWhatCrossedTheLink(t *testing.T) {
	t.Parallel()
	r, ctx := StartReplicated(t), t.Context()
	equal(t, "acknowledgements", acknowledgements(t, r.Primary, "early", patience), 1)
	r.Link.Blackhole()
	equal(t, "acknowledgements", acknowledgements(t, r.Primary, "delayed", 100*time.Millisecond), 0)
	r.Link.Heal()
	r.AwaitSync()
	r.Link.Refuse()
	r.Link.Cut()
	equal(t, "acknowledgements", acknowledgements(t, r.Primary, "lost", 100*time.Millisecond), 0)

	r.Promote()
	equal(t, "keys kept", r.Replica.Admin().Exists(ctx, "early", "delayed").Val(), 2)
	equal(t, "the lost key is free", r.Replica.Admin().SetNX(ctx, "lost", 1, 0).Val(), true)
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	s, ctx := StartSentinel(t), t.Context()
	rdb, first := s.Client(), s.Primary
	equal(t, "counter", rdb.Incr(ctx, "n").Val(), 1)

	s.Failover()
	equal(t, "replica", s.Replica, first)
	equal(t, "counter", rdb.Incr(ctx, "n").Val(), 2)
	equal(t, "acknowledgements", acknowledgements(t, s.Primary, "k", patience), 1)

	s.Primary.Kill()
	s.Failover()
	equal(t, "primary", s.Primary, first)
	equal(t, "counter", rdb.Incr(ctx, "n").Val(), 3)
	s.Replica.Restart()
	equal(t, "acknowledgements", acknowledgements(t, s.Primary, "k", patience), 1)
}

func TestClusterMigration(t *testing.T) {
	t.Parallel()
	c, ctx := StartCluster(t, 0), t.Context()
	equal(t, "primaries", len(c.Primaries()), 3)
	rdb, source := c.Client(), c.Owner("k")
	check(t, rdb.MSet(ctx, "{k}a", 1, "{k}b", 2).Err())

	finish := c.BeginMigration("k")
	failsWith(t, source.Admin().Get(ctx, "{k}a").Err(), "ASK")
	equal(t, "the key left behind", source.Admin().Get(ctx, "{k}b").Val(), "2")
	finish()
	failsWith(t, source.Admin().Get(ctx, "{k}b").Err(), "MOVED")
	equal(t, "keys moved", c.Owner("k").Admin().Exists(ctx, "{k}a", "{k}b").Val(), 2)

	c.MigrateSlot("k")
	c.MigrateSlot("k")
	equal(t, "owner after a full circle", c.Owner("k"), source)
	equal(t, "keys", rdb.Exists(ctx, "{k}a", "{k}b").Val(), 2)
}

func TestClusterFailover(t *testing.T) {
	t.Parallel()
	c, ctx := StartCluster(t, 1), t.Context()
	c.MigrateSlot("n")
	rdb := c.Client(func(o *redis.ClusterOptions) { o.ReadTimeout = patience })
	for i := range int64(3) {
		equal(t, "counter", rdb.Incr(ctx, "n").Val(), i+1)
		old := c.Owner("n")
		promoted := c.Failover(old)
		equal(t, "owner", c.Owner("n"), promoted)
		equal(t, "replica", c.Replicas(promoted)[0], old)
	}

	old := c.Owner("n")
	old.Kill()
	promoted := c.Failover(old)
	equal(t, "counter", c.Client().Incr(ctx, "n").Val(), 4)
	old.Restart()
	c.Settle()
	equal(t, "replica", c.Replicas(promoted)[0], old)
	equal(t, "acknowledgements", acknowledgements(t, promoted, "n", patience), 1)
}
