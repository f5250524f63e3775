package testbed

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Sentinel is a primary and a replica, watched by three sentinels. These wait
// an hour before they call a server dead, so only these methods change the roles.
type Sentinel struct {
	Name             string   // the primary's name to the sentinels
	Addrs            []string // of the sentinels
	Sentinels        []*Server
	Primary, Replica *Server // swapped by Failover

	t TB
}

// StartSentinel returns once the replica acknowledges writes. The primary and
// the replica get args.
func StartSentinel(t TB, args ...string) *Sentinel {
	t.Helper()
	s := &Sentinel{t: t, Name: "testbed", Primary: Start(t, args...), Replica: Start(t, args...)}
	s.Replica.follow(s.Primary.port)
	awaitSync(s.Primary, s.Replica)
	s.Primary.Mark("") // Its replication id has changed with its first replica.

	for range 3 {
		node := newServer(t)
		s.Sentinels, s.Addrs = append(s.Sentinels, node), append(s.Addrs, node.Addr)
	}
	for _, node := range s.Sentinels {
		node.args = []string{node.writeFile("sentinel.conf", s.config(node)), "--sentinel"}
		node.launch()
	}
	return s
}

// config names the other sentinels, which saves the seconds that discovery takes.
func (s *Sentinel) config(node *Server) []byte {
	b := fmt.Appendf(nil, "bind %s\nport %d\ndir %q\n", loopback, node.port, node.dir)
	b = fmt.Appendf(b, "sentinel myid %040d\n", node.port)
	b = fmt.Appendf(b, "sentinel monitor %s %s %d 2\n", s.Name, loopback, s.Primary.port)
	b = fmt.Appendf(b, "sentinel down-after-milliseconds %s 3600000\n", s.Name)
	b = fmt.Appendf(b, "sentinel known-replica %s %s %d\n", s.Name, loopback, s.Replica.port)
	for _, peer := range s.Sentinels {
		if peer != node {
			b = fmt.Appendf(b, "sentinel known-sentinel %s %s %d %040d\n", s.Name, loopback, peer.port, peer.port)
		}
	}
	return b
}

// Client returns a new failover client with go-redis's default options, as
// changed by tweak. It is closed on cleanup.
func (s *Sentinel) Client(tweak ...func(*redis.FailoverOptions)) *redis.Client {
	o := &redis.FailoverOptions{MasterName: s.Name, SentinelAddrs: slices.Clone(s.Addrs)}
	for _, f := range tweak {
		f(o)
	}
	c := redis.NewFailoverClient(o)
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

// Failover has the sentinels promote the replica, and returns once they all
// name it. The primary may be running, paused or killed. If it is running, it
// is a replica in sync by then; if killed, it restarts as one. As in any
// Sentinel failover, writes that the replica has not acknowledged can be lost.
func (s *Sentinel) Failover() {
	s.t.Helper()
	if s.Primary.running() {
		awaitSync(s.Primary, s.Replica)
	}
	s.promote()
}

// FailoverBehind cuts replication, and after lag does a Failover. So all that
// the primary takes from the cut until it steps down is lost.
func (s *Sentinel) FailoverBehind(lag time.Duration) {
	s.t.Helper()
	replica := s.Replica
	replica.do("config", "set", "masterauth", "wrong")
	s.Primary.do("client", "kill", "type", "replica")
	time.Sleep(lag)
	s.promote()
	replica.do("config", "set", "masterauth", "")
}

// AwaitElection lets the sentinels notice that the primary is killed or paused,
// and returns once they have promoted the replica by themselves. The old primary
// goes on as a primary when it is back, until demote is called.
func (s *Sentinel) AwaitElection() (demote func()) {
	s.t.Helper()
	set := func(downAfter, timeout time.Duration) {
		for _, node := range running(s.t, s.Sentinels) {
			node.do("sentinel", "set", s.Name, "down-after-milliseconds", downAfter.Milliseconds(), "failover-timeout", timeout.Milliseconds())
		}
	}
	set(time.Second, 3*time.Second)
	s.awaitPromotion()
	set(time.Hour, 3*time.Minute)
	return s.swapRoles
}

func (s *Sentinel) promote() {
	s.t.Helper()
	// Refused until the sentinel has heard from the replica.
	Eventually(s.t, patience, "a sentinel to begin the failover", func() bool {
		return running(s.t, s.Sentinels)[0].admin.Do(context.Background(), "sentinel", "failover", s.Name).Err() == nil
	})
	s.awaitPromotion()
	s.swapRoles()
}

func (s *Sentinel) awaitPromotion() {
	s.t.Helper()
	for _, node := range running(s.t, s.Sentinels) {
		Eventually(s.t, patience, "sentinel "+node.Addr+" to name the new primary", func() bool {
			addr, _ := node.admin.Do(context.Background(), "sentinel", "get-master-addr-by-name", s.Name).StringSlice()
			return slices.Equal(addr, []string{loopback, strconv.Itoa(s.Replica.port)})
		})
	}
}

func (s *Sentinel) swapRoles() {
	s.t.Helper()
	old, promoted := s.Primary, s.Replica
	promoted.follow(0)

	// The sentinels would do the same to the old primary, some ten seconds later.
	old.follow(promoted.port)
	if old.running() {
		old.do("client", "kill", "type", "normal")
		old.do("client", "kill", "type", "pubsub")
		awaitSync(promoted, old)
	}
	s.Primary, s.Replica = promoted, old
}

// running returns the servers that are neither killed nor paused: at least one.
func running(t TB, servers []*Server) []*Server {
	t.Helper()
	up := slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool { return !s.running() })
	if len(up) == 0 {
		t.Fatalf("testbed: all %d servers that could do this are killed or paused", len(servers))
	}
	return up
}
