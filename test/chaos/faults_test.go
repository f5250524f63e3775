//go:build chaos && linux

package chaos

import (
	"io"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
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
	faults = slices.Concat(workerFaults, trafficFaults, serverFaults, restarts, failovers)

	script = testbed.Scripts
)

// upheaval reports whether f is a restart or a failover, which may undo a write that no replica had to acknowledge.
func (f fault) upheaval() bool {
	return slices.ContainsFunc(slices.Concat(restarts, failovers), func(other fault) bool { return other.name == f.name })
}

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
	{name: "Shutdown", inject: func(s *site) func() {
		w := s.workers[2*s.IntN(workerCount/2)]       // The odd ones may be of the released version.
		_, _ = io.WriteString(w.stdin, plan.ShutDown) // await reports a worker that has gone
		return func() {
			s.await("to shut down", func(other *worker) bool { return other != w || w.drained.Load() })
			s.kill(w)
			s.spawn(w)
		}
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
