//go:build chaos && linux

// Package chaos is the fault suite. Worker processes use every kind of lock on
// real servers while faults strike, and their history is checked afterwards.
// docs/verification.md says what each fault may break.
package chaos

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/redlatch/redlatch/test/chaos/plan"
)

var (
	seed         = flag.Uint64("seed", 1, "decides the faults and the workers' choices, but not their timing")
	minFaults    = flag.Int("faults", 0, "go on until this many faults have struck, and each kind at least once")
	acquisitions = flag.Int("acquisitions", 0, "go on until this many acquisitions have been made")
	minLosses    = flag.Int("losses", 0, "run the test of losses of data, until this many restarts, flushes and evictions have struck")
	busy         = flag.Float64("busy", 0.1, "the share of the time in which workers lock as fast as they can")
	raceWorkers  = flag.Bool("race-workers", true, "build the workers with the race detector")
	released     = flag.String("released", "", "one or two `commits`, with a comma between, that half the workers of a rolling deploy are built from")
)

var topologies = []plan.Topology{plan.Standalone, plan.Address, plan.Sentinel, plan.Cluster, plan.Quorum}

func TestPromisesHoldUnderFaults(t *testing.T) {
	binary := buildWorker(t) // before any worker competes with the compiler
	t.Parallel()
	endureFaults(t, share{half: 0}, func(s *site) {
		for _, w := range s.workers {
			w.binary = binary
		}
		if s.topology == plan.Address || s.topology == plan.Cluster {
			s.guardForALease()
		}
	})
}

// This and the next two run alone, since twice the workers would starve each other.
// WithRestartGuard is given to the deployments that the test above runs with the default.
func TestPromisesHoldOnValkeyGo(t *testing.T) {
	binary := buildWorker(t)
	endureFaults(t, share{half: 1}, func(s *site) {
		for _, w := range s.workers {
			w.binary, w.plan.ValkeyGo = binary, true
		}
		if s.topology != plan.Address && s.topology != plan.Cluster {
			s.guardForALease()
		}
	})
}

// Every second worker is of a released version. Those are the ones that set WithReplicas, without
// which the first release trusts an old primary. Of the others, one is on each Redis client.
func TestPromisesHoldBesideTheReleasedVersions(t *testing.T) {
	if *released == "" {
		t.Skip("it needs -released")
	}
	commits := strings.Split(*released, ",")
	if len(commits) > workerCount/2 {
		t.Fatalf("-released has %d commits, and there are workers for %d", len(commits), workerCount/2)
	}
	today := buildWorker(t)
	var earlier []string
	for _, commit := range commits {
		earlier = append(earlier, buildReleasedWorker(t, commit))
	}
	endureFaults(t, share{shuffle: 1}, func(s *site) {
		// Only the first of the two is behind proxies, so the releases change places by chance.
		first := s.IntN(len(earlier))
		for i, w := range s.workers {
			if i%2 == 0 {
				w.binary, w.plan.ValkeyGo = today, i == 0
				continue
			}
			w.binary, w.released = earlier[(first+i/2)%len(earlier)], true
			if s.topology == plan.Quorum { // They are not safe there without it, and refuse it elsewhere.
				w.guardForALease()
			}
		}
	})
}

// Each deployment runs with the default options, and two run again with WithRestartGuard.
func TestPromisesHoldThroughLossesOfData(t *testing.T) {
	if *minLosses == 0 {
		t.Skip("it needs -losses")
	}
	binary, total := buildWorker(t), newTotal(t)
	run := func(name string, topology plan.Topology, guarded bool) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, topology, binary, total)
			s.workers[0].plan.ValkeyGo, s.workers[3].plan.ValkeyGo = true, true
			if guarded {
				s.guardForALease()
			}
			s.play(losses, func() bool { return total.lossesOfData() >= *minLosses })
		})
	}
	for _, topology := range topologies {
		run(string(topology), topology, false)
	}
	for _, topology := range []plan.Topology{plan.Standalone, plan.Quorum} {
		run("guarded-"+string(topology), topology, true)
	}
}

// endureFaults runs every deployment, with workers that equip has given a binary.
// A short run strikes its share of the faults, and a long one all.
func endureFaults(t *testing.T, short share, equip func(*site)) {
	total := newTotal(t)
	for _, topology := range topologies {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, topology, "", total)
			equip(s)
			deck := faults
			if *minFaults == 0 && *acquisitions == 0 {
				deck = short.of(topology)
			}
			s.play(deck, func() bool { return total.reached(*minFaults, *acquisitions) })
		})
	}
}

// play strikes with each fault of the deck, goes on until it has had enough, and judges the history.
func (s *site) play(deck []fault, enough func() bool) {
	s.start()
	for round := 0; round == 0 || !enough(); round++ {
		for _, f := range s.deal(deck) {
			s.endure(f)
			if round > 0 && enough() {
				break
			}
		}
	}
	// Elsewhere a restart may outlast the lease, or the holders restore their votes and do not reclaim.
	// And a released worker, which knows no grace period, mostly takes a lock before its holder is back.
	if s.topology == plan.Standalone && !slices.ContainsFunc(s.workers, func(w *worker) bool { return w.released }) {
		s.requireAReclaim()
	}
	if s.topology != plan.Quorum {
		s.awaitEvenShares()
	}
	s.drain()
	s.judge()
}

// requireAReclaim restarts the server again if no holder has reclaimed, as can happen under a
// second fault, or on a machine so busy that the restart outlasts the leases.
func (s *site) requireAReclaim() {
	for tries := 0; s.reclaims() == 0; tries++ {
		if tries == 10 {
			s.t.Error("no hold was ever reclaimed")
			return
		}
		s.strike(faultNamed(emptyRestart))
		s.recover()
	}
}
