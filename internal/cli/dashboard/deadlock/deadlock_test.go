package deadlock

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
)

// held gives each letter one unit.
func held(parties string, queue ...Wait) Lock {
	lock := Lock{Queue: queue}
	for _, p := range parties {
		lock.Holds = append(lock.Holds, Hold{Party(p), 1})
	}
	return lock
}

// wait holds up each letter.
func wait(parties string, room int) Wait {
	w := Wait{Room: room}
	for _, p := range parties {
		w.Parties = append(w.Parties, Party(p))
	}
	return w
}

func TestOnlyCyclesThatNothingResolvesAreFound(t *testing.T) {
	const reader = math.MaxInt
	// A step is written as its lock, its holder, and the lock that the holder waits for.
	for name, c := range map[string]struct {
		locks []Lock
		want  string
	}{
		"a chain":                         {[]Lock{held("a"), held("b", wait("a", 0)), held("c", wait("b", 0))}, ""},
		"a pair":                          {[]Lock{held("a", wait("b", 0)), held("b", wait("a", 0))}, "0a1 1b0"},
		"one who waits for itself":        {[]Lock{held("a", wait("a", 0))}, "0a0"},
		"one behind a pair":               {[]Lock{held("c", wait("d", 0)), held("a", wait("c", 0), wait("b", 0)), held("b", wait("a", 0))}, "1a2 2b1"},
		"one between two pairs":           {[]Lock{held("a", wait("b", 0)), held("b", wait("a", 0)), held("x", wait("a", 0)), held("c", wait("x", 0), wait("d", 0)), held("d", wait("c", 0))}, "3c4 4d3; 0a1 1b0"},
		"a wait inside several holds":     {[]Lock{held("a", wait("c", 0)), held("b"), held("c", wait("ab", 0))}, "0a2 2c0"},
		"a second wait that ends":         {[]Lock{held("z", wait("a", 0)), held("a", wait("b", 0)), held("b", wait("a", 0))}, "1a2 2b1"},
		"a writer behind the last reader": {[]Lock{held("xyza", wait("b", 0)), held("b", wait("a", 0))}, "0a1 1b0"},
		"a reader beside readers":         {[]Lock{held("a", wait("b", reader)), held("b", wait("a", 0))}, ""},
		"a reader behind a writer":        {[]Lock{held("a", wait("", 0), wait("b", reader)), held("b", wait("a", 0))}, "0a1 1b0"},
		"a free permit":                   {[]Lock{held("a", wait("b", 1)), held("b", wait("a", 0))}, ""},
		"a permit that will come back":    {[]Lock{held("ac", wait("b", 1)), held("b", wait("a", 0))}, ""},
		"one that comes back at length":   {[]Lock{held("ac", wait("b", 1)), held("b", wait("a", 0)), held("d", wait("c", 0)), held("e", wait("d", 0))}, ""},
		"too few that will come back":     {[]Lock{held("ac", wait("b", 0)), held("b", wait("a", 0))}, "0a1 1b0"},
		"no permit that will come back":   {[]Lock{held("ac", wait("b", 1)), held("b", wait("a", 0), wait("c", 0))}, "0a1 0c1 1b0"},
	} {
		var cycles []string
		for _, cycle := range Find(c.locks) {
			var steps []string
			for _, s := range cycle {
				party := c.locks[s.Lock].Holds[s.Hold].Party
				steps = append(steps, fmt.Sprint(s.Lock, string(party), s.Awaited))
				if parties := c.locks[s.Awaited].Queue[s.Place].Parties; !strings.Contains(fmt.Sprint(parties), string(party)) {
					t.Errorf("%s: the wait of %s is given as that of %v", name, party, parties)
				}
			}
			cycles = append(cycles, strings.Join(steps, " "))
		}
		if got := strings.Join(cycles, "; "); got != c.want {
			t.Errorf("%s: found %q, want %q", name, got, c.want)
		}
	}
}

// A search that is not linear would take 10^10 steps on each of these, and the test would time out.
func TestLargeInputsAreSearchedWhole(t *testing.T) {
	const n = 100_000
	ring, crowd := make([]Lock, n), Lock{}
	for i := range ring {
		own, before := Party(strconv.Itoa(i)), Party(strconv.Itoa((i+n-1)%n))
		ring[i] = Lock{[]Hold{{own, 1}}, []Wait{{Parties: []Party{before}}}}
		crowd.Holds = append(crowd.Holds, Hold{own, 1})
		crowd.Queue = append(crowd.Queue, Wait{[]Party{own}, n - 1})
	}
	for _, locks := range [][]Lock{ring, {crowd}} {
		if cycles := Find(locks); len(cycles) != 1 || len(cycles[0]) != n {
			t.Errorf("%d cycles among %d locks", len(cycles), len(locks))
		}
		locks[len(locks)-1].Holds[0].Party = ""
		if cycles := Find(locks); len(cycles) != 0 {
			t.Errorf("%d cycles among %d locks, though one holder will let go", len(cycles), len(locks))
		}
	}
}
