//go:build chaos && linux

package chaos

import (
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// A fault lasts from inject until up to half a lease after that returns. None
// may break anything, unless it grants an amnesty.
type fault struct {
	name   string
	on     []plan.Topology // nil for all
	inject func(*site) (heal func())
}

var (
	faults = slices.Concat(workerFaults, trafficFaults, serverFaults)

	script = testbed.Command("evalsha", "eval")
)

// At any moment a worker holds some locks and waits for others.
var workerFaults = []fault{
	{name: "kill -9", inject: func(s *site) func() {
		w := pick(s, s.workers)
		s.kill(w)
		return func() { s.spawn(w) }
	}},
	{name: "kill -9 of a worker that polls", inject: func(s *site) func() {
		w := pick(s, s.workers)
		replace := func() {
			s.kill(w)
			w.plan.PollOnly = !w.plan.PollOnly
			s.spawn(w)
		}
		replace()
		time.Sleep(plan.Lease)
		return replace
	}},
	{name: "SIGSTOP", inject: func(s *site) func() {
		p := pick(s, s.workers).cmd.Process
		must(s.t, p.Signal(syscall.SIGSTOP))
		time.Sleep(plan.Lease/2 + s.upTo(plan.Lease))
		return func() { must(s.t, p.Signal(syscall.SIGCONT)) }
	}},
}

var trafficFaults = []fault{
	{name: "dropped replies", inject: traffic(0, func(s *site, p *testbed.Proxy) func() {
		return p.DropReply(script).Times(1 + s.IntN(30)).Undo
	})},
	{name: "duplicated requests", inject: traffic(0, func(_ *site, p *testbed.Proxy) func() {
		return p.Duplicate(script).Times(math.MaxInt).Undo
	})},
	{name: "delayed replies", inject: traffic(plan.Lease/2, func(s *site, p *testbed.Proxy) func() {
		p.SetLatency(s.upTo(plan.Lease / 2))
		return func() { p.SetLatency(0) }
	})},
	// The client sends them again on a new connection, and goes on. The first
	// copies arrive when the fault heals.
	{name: "overtaken requests", inject: traffic(0, func(s *site, p *testbed.Proxy) func() {
		gate := p.HoldRequest(script).Times(2 + s.IntN(4))
		time.Sleep(100 * time.Millisecond)
		p.Cut()
		return gate.Release
	})},
	{name: "delayed messages", inject: traffic(plan.Lease, func(_ *site, p *testbed.Proxy) func() {
		return p.HoldMessages().Release
	})},
	{name: "silent subscriptions", inject: traffic(0, func(_ *site, p *testbed.Proxy) func() {
		p.SilenceSubscribers()
		return func() {}
	})},
	{name: "black hole", inject: traffic(plan.Lease*5/4, func(s *site, p *testbed.Proxy) func() {
		p.Blackhole()
		if s.IntN(2) == 0 {
			return p.Heal // delivers what was sent meanwhile
		}
		return func() { p.Cut(); p.Heal() }
	})},
}

// traffic does something, for at least a while, to one worker's way to all the
// servers, or now and then to all but one.
func traffic(least time.Duration, do func(*site, *testbed.Proxy) (undo func())) func(*site) func() {
	return func(s *site) func() {
		proxies := pick(s, s.workers[:proxiedCount]).proxies
		spared := -1
		if len(proxies) > 2 {
			spared = s.IntN(2 * len(proxies))
		}
		var undos []func()
		for i, p := range proxies {
			if i != spared {
				undos = append(undos, do(s, p))
			}
		}
		time.Sleep(least)
		return func() {
			for _, undo := range undos {
				undo()
			}
		}
	}
}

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
	// The server forgets its locks, and their holders go on until their next
	// renewal, or their deadline at the latest.
	{name: "restart of the only server", on: []plan.Topology{plan.Standalone}, inject: func(s *site) func() {
		from := history.Now()
		s.servers[0].Restart()
		s.amnesties = append(s.amnesties, history.Amnesty{From: from, To: history.At(time.Now().Add(plan.Lease))})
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
	{name: "resharding", on: []plan.Topology{plan.Cluster}, inject: func(s *site) func() {
		s.cluster.MigrateSlot(s.anyLock())
		return s.cluster.BeginMigration(s.anyLock())
	}},
}

func (s *site) anyLock() string {
	kinds := slices.DeleteFunc(s.topology.Kinds(), func(kind string) bool { return kind == "all" || kind == "scattered" })
	return plan.Name(pick(s, kinds), s.IntN(2) == 0)
}
