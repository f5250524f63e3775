package deadlock

import (
	"fmt"
	"math"
	"slices"
	"testing"

	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A world is a Reader of what a test has put in it.
type world struct {
	holders map[string]redisstore.AwaitedResult
	reports map[string]Report
	reads   int
}

func newWorld() *world {
	return &world{holders: make(map[string]redisstore.AwaitedResult), reports: make(map[string]Report)}
}

func (w *world) Holders(keys []string) []redisstore.AwaitedResult { return lookUp(w, w.holders, keys) }
func (w *world) Reports(keys []string) []Report                   { return lookUp(w, w.reports, keys) }

func lookUp[V any](w *world, values map[string]V, keys []string) (found []V) {
	w.reads += len(keys)
	for _, key := range keys {
		found = append(found, values[key])
	}
	return found
}

// add has a client hold some locks in one scope, and wait there for others since began.
func (w *world) add(client string, began int64, held, awaited []string) {
	r := Report{Scopes: []Scope{{Outer: -1}}}
	for _, key := range held {
		w.holders[key] = redisstore.AwaitedResult{Holder: "owner of " + key, ReportKey: client}
		r.Scopes[0].Holds = append(r.Scopes[0].Holds, digest(key))
	}
	for i, key := range awaited {
		r.Waits = append(r.Waits, Wait{ID: fmt.Sprint(i), Began: began, Key: []byte(key)})
	}
	w.reports[client] = r
}

func (w *world) search(client string) [][]Step { return Search(client, w.reports[client], w) }

// victims returns a client's name for each cycle that it finds.
func (w *world) victims() (clients []string) {
	for client := range w.reports {
		clients = append(clients, slices.Repeat([]string{client}, len(w.search(client)))...)
	}
	return clients
}

func client(i int) string { return fmt.Sprint("client ", i) }
func lock(i int) string   { return fmt.Sprint("lock ", i) }

// chain has n clients each hold a lock, and wait for the next one's. The last waits for lock number last.
func chain(n, last int, began func(i int) int64) *world {
	w := newWorld()
	for i := range n - 1 {
		w.add(client(i), began(i), []string{lock(i)}, []string{lock(i + 1)})
	}
	w.add(client(n-1), began(n-1), []string{lock(n - 1)}, []string{lock(last)})
	return w
}

func atOnce(int) int64 { return 1 }

func TestRingHasOneVictimWhichIsItsYoungestWait(t *testing.T) {
	const n = 20
	for youngest := range n {
		// Since 7 and n have no common factor, the ages are all different, and not in the ring's order.
		w := chain(n, 0, func(i int) int64 { return int64(1000 - (i-youngest+n)*7%n) })
		if victims := w.victims(); !slices.Equal(victims, []string{client(youngest)}) {
			t.Fatalf("the victims are %q, want only %s", victims, client(youngest))
		}
		cycle := w.search(client(youngest))[0]
		if len(cycle) != n {
			t.Fatalf("the cycle has %d steps, want %d", len(cycle), n)
		}
		for i, step := range cycle {
			waiter, awaited := client((youngest+i)%n), lock((youngest+i+1)%n)
			if step.Client != waiter || string(step.Key) != awaited || step.Holder != "owner of "+awaited {
				t.Fatalf("step %d is %+v, want %s to wait for %s", i, step, waiter, awaited)
			}
		}
	}
}

func TestRingOfWaitsThatBeganTogetherHasOneVictim(t *testing.T) {
	if victims := chain(20, 0, atOnce).victims(); len(victims) != 1 {
		t.Fatalf("the victims are %q", victims)
	}
}

func TestLongChainHasNoVictim(t *testing.T) {
	const n = 100
	if victims := chain(n, n, atOnce).victims(); len(victims) != 0 {
		t.Fatalf("the victims are %q", victims)
	}
}

func TestYoungerWaitsThatLeadIntoARingAreSpared(t *testing.T) {
	w := chain(10, 5, func(i int) int64 { return int64(1000 - i) })
	if victims := w.victims(); !slices.Equal(victims, []string{client(5)}) {
		t.Fatalf("the victims are %q, want only %s", victims, client(5))
	}
}

func TestIndexesOutOfRangeNeitherMakeNorHideACycle(t *testing.T) {
	for _, index := range []int{math.MinInt, -2, 2, math.MaxInt} {
		for _, wantCycles := range []int{0, 1} {
			w := chain(2, 2-2*wantCycles, func(i int) int64 { return int64(i + 1) })
			for name, r := range w.reports {
				r.Scopes = append(r.Scopes, Scope{Outer: index})
				r.Waits = append(r.Waits, Wait{ID: "stray", Scope: index, Key: []byte(lock(0))}, Wait{ID: "no such turn", Turn: 7})
				w.reports[name] = r
			}
			if victims := w.victims(); len(victims) != wantCycles {
				t.Errorf("with index %d the victims are %q, want %d", index, victims, wantCycles)
			}
		}
	}
}

func TestCycleThroughAWaitOfFormat2EndsForTheCallerThatCanFindIt(t *testing.T) {
	w := newWorld()
	w.add("new", 1, []string{"x"}, []string{"y"}) // No wait in a report could be older.
	stored := func(key string) redisstore.AwaitedResult {
		return redisstore.AwaitedResult{Holder: "old", ReportKey: "no such report", Waits: []redisstore.StoredWait{{ID: "wait", Key: key, Round: 7}}}
	}
	w.holders["y"] = stored("elsewhere")
	if cycles := w.search("new"); len(cycles) != 0 {
		t.Fatalf("found %+v in a chain", cycles)
	}
	w.holders["y"] = stored("x")
	cycles := w.search("new")
	if len(cycles) != 1 || len(cycles[0]) != 2 {
		t.Fatalf("found %+v, want one cycle of two steps", cycles)
	}
	// A cycle is confirmed by the rounds of its steps, so the stored wait's must be among them.
	if own, old := cycles[0][0], cycles[0][1]; own.Client != "new" || own.Holder != "old" || old.ID != "wait" || old.Round != 7 {
		t.Fatalf("the cycle is %+v", cycles[0])
	}
}

func TestSearchCostsInProportionToHoldsPlusWaits(t *testing.T) {
	names := func(stem string, n int) (keys []string) {
		for i := range n {
			keys = append(keys, fmt.Sprint(stem, i))
		}
		return keys
	}
	for name, build := range map[string]func(n int) *world{
		"a chain": func(n int) *world { return chain(n, n, atOnce) },
		"a ring":  func(n int) *world { return chain(n, 0, func(i int) int64 { return int64(n - i) }) },
		"crowds under large holds": func(n int) *world {
			w := newWorld()
			w.add(client(0), 1, names("a", 30*n), names("b", n))
			w.add(client(1), 1, names("b", 30*n), names("c", n))
			return w
		},
	} {
		t.Run(name, func(t *testing.T) {
			measure := func(n int) (reads int, allocations float64) {
				w := build(n)
				allocations = testing.AllocsPerRun(1, func() {
					w.reads = 0
					w.search(client(0))
				})
				return w.reads, allocations
			}
			reads, allocations := measure(20)
			moreReads, moreAllocations := measure(200)
			if reads < 20 || moreReads > 11*reads || moreAllocations > 12*allocations {
				t.Fatalf("%d reads and %v allocations become %d and %v at ten times the size", reads, allocations, moreReads, moreAllocations)
			}
		})
	}
}
