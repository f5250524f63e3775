//go:build !race

package sim

import (
	"flag"
	"testing"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/test/sim/model"
)

var deep = flag.Bool("deep", false, "also explore the cases that take minutes")

func wanting(mode store.Mode) core.Want { return core.Want{Lock: store.Lock{Key: "a", Mode: mode}} }

func TestInvariantsHoldInEveryOrder(t *testing.T) {
	mutex, reader, writer := Caller{Want: wanting(store.Mutex)}, Caller{Want: wanting(store.Read)}, Caller{Want: wanting(store.Write)}
	fenced, cancels, nests, permits := mutex, mutex, mutex, Caller{Want: wanting(store.Semaphore)}
	fenced.Want.Fenced, cancels.Cancels, nests.Nests = true, true, true
	permits.Want.Permits, permits.Want.Limit = 2, 3

	pair, pairs := [][]Caller{{mutex}, {mutex}}, [][]Caller{{mutex, mutex}, {mutex, mutex}}
	for _, test := range []struct {
		name string
		deep bool
		Case
	}{
		{"two clients, a fault", false, Case{Clients: pair, Faults: 1}},
		{"two tokens", false, Case{Clients: [][]Caller{{fenced}, {fenced}}}},
		{"reader and writer", false, Case{Clients: [][]Caller{{reader}, {writer}}}},
		{"permits", false, Case{Clients: [][]Caller{{permits}, {permits}}}},
		{"a waiter who cancels", false, Case{Clients: [][]Caller{{mutex}, {cancels}}}},
		{"re-entry beside a hand-over", false, Case{Clients: [][]Caller{{nests, mutex}}}},
		{"two clients, two faults", true, Case{Clients: pair, Faults: 2}},
		{"two clients of two callers, coarsely", true, Case{Clients: pairs, Coarse: true}},
		{"two clients of two callers, a fault, coarsely", true, Case{Clients: pairs, Faults: 1, Coarse: true}},
	} {
		t.Run(test.name, func(t *testing.T) {
			if test.deep && !*deep {
				t.Skip("it needs -deep")
			}
			t.Parallel()
			coverage, err := Explore(model.NewInterpreter(), test.Case)
			if t.Logf("%d states in %d runs", coverage.States, coverage.Runs); err != nil {
				t.Fatal(err)
			}
		})
	}
}
