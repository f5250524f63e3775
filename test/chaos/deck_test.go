//go:build chaos && linux

package chaos

import (
	"math/rand/v2"
	"slices"

	"github.com/redlatch/redlatch/test/chaos/plan"
)

// A share is the half of a deployment's faults that one test strikes in a short run.
// The two halves of one shuffle have every fault between them.
type share struct{ shuffle, half int }

// of returns the share of a topology's faults. The only server has all the losses of data in
// every share, which costs no time: it has no failovers, and would be done before the others.
func (sh share) of(topology plan.Topology) (deck []fault) {
	random := rand.New(rand.NewPCG(*seed, uint64(sh.shuffle*len(topologies)+slices.Index(topologies, topology))))
	// The slow faults are dealt out apart from the quick ones, so that the halves take about as long.
	dealt := 0
	for _, suit := range [][]fault{slices.Concat(workerFaults, trafficFaults, serverFaults, restarts), failovers, losses} {
		for _, f := range shuffled(random, suit, topology) {
			if dealt%2 == sh.half || f.loss != "" && topology == plan.Standalone {
				deck = append(deck, f)
			}
			dealt++
		}
	}
	return deck
}

// deal returns those faults of the deck that the site can have, in a new order.
func (s *site) deal(deck []fault) []fault { return shuffled(s.Rand, deck, s.topology) }

func shuffled(random *rand.Rand, deck []fault, topology plan.Topology) []fault {
	deck = slices.DeleteFunc(slices.Clone(deck), func(f fault) bool { return f.on != nil && !slices.Contains(f.on, topology) })
	random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}
