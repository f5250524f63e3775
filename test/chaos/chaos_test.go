//go:build chaos && linux

// Package chaos is the fault suite. Worker processes use every kind of lock on
// real servers while faults strike, and their history is checked afterwards.
// docs/guarantees.md says what each fault may break.
package chaos

import (
	"flag"
	"slices"
	"testing"

	"github.com/redlatch/redlatch/internal/mutate"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

var (
	seed         = flag.Uint64("seed", 1, "decides the faults and the workers' choices, but not their timing")
	minFaults    = flag.Int("faults", 0, "go on until this many faults have struck, and each kind at least once")
	acquisitions = flag.Int("acquisitions", 0, "go on until this many acquisitions have been made")
	busy         = flag.Float64("busy", 0.1, "the share of the time in which workers lock as fast as they can")
	raceWorkers  = flag.Bool("race-workers", true, "build the workers with the race detector")
	released     = flag.String("released", "", "the `commit` that half the workers are built from, in the test of a rolling deploy")
)

func TestPromisesHoldUnderFaults(t *testing.T) {
	binary := buildWorker(t) // before any worker competes with the compiler
	t.Parallel()
	endureFaults(t, func(_ int, w *worker) { w.binary = binary })
}

// This and the next run alone, since twice the workers would starve each other.
func TestPromisesHoldOnValkeyGo(t *testing.T) {
	binary := buildWorker(t)
	endureFaults(t, func(_ int, w *worker) { w.binary, w.plan.ValkeyGo = binary, true })
}

// Every second worker is of the released version. Those are the ones that set WithReplicas, without
// which a released client trusts an old primary. Of the others, one is on each Redis client.
func TestPromisesHoldBesideTheReleasedVersion(t *testing.T) {
	if *released == "" {
		t.Skip("it needs -released")
	}
	binaries := [2]string{buildWorker(t), buildReleasedWorker(t, *released)}
	endureFaults(t, func(i int, w *worker) { w.binary, w.plan.ValkeyGo = binaries[i%2], i == 0 })
}

// endureFaults runs every deployment, with workers that equip has given a binary.
func endureFaults(t *testing.T, equip func(i int, w *worker)) {
	var total tally
	t.Cleanup(func() { t.Log("in all: ", &total) })
	for _, topology := range []plan.Topology{plan.Standalone, plan.Address, plan.Sentinel, plan.Cluster, plan.Quorum} {
		t.Run(string(topology), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, topology, "", &total)
			for i, w := range s.workers {
				equip(i, w)
			}
			s.start()
			for round := 0; round == 0 || !total.reached(*minFaults, *acquisitions); round++ {
				for _, f := range s.deal() {
					s.endure(f)
					if round > 0 && total.reached(*minFaults, *acquisitions) {
						break
					}
				}
			}
			s.drain()
			s.judge()
		})
	}
}

func TestCheckerCatchesAFailoverWithoutAcknowledgement(t *testing.T) {
	binary := buildWorker(t)
	t.Parallel()
	s := newSite(t, plan.Sentinel, binary, new(tally))
	for _, w := range s.workers {
		w.plan.Replicas = new(int)
	}
	s.mustBreak("failover to a replica that is behind", history.Exclusion)
}

// The build takes what it knows of the latest server that it has met to hold for
// all, and keeps its connections to a primary that has lost its replica.
func TestCheckerCatchesABuildThatRemembersReplicasByClient(t *testing.T) {
	binary := buildWorker(t,
		mutate.Patch{
			File:  "internal/primary/memory.go",
			Piece: "f.Reign), r.replicated\n", Replacement: "f.Reign), m.oldest[len(m.oldest)-1].replicated\n",
		},
		mutate.Patch{File: "internal/primary/replicas.go", Piece: "if facts.Online == 0 && facts.Replicated {", Replacement: "if false {"})
	t.Parallel()
	s := newSite(t, plan.Address, binary, new(tally))
	for _, w := range s.workers {
		w.plan.Replicas = nil
	}
	s.mustBreak("moving address, with the old primary alive", history.Exclusion)
}

func TestCheckerCatchesABuildWithoutTheLossTimer(t *testing.T) {
	binary := buildWorker(t, mutate.Patch{File: "internal/core/expiry.go", Piece: "\t\ts.lose(g, g.expiry())\n"})
	t.Parallel()
	newSite(t, plan.Standalone, binary, new(tally)).mustBreak("black hole", history.HolderHears, history.Exclusion)
}

// mustBreak repeats a fault until the history breaks all the rules.
func (s *site) mustBreak(name string, rules ...history.Rule) {
	f := faults[slices.IndexFunc(faults, func(f fault) bool { return f.name == name })]
	s.start()
	for range 20 {
		s.strike(f)
		s.recover()
		// Draining first makes the records final.
		s.drain()
		for _, v := range history.Check(s.holds(), nil).Violations {
			if i := slices.Index(rules, v.Rule); i >= 0 {
				s.t.Log("caught, as it should be: ", v)
				rules = slices.Delete(rules, i, i+1)
			}
		}
		if len(rules) == 0 {
			s.checkStore()
			return
		}
		s.start()
	}
	s.t.Errorf("the checker never found that %q", rules)
}
