package main

import (
	"context"
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// A deployment is fresh servers in one topology, at the far end of one link.
type deployment struct {
	endpoints
	servers []*testbed.Server
}

// startDeployment gives a cluster three shards.
func startDeployment(t testbed.TB, topo topology, l link) *deployment {
	return deploy(t, workload{topology: topo, shards: 3}, l)
}

func deploy(t testbed.TB, w workload, l link) *deployment {
	s := &deployment{endpoints: endpoints{topology: w.topology, route: map[string]string{}}}
	switch w.topology {
	case standalone:
		s.servers = append(s.servers, testbed.Start(t))
	case replicated:
		s.servers = append(s.servers, testbed.StartReplicated(t).Primary)
	case quorum:
		s.servers = append(s.servers, testbed.Start(t), testbed.Start(t), testbed.Start(t))
	case cluster:
		s.servers = testbed.StartShards(t, w.shards, 0).Servers
	}
	for _, server := range s.servers {
		s.addrs = append(s.addrs, server.Addr)
		s.route[server.Addr] = server.Addr
		if l.latency > 0 {
			relay := server.Relay()
			relay.SetLatency(l.latency)
			s.route[server.Addr] = relay.Addr
		}
	}
	return s
}

// usage is what a deployment's servers have done, summed.
type usage struct {
	cpu        time.Duration
	busiest    time.Duration // the CPU time of the server that has used most
	commands   float64       // those that scripts call too
	roundTrips float64       // reads from clients' sockets, so a pipeline is one
	elapsed    time.Duration // between a server's two readings, on average
}

// meter returns a function that tells the usage from now until its one call.
func (s *deployment) meter(t testbed.TB) func() usage {
	before := s.readings(t)
	return func() (u usage) {
		for i, after := range s.readings(t) {
			cpu := after.cpu - before[i].cpu
			u.cpu += cpu
			u.busiest = max(u.busiest, cpu)
			// One command and one round trip are the meter's own.
			u.commands += after.commands - before[i].commands - 1
			u.roundTrips += after.roundTrips - before[i].roundTrips - 1
			u.elapsed += after.at.Sub(before[i].at) / time.Duration(len(before))
		}
		return u
	}
}

// A reading is one server's counters.
type reading struct {
	at                   time.Time
	cpu                  time.Duration
	commands, roundTrips float64
}

func (s *deployment) readings(t testbed.TB) (all []reading) {
	for _, server := range s.servers {
		info := server.Admin().InfoMap(context.Background())
		must(t, info.Err())
		number := func(section, field string) float64 {
			n, err := strconv.ParseFloat(info.Item(section, field), 64)
			must(t, err)
			return n
		}
		all = append(all, reading{
			at:         time.UnixMicro(int64(number("Server", "server_time_usec"))),
			cpu:        time.Duration((number("CPU", "used_cpu_sys") + number("CPU", "used_cpu_user")) * float64(time.Second)),
			commands:   number("Stats", "total_commands_processed"),
			roundTrips: number("Stats", "total_reads_processed"),
		})
	}
	return all
}
