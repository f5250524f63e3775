//go:build chaos && linux

package chaos

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

var serverFaults = []fault{
	{name: "script flush", inject: func(s *site) func() {
		for range 5 {
			for _, server := range s.servers {
				must(s.t, server.Admin().ScriptFlush(s.t.Context()).Err())
			}
			time.Sleep(s.upTo(50 * time.Millisecond))
		}
		return func() {}
	}},
	{name: "frozen server", inject: func(s *site) func() {
		server := pick(s, s.servers)
		server.Pause()
		time.Sleep(s.upTo(plan.Lease))
		return server.Resume
	}},
	{name: "full server", inject: func(s *site) func() {
		s.configure("maxmemory", "1")
		time.Sleep(plan.Lease)
		return func() { s.configure("maxmemory", "0") }
	}},
	{name: "resharding", on: []plan.Topology{plan.Cluster}, inject: func(s *site) func() {
		s.cluster.MigrateSlot(s.anyLock())
		return s.cluster.BeginMigration(s.anyLock())
	}},
}

// These restarts lose no lock. The ones that do are among the losses.
var restarts = []fault{
	{name: "restart from AOF", on: []plan.Topology{plan.Standalone, plan.Quorum}, inject: func(s *site) func() {
		pick(s, s.servers).RestartFromLog(s.upTo(plan.Lease / 2))
		return func() {}
	}},
	{name: "restart of the replica", on: []plan.Topology{plan.Sentinel}, inject: func(s *site) func() {
		s.sentinel.Replica.Kill()
		return s.sentinel.Replica.Restart
	}},
}

// A primary that was frozen wakes up as a primary, and answers what it was sent.
var failovers = []fault{
	{name: "moving address, with the old primary alive", on: []plan.Topology{plan.Address}, inject: func(s *site) func() {
		s.pair.Link.Refuse()
		s.pair.Link.Cut()
		s.pair.Promote()
		for _, w := range s.workers {
			w.proxies[0].MoveTo(s.pair.Replica)
			w.proxies[0].CutSome(func() bool { return s.IntN(2) == 0 })
		}
		// Releases go astray at first, so locks come free on both sides only after a lease.
		time.Sleep(2 * plan.Lease)
		return s.pair.Rejoin // Connections that are left then reach a replica.
	}},
	{name: "failover that Sentinel starts, after a crash", on: []plan.Topology{plan.Sentinel}, inject: func(s *site) func() {
		old := s.sentinel.Primary
		old.Kill()
		s.sentinel.AwaitElection()()
		return old.Restart
	}},
	{name: "failover that Sentinel starts, after a freeze", on: []plan.Topology{plan.Sentinel}, inject: func(s *site) func() {
		s.sentinel.Primary.Pause()
		demote := s.sentinel.AwaitElection()
		s.sentinel.Primary.Resume()
		return demote
	}},
	{name: "failover that Cluster starts, after a crash", on: []plan.Topology{plan.Cluster}, inject: func(s *site) func() {
		return s.elect((*testbed.Server).Kill, (*testbed.Server).Restart)
	}},
	{name: "failover that Cluster starts, after a freeze", on: []plan.Topology{plan.Cluster}, inject: func(s *site) func() {
		return s.elect((*testbed.Server).Pause, (*testbed.Server).Resume)
	}},
	{name: "failover to a replica that is behind", on: []plan.Topology{plan.Sentinel}, inject: func(s *site) func() {
		s.sentinel.FailoverBehind(s.upTo(plan.Lease))
		return func() {}
	}},
	{name: "failover after a crash", on: []plan.Topology{plan.Sentinel, plan.Cluster}, inject: func(s *site) func() {
		if s.sentinel != nil {
			old := s.sentinel.Primary
			old.Kill()
			s.sentinel.Failover()
			return old.Restart
		}
		old := s.cluster.Owner(s.anyLock())
		old.Kill()
		s.cluster.Failover(old)
		return func() { old.Restart(); s.cluster.Settle() }
	}},
	{name: "planned failover", on: []plan.Topology{plan.Cluster}, inject: func(s *site) func() {
		s.cluster.Failover(s.cluster.Owner(s.anyLock()))
		return func() {}
	}},
}

// elect stops one of the cluster's primaries until another has been elected.
func (s *site) elect(stop, revive func(*testbed.Server)) (heal func()) {
	old := s.cluster.Owner(s.anyLock())
	stop(old)
	s.cluster.AwaitElection(old)
	return func() { revive(old); s.cluster.Settle() }
}

func (s *site) configure(parameter, value string) {
	for _, server := range s.servers {
		must(s.t, server.Admin().ConfigSet(s.t.Context(), parameter, value).Err())
	}
}

func (s *site) anyLock() string { return plan.Name(s.anyKind(), s.IntN(2) == 0) }

// anyKind returns a kind that has locks of its own under plan.Name.
func (s *site) anyKind() string {
	return pick(s, slices.DeleteFunc(s.topology.Kinds(), func(kind string) bool { return kind == "all" || kind == "scattered" }))
}
