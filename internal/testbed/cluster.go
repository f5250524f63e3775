package testbed

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const slotCount = 16384

// A Cluster has shards with equal shares of the slots. Only Failover and AwaitElection change their primaries.
type Cluster struct {
	Addrs   []string // of Servers
	Servers []*Server

	t   TB
	ids map[*Server]string
}

// StartCluster starts three primaries with that many replicas each. All get
// args. It takes over two seconds, for which a new primary refuses writes.
func StartCluster(t TB, replicas int, args ...string) *Cluster {
	t.Helper()
	return StartShards(t, 3, replicas, args...)
}

// StartShards is StartCluster with any number of primaries.
func StartShards(t TB, shardCount, replicas int, args ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t, ids: map[*Server]string{}}
	args = append([]string{
		"--cluster-enabled", "yes",
		"--cluster-replica-no-failover", "yes",
		"--cluster-allow-replica-migration", "no",
		// CLUSTER SLOTS leaves out a replica that has not received anything.
		"--repl-ping-replica-period", "1",
	}, args...)
	for i := range shardCount * (1 + replicas) {
		s := StartNew(t, args...)
		c.Servers, c.Addrs = append(c.Servers, s), append(c.Addrs, s.Addr)
		c.ids[s], _ = s.do("cluster", "myid").Text()
		s.do("cluster", "set-config-epoch", i+1)
		if i < shardCount {
			first, last := i*slotCount/shardCount, (i+1)*slotCount/shardCount-1
			must(t, "assign slots", s.admin.ClusterAddSlotsRange(context.Background(), first, last).Err())
		}
	}
	c.awaitAgreement()
	for i, s := range c.Servers[shardCount:] {
		s.do("cluster", "replicate", c.ids[c.Servers[i%shardCount]])
	}
	for i, s := range c.Servers[shardCount:] {
		awaitSync(c.Servers[i%shardCount], s)
	}
	c.Settle()
	c.Mark("")
	return c
}

// Client returns a new cluster client with go-redis's default options, as
// changed by tweak. It is closed on cleanup.
func (c *Cluster) Client(tweak ...func(*redis.ClusterOptions)) *redis.ClusterClient {
	o := &redis.ClusterOptions{Addrs: slices.Clone(c.Addrs)}
	for _, f := range tweak {
		f(o)
	}
	client := redis.NewClusterClient(o)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Primaries returns the servers that now own slots, in the order of Servers.
func (c *Cluster) Primaries() []*Server {
	c.t.Helper()
	return c.where(func(n node) bool { return len(n.slots) > 0 })
}

// Replicas returns the servers that now replicate primary.
func (c *Cluster) Replicas(primary *Server) []*Server {
	c.t.Helper()
	return c.where(func(n node) bool { return n.primary == c.ids[primary] })
}

// Slot returns the hash slot of key.
func (c *Cluster) Slot(key string) int {
	c.t.Helper()
	slot, _ := running(c.t, c.Servers)[0].do("cluster", "keyslot", key).Int()
	return slot
}

// Owner returns the primary that owns key's slot. During a migration that is the source.
func (c *Cluster) Owner(key string) *Server {
	c.t.Helper()
	slot := c.Slot(key)
	owners := c.where(func(n node) bool {
		return slices.ContainsFunc(n.slots, func(r [2]int) bool { return r[0] <= slot && slot <= r[1] })
	})
	if len(owners) != 1 {
		c.t.Fatalf("testbed: slot %d has %d owners", slot, len(owners))
	}
	return owners[0]
}

// MigrateSlot moves key's slot, with all its keys, to another primary.
func (c *Cluster) MigrateSlot(key string) {
	c.t.Helper()
	c.BeginMigration(key)()
}

// BeginMigration starts to move key's slot to another primary, and stops after
// the first half of its keys in sorted order, rounded up. Until finish is
// called, clients get ASK or TRYAGAIN for keys that have moved or do not exist.
func (c *Cluster) BeginMigration(key string) (finish func()) {
	c.t.Helper()
	slot, source, primaries := c.Slot(key), c.Owner(key), c.Primaries()
	target := primaries[(slices.Index(primaries, source)+1)%len(primaries)]
	remaining := func() []string {
		keys, _ := source.do("cluster", "getkeysinslot", slot, 1<<20).StringSlice()
		slices.Sort(keys)
		return keys
	}
	move := func(keys []string) {
		if len(keys) == 0 {
			return
		}
		args := []any{"migrate", loopback, target.port, "", 0, patience.Milliseconds(), "replace", "keys"}
		for _, k := range keys {
			args = append(args, k)
		}
		source.do(args...)
	}

	target.do("cluster", "setslot", slot, "importing", c.ids[source])
	source.do("cluster", "setslot", slot, "migrating", c.ids[target])
	keys := remaining()
	move(keys[:(len(keys)+1)/2])
	return func() {
		c.t.Helper()
		Eventually(c.t, patience, "the slot's keys to move", func() bool {
			keys := remaining()
			move(keys)
			return len(keys) == 0
		})
		target.do("cluster", "setslot", slot, "node", c.ids[target])
		source.do("cluster", "setslot", slot, "node", c.ids[target])
		c.Settle()
	}
}

// Failover promotes a replica of primary, and returns it once every running
// node agrees. A running primary loses no write and becomes a replica in sync.
// A killed or paused one becomes a replica when it is back: call Settle then.
func (c *Cluster) Failover(primary *Server) *Server {
	c.t.Helper()
	replicas := c.Replicas(primary)
	if len(replicas) == 0 {
		c.t.Fatalf("testbed: %s has no replica to fail over to", primary.Addr)
	}
	promoted := running(c.t, replicas)[0]
	// These are the steps of a plain CLUSTER FAILOVER, less the election, which
	// cannot be repeated within twice the node timeout.
	graceful := primary.running()
	if graceful {
		awaitSync(primary, promoted)
		primary.do("client", "pause", patience.Milliseconds(), "write")
		awaitSync(primary, promoted)
	}
	promoted.do("cluster", "failover", "takeover")
	if graceful {
		Eventually(c.t, patience, primary.Addr+" to step down", func() bool { return primary.replication("role") == "slave" })
		primary.do("client", "unpause")
		awaitSync(promoted, primary)
	}
	c.Settle()
	return promoted
}

// AwaitElection lets the cluster notice that a primary is killed or paused, and
// returns once it has elected that one's replica by itself. Call Settle when the
// old primary is back.
func (c *Cluster) AwaitElection(primary *Server) {
	c.t.Helper()
	candidate := running(c.t, c.Replicas(primary))[0]
	set := func(timeout time.Duration, noFailover string) {
		for _, s := range running(c.t, c.Servers) {
			s.do("config", "set", "cluster-node-timeout", timeout.Milliseconds())
		}
		candidate.do("config", "set", "cluster-replica-no-failover", noFailover)
	}
	candidate.do("config", "set", "cluster-replica-validity-factor", 0)
	set(time.Second, "no")
	Eventually(c.t, patience, candidate.Addr+" to be elected", func() bool { return candidate.replication("role") == "master" })
	set(15*time.Second, "yes")
}

// Settle waits until all running nodes agree on roles and slots, and serve requests.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.awaitAgreement()
	ctx := context.Background()
	for _, s := range running(c.t, c.Servers) {
		// A MEET between nodes that know each other drops their link for a moment,
		// and a broadcast sent meanwhile is lost.
		Eventually(c.t, patience, "the cluster links of "+s.Addr, func() bool {
			return !strings.Contains(s.admin.ClusterNodes(ctx).Val(), "handshake") &&
				!slices.ContainsFunc(c.view(s), func(n node) bool { return !n.linked && n.server.running() })
		})
		Eventually(c.t, patience, "cluster_state:ok on "+s.Addr, func() bool {
			return strings.Contains(s.admin.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	}
}

func (c *Cluster) awaitAgreement() {
	c.t.Helper()
	up := running(c.t, c.Servers)
	var met time.Time
	Eventually(c.t, patience, "the cluster's nodes to agree", func() bool {
		first := c.view(up[0])
		differs := func(s *Server) bool { return !slices.EqualFunc(first, c.view(s), node.equal) }
		if len(first) == len(c.Servers) && !slices.ContainsFunc(up[1:], differs) {
			return true
		}
		// Gossip reaches one node a second. A MEET gives the peer the sender's
		// state at once, also if they know each other.
		if time.Since(met) > 500*time.Millisecond {
			for _, s := range up {
				for _, peer := range up {
					if peer != s {
						s.do("cluster", "meet", loopback, peer.port)
					}
				}
			}
			met = time.Now()
		}
		return false
	})
}

// A node is a line of CLUSTER NODES.
type node struct {
	server  *Server
	primary string   // its primary's id, or "-"
	slots   [][2]int // first and last of each range
	linked  bool
}

func (n node) equal(o node) bool {
	return n.server == o.server && n.primary == o.primary && slices.Equal(n.slots, o.slots)
}

// view returns the nodes that s knows, in the order of Servers.
func (c *Cluster) view(s *Server) []node {
	c.t.Helper()
	text, _ := s.do("cluster", "nodes").Text()
	lines := map[string][]string{}
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		lines[fields[0]] = fields
	}
	var nodes []node
	for _, server := range c.Servers {
		fields, known := lines[c.ids[server]]
		if !known {
			continue
		}
		n := node{server: server, primary: fields[3], linked: fields[7] == "connected"}
		for _, field := range fields[8:] {
			if field[0] == '[' {
				continue // a migration in progress
			}
			bounds := strings.Split(field, "-")
			first, _ := strconv.Atoi(bounds[0])
			last, _ := strconv.Atoi(bounds[len(bounds)-1])
			n.slots = append(n.slots, [2]int{first, last})
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (c *Cluster) where(keep func(node) bool) []*Server {
	c.t.Helper()
	var servers []*Server
	for _, n := range c.view(running(c.t, c.Servers)[0]) {
		if keep(n) {
			servers = append(servers, n.server)
		}
	}
	return servers
}
