//go:build !race

// The simulator has one thread, so the race detector would only make it ten times slower.

package sim

import (
	"bytes"
	"flag"
	"maps"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/redlatch/redlatch/test/sim/model"
)

var (
	seeds     = flag.Uint64("seeds", 200, "how many fixed seeds to run")
	varied    = flag.Bool("varied", false, "skip the seeds whose calls are nearly all plain")
	contended = flag.Int("contended", 0, "draw new seeds until this many acquisitions have had to wait")
	faults    = flag.Int("faults", 0, "and until this many faults have struck")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // The interpreter makes much garbage, and little lives.
	m.Run()
}

// runSeeds runs seeds from first upwards on every core, until enough is true or one fails.
func runSeeds(t *testing.T, first uint64, enough func(started uint64, total *Counts) bool) (total Counts) {
	var mu sync.Mutex
	var started uint64
	next := func(done Counts) (uint64, bool) {
		mu.Lock()
		defer mu.Unlock()
		if total.Add(done); t.Failed() || enough(started, &total) {
			return 0, false
		}
		started++
		for *varied && varieties[(first+started-1)%uint64(len(varieties))] < 20 {
			started++
		}
		return first + started - 1, true
	}
	var wg sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		wg.Go(func() {
			lua := model.NewInterpreter()
			for seed, more := next(Counts{}); more; {
				counts, err := Run(lua, seed, nil)
				if err != nil {
					t.Errorf("seed %d: %v\n%s\nmake sim SEED=%d gives the whole trace", seed, err, endOfTrace(seed), seed)
				}
				seed, more = next(counts)
			}
		})
	}
	wg.Wait()
	t.Logf("seeds %d to %d: %d acquisitions, %d of them contended, %d holds lost, %d faults, %d events",
		first, first+started-1, total.Acquisitions, total.Contended, total.Lost, total.Faults, total.Events)
	for _, what := range slices.Sorted(maps.Keys(total.Seen)) {
		t.Logf("%9d %s", total.Seen[what], what)
	}
	return total
}

func traceOf(seed uint64) []byte {
	var trace bytes.Buffer
	_, _ = Run(model.NewInterpreter(), seed, &trace) // A violation is the trace's last line.
	return trace.Bytes()
}

func endOfTrace(seed uint64) []byte {
	lines := bytes.SplitAfter(traceOf(seed), []byte("\n"))
	return bytes.Join(lines[max(len(lines)-30, 0):], nil)
}

func TestInvariantsHoldOnFixedSeeds(t *testing.T) {
	total := runSeeds(t, 1, func(started uint64, _ *Counts) bool { return started >= *seeds })
	for _, what := range []string{
		"one server", "replicated", "two replicas", "quorum", "a guard of the longest lease",
		"mutex", "read", "write", "semaphore", "fenced", "fair", "timed", "nested", "resumed",
		"mutex, handed over", "write, handed over", "semaphore, handed over", "fenced, handed over", "timed, handed over",
		"cohort", "read on a write's grant", "transfer from a cohort", "token by message", "heartbeat", "lone ask",
		"labelled", "resizable", "success", "result", "upgrade", "revocation", "new value", "shutdown",
		"member of All", "choice of Any", "leader", "upgradeable", "downgrade", "renewed ticket", "released ticket",
		"kept failure", "forget", "partition of a fleet", "join", "leave", "crash of a member", "slow partition",
		"own Watchdog", "busy", "deadlock", "deadlock through a re-entry",
		"delay", "drop", "duplicate", "reorder", "pause", "partition", "cut subscriber", "close",
		"full server", "script flush", "restart", "stalled replica", "failover", "failover to the slower replica",
		"flush", "eviction", "snapshot", "restart that loses nothing", "newcomer", "newcomer with no guard",
		"reclaim", "withheld ask", "delayed grant",
	} {
		if total.Seen[what] == 0 && !t.Failed() {
			t.Errorf("no seed has tried %q", what)
		}
	}
}

func TestInvariantsHoldOnNewSeeds(t *testing.T) {
	if *contended == 0 {
		t.Skip("it needs -contended")
	}
	runSeeds(t, rand.Uint64N(1<<48), func(_ uint64, total *Counts) bool { return total.Contended >= *contended && total.Faults >= *faults })
}

func TestSeedGivesTheSameTraceEachTime(t *testing.T) {
	for seed := range uint64(12) {
		first := traceOf(seed)
		if len(first) == 0 || !bytes.Equal(first, traceOf(seed)) {
			t.Errorf("seed %d gives no trace, or two different ones", seed)
		}
	}
}
