//go:build chaos && linux

package chaos

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/chaos/history"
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
		limit := func(bytes string) {
			for _, server := range s.servers {
				must(s.t, server.Admin().ConfigSet(s.t.Context(), "maxmemory", bytes).Err())
			}
		}
		limit("1")
		time.Sleep(plan.Lease)
		return func() { limit("0") }
	}},
	{name: "resharding", on: []plan.Topology{plan.Cluster}, inject: func(s *site) func() {
		s.cluster.MigrateSlot(s.anyLock())
		return s.cluster.BeginMigration(s.anyLock())
	}},
}

// forgetting grants an amnesty for a restart in which the only server loses locks.
// Their holders go on until their next renewal, or their deadline at the latest.
func (s *site) forgetting(restart func()) {
	from := history.Now()
	if restart(); s.topology == plan.Standalone {
		s.amnesties = append(s.amnesties, history.Amnesty{From: from, To: history.At(time.Now().Add(plan.Lease))})
	}
}

var restarts = []fault{
	{name: "restart of the only server", on: []plan.Topology{plan.Standalone}, inject: func(s *site) func() {
		s.forgetting(s.servers[0].Restart)
		return func() {}
	}},
	{name: "restart from RDB", on: []plan.Topology{plan.Standalone, plan.Quorum}, inject: func(s *site) func() {
		s.forgetting(func() { pick(s, s.servers).RestartFromSnapshot(s.upTo(plan.Lease / 2)) })
		return func() {}
	}},
	{name: "restart from AOF", on: []plan.Topology{plan.Standalone, plan.Quorum}, inject: func(s *site) func() {
		pick(s, s.servers).RestartFromLog(s.upTo(plan.Lease / 2))
		return func() {}
	}},
	{name: "restart of a quorum's node", on: []plan.Topology{plan.Quorum}, inject: func(s *site) func() {
		server := pick(s, s.servers)
		server.Kill()
		return server.Restart
	}},
	{name: "restart of a quorum's majority", on: []plan.Topology{plan.Quorum}, inject: func(s *site) func() {
		for _, i := range s.Perm(len(s.servers))[:2] {
			s.servers[i].Restart()
		}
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

func (s *site) anyLock() string {
	kinds := slices.DeleteFunc(s.topology.Kinds(), func(kind string) bool { return kind == "all" || kind == "scattered" })
	return plan.Name(pick(s, kinds), s.IntN(2) == 0)
}
