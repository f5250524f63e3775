//go:build chaos && linux

package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/mutate"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// Each control takes one protection away, to show that the suite would notice.

func TestCheckerCatchesALossOfDataWithoutTheGuard(t *testing.T) {
	binary := buildWorker(t)
	t.Parallel()
	for _, name := range []string{emptyRestart, "flush"} {
		// They take turns, so as to add only four workers to the others' load.
		t.Run(name, func(t *testing.T) {
			s := newSite(t, plan.Standalone, binary, new(tally))
			for _, w := range s.workers {
				w.plan.RestartGuard = new(time.Duration)
			}
			s.mustBreak(name, history.Exclusion)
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
			Piece: "f.ReplicationID), r.replicated\n", Replacement: "f.ReplicationID), m.oldest[len(m.oldest)-1].replicated\n",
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
	f := faultNamed(name)
	s.start()
	for range 20 {
		s.strike(f)
		s.recover()
		// This makes the records final. A broken build may never drain: without the loss
		// timer, a holder can wait for an upgrade under a hold that is long gone.
		for _, w := range s.workers {
			s.kill(w)
		}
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
