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
// may break anything, except as site.excuse allows.
type fault struct {
	name string
	on   []plan.Topology // nil for all
	loss lossKind        // empty if Redis keeps its data
	// prepare, if there is one, comes before any fault that strikes together with this one.
	prepare func(*site)
	inject  func(*site) (heal func())
}

var (
	faults = slices.Concat(workerFaults, trafficFaults, serverFaults, restarts, failovers, losses)

	script = testbed.Scripts
)

func faultNamed(name string) fault { return faults[slices.IndexFunc(faults, fault{name: name}.is)] }

func (f fault) is(other fault) bool { return f.name == other.name }

// upheaval reports whether f may undo a write that no replica had to acknowledge.
func (f fault) upheaval() bool {
	return slices.ContainsFunc(slices.Concat(restarts, failovers, losses), f.is)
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
		w := s.workers[2*s.IntN(workerCount/2)]       // The odd ones may be of a released version.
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
	{name: "dropped replies", inject: traffic(cutsOff, 0, func(s *site, p *testbed.Proxy) func() {
		return p.DropReply(script).Times(1 + s.IntN(30)).Undo
	})},
	{name: "duplicated requests", inject: traffic(staysInTouch, 0, func(_ *site, p *testbed.Proxy) func() {
		return p.Duplicate(script).Times(math.MaxInt).Undo
	})},
	{name: "delayed replies", inject: traffic(cutsOff, plan.Lease/2, func(s *site, p *testbed.Proxy) func() {
		p.SetLatency(s.upTo(plan.Lease / 2))
		return func() { p.SetLatency(0) }
	})},
	// The client sends them again on a new connection, and goes on. The first
	// copies arrive when the fault heals.
	{name: "overtaken requests", inject: traffic(cutsOff, 0, func(s *site, p *testbed.Proxy) func() {
		gate := p.HoldRequest(script).Times(2 + s.IntN(4))
		time.Sleep(100 * time.Millisecond)
		p.Cut()
		return gate.Release
	})},
	{name: "delayed messages", inject: traffic(staysInTouch, plan.Lease, func(_ *site, p *testbed.Proxy) func() {
		return p.HoldMessages().Release
	})},
	{name: "silent subscriptions", inject: traffic(staysInTouch, 0, func(_ *site, p *testbed.Proxy) func() {
		p.SilenceSubscribers()
		return func() {}
	})},
	{name: "black hole", inject: traffic(cutsOff, plan.Lease*5/4, blackHole)},
}

func blackHole(s *site, p *testbed.Proxy) (undo func()) {
	p.Blackhole()
	if s.IntN(2) == 0 {
		return p.Heal // delivers what was sent meanwhile
	}
	return func() { p.Cut(); p.Heal() }
}

// isolations strike only together with a loss of data. Unlike the black hole and SIGSTOP they return
// at once, so the worker's holds are live when Redis forgets them, and they heal only after a lease.
var isolations = []fault{
	{name: "holder cut off", inject: func(s *site) func() {
		return afterALease(traffic(cutsOff, 0, blackHole)(s))
	}},
	{name: "holder frozen", inject: func(s *site) func() {
		w := pick(s, s.workers)
		s.cutOff = append(s.cutOff, w)
		must(s.t, w.cmd.Process.Signal(syscall.SIGSTOP))
		return afterALease(func() { must(s.t, w.cmd.Process.Signal(syscall.SIGCONT)) })
	}},
}

func afterALease(heal func()) func() {
	end := time.Now().Add(plan.Lease)
	return func() {
		time.Sleep(time.Until(end))
		heal()
	}
}

// A reach says whether a fault in the traffic can keep a worker's checks from being answered in time.
type reach bool

const staysInTouch, cutsOff reach = false, true

// traffic does something, for at least a while, to one worker's way to all the
// servers, or now and then to all but one.
func traffic(r reach, least time.Duration, do func(*site, *testbed.Proxy) (undo func())) func(*site) func() {
	return func(s *site) func() {
		w := pick(s, s.workers[:proxiedCount])
		if r == cutsOff {
			s.cutOff = append(s.cutOff, w)
		}
		proxies := w.proxies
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
