package testbed

import (
	"net/netip"
	"strconv"
	"strings"
)

// Replicated is a primary with one replica.
type Replicated struct {
	Primary, Replica *Server

	// Link is the Relay through which the replica reaches the primary. After
	// Blackhole the primary still lists its replica; after Refuse and Cut it
	// lists none.
	Link *Proxy
}

// StartReplicated returns once the replica acknowledges writes. Both servers get args.
func StartReplicated(t TB, args ...string) *Replicated {
	t.Helper()
	r := &Replicated{Primary: Start(t, args...), Replica: Start(t, args...)}
	r.Link = r.Primary.Relay()
	r.attach()
	r.Primary.Mark("") // Its replication id has changed with its first replica.
	r.AwaitSync()
	return r
}

func (r *Replicated) attach() {
	r.Replica.follow(int(netip.MustParseAddrPort(r.Link.Addr).Port()))
	r.AwaitSync()
}

// AwaitSync waits until the replica is connected and has all that was written so far.
func (r *Replicated) AwaitSync() {
	r.Primary.t.Helper()
	awaitSync(r.Primary, r.Replica)
}

// Promote makes Replica a primary, with whatever has reached it. The old
// primary is not told, and the fields keep their names.
func (r *Replicated) Promote() {
	r.Replica.t.Helper()
	r.Replica.follow(0)
}

// Rejoin follows Promote. It makes the old primary a replica of the new one, and
// swaps the fields.
func (r *Replicated) Rejoin() {
	r.Primary.t.Helper()
	r.Primary, r.Replica = r.Replica, r.Primary
	r.Link.MoveTo(r.Primary)
	r.Link.Cut()
	r.Link.Heal()
	r.attach()
}

// follow makes s a replica of the server at port, or a primary if port is 0.
// That lasts across restarts.
func (s *Server) follow(port int) {
	s.t.Helper()
	s.mu.Lock()
	s.replicaOf = port
	s.mu.Unlock()
	switch {
	case !s.running():
	case port == 0:
		s.do("replicaof", "no", "one")
	default:
		s.do("replicaof", loopback, port)
	}
}

func awaitSync(primary, replica *Server) {
	t := primary.t
	t.Helper()
	Eventually(t, patience, replica.Addr+" to replicate "+primary.Addr, func() bool {
		return replica.replication("master_link_status") == "up" && primary.listsOnline(replica)
	})
	written, err := strconv.Atoi(primary.replication("master_repl_offset"))
	must(t, "read the replication offset", err)
	Eventually(t, patience, replica.Addr+" to catch up", func() bool {
		received, err := strconv.Atoi(replica.replication("slave_repl_offset"))
		return err == nil && received >= written
	})
}

func (s *Server) listsOnline(replica *Server) bool {
	for i := 0; ; i++ {
		entry := s.replication("slave" + strconv.Itoa(i))
		if entry == "" || strings.Contains(entry, "port="+strconv.Itoa(replica.port)+",state=online") {
			return entry != ""
		}
	}
}

// AddReplica gives the primary another replica, and returns the pair that the two make.
func (r *Replicated) AddReplica(args ...string) *Replicated {
	r.Primary.t.Helper()
	second := &Replicated{Primary: r.Primary, Replica: StartNew(r.Primary.t, args...), Link: r.Primary.Relay()}
	second.attach()
	return second
}
