package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file measures Partitions: how soon shares are even after a change of members, and what they cost at rest.

var sharingColumns = []string{
	"Members", "Lease", "Start", "Leave", "Slowest", "Join", "Slowest", "Crash", "Moved: leave, join, crash", "Moved at rest",
	"Round trips/s", "Scripts/s", "Commands/s", "Redis CPU/s",
}

// A change is what has followed each time that the members changed in one way.
type change struct {
	took  []time.Duration
	moved int // the most
}

func (c *change) add(took time.Duration, moved int) {
	c.took, c.moved = append(c.took, took), max(c.moved, moved)
	slices.Sort(c.took)
}

func (c *change) median() string  { return span(c.took[len(c.took)/2]) }
func (c *change) slowest() string { return span(slices.Max(c.took)) }

// A sharing is the size and the pace of one measurement.
type sharing struct {
	topology topology
	members  int
	rounds   int // each is a leave and a join
	// settle is the least time for which partitions that move late are still counted.
	settle time.Duration
}

func sharingOn(topo topology, members int) func(scale, int) []string {
	return sharing{topo, members, 7, time.Second}.measure
}

func (p sharing) measure(s scale, n int) []string {
	if p.topology != s.deployment.topology {
		s.deployment = startDeployment(s.t, p.topology, links[0])
	}
	f := s.newFleet(n)
	start := f.untilEven(func() {
		for range p.members {
			f.join()
		}
	})
	// Members look about once a second, so chance decides where in that second the next change falls.
	settled := func() (moved int) {
		s.watch(p.settle + rand.N(p.settle))
		return f.moved()
	}
	settled()

	// A whole lease has each hold's renewals in it equally often.
	scripts := s.scriptCalls()
	rest := s.watch(s.lease)
	scripts = s.scriptCalls() - scripts
	restless := f.moved()

	var leave, join, crash change
	for round := 1; round <= p.rounds; round++ {
		leave.add(f.untilEven(f.leave), settled())
		took := f.untilEven(f.join)
		if round < p.rounds {
			join.add(took, settled())
		} else {
			// The newcomer is to crash at the worst moment, when its leases have just begun.
			join.add(took, f.moved())
		}
	}
	crash.add(f.untilEven(f.crash), settled())

	each := func(total float64) string { return count(total / s.lease.Seconds()) }
	return []string{
		strconv.Itoa(p.members), span(s.lease), span(start), leave.median(), leave.slowest(), join.median(), join.slowest(), crash.slowest(),
		fmt.Sprintf("%d, %d, %d", leave.moved, join.moved, crash.moved), strconv.Itoa(restless),
		each(rest.roundTrips), each(scripts), each(rest.commands), span(time.Duration(float64(rest.cpu) / s.lease.Seconds())),
	}
}

// scriptCalls returns how many scripts the servers have run so far.
func (s scale) scriptCalls() (calls float64) {
	for _, server := range s.deployment.servers {
		info := server.Admin().InfoMap(s.ctx, "commandstats")
		must(s.t, info.Err())
		for command, stats := range info.Val()["Commandstats"] {
			if strings.HasPrefix(command, "cmdstat_eval") {
				var n float64
				_, err := fmt.Sscanf(stats, "calls=%f,", &n)
				must(s.t, err)
				calls += n
			}
		}
	}
	return calls
}
