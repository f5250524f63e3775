package queue_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

const crowdSize = 256

var merged = locktest.Merged

// stampede tries many names at once, of which every sixteenth starts with "bad:",
// and checks that just those fail, with want. The latency makes the calls overlap.
func stampede(t *testing.T, p peer, want error) {
	t.Helper()
	p.SetLatency(20 * time.Millisecond)
	together(t, crowdSize, func(i int) error {
		if i%16 != 0 {
			return p.Mutex(fmt.Sprint("good:", i)).Do(t.Context(), nothing, redlatch.Wait(0))
		}
		if err := p.Mutex(fmt.Sprint("bad:", i)).Do(t.Context(), nothing, redlatch.Wait(0)); !errors.Is(err, want) {
			return fmt.Errorf("got %q, want %q", fmt.Sprint(err), fmt.Sprint(want))
		}
		return nil
	})
}

func namesStartingWith(prefix string) testbed.Match {
	return func(r testbed.Request) bool {
		return slices.ContainsFunc(r, func(arg string) bool { return strings.HasPrefix(arg, prefix) })
	}
}

var mixed = testbed.And(namesStartingWith("good:"), namesStartingWith("bad:"))

func TestUncontendedCycleIsExactlyTwoRoundTrips(t *testing.T) {
	t.Parallel()
	p := newWorld(t).peer()
	locktest.Must(t, p.Mutex(name).Do(t.Context(), nothing)) // The first ask follows a look at the marker.
	for _, opts := range [][]redlatch.Option{
		nil, {redlatch.Wait(0)}, {redlatch.Lease(time.Minute)}, {redlatch.Fenced()}, {redlatch.Fair()}, {redlatch.MaxHold(time.Hour)},
	} {
		const cycles = 50
		trips, sent := p.RoundTrips(), p.Count(scripts)
		for range cycles {
			locktest.Must(t, p.Mutex(name).Do(t.Context(), nothing, opts...))
		}
		equal(t, "the number of scripts", p.Count(scripts)-sent, 2*cycles)
		equal(t, "the number of round trips", p.RoundTrips()-trips, 2*cycles)
	}
}

func TestCallsThatOverlapShareAScript(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.peer()
	stampede(t, p, nil)
	atMost(t, "the number of scripts", p.Count(scripts), crowdSize/2)
	locktest.Empty(t, w.Server)
}

func TestKeyOfTheWrongKindFailsAloneInItsBatch(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for i := 0; i < crowdSize; i += 16 {
		locktest.Must(t, w.Admin().RPush(t.Context(), fmt.Sprint("bad:", i), "data").Err())
	}
	p := w.peer()
	stampede(t, p, redlatch.ErrWrongKind)
	equal(t, "good and bad names shared a script", p.Count(mixed) > 0, true)
}

func TestBatchRefusedWholeIsSentAgainOneByOne(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~good:*", "~job*", "&*", "+@all")
	p := (&world{Server: s, t: t}).peer()
	stampede(t, p, redlatch.ErrUnavailable)
	equal(t, "good and bad names shared a script", p.Count(mixed) > 0, true)

	// One forbidden name is no reason to stop merging.
	before := p.Count(merged)
	together(t, crowdSize, func(i int) error { return p.Mutex(fmt.Sprint("good:", i)).Do(t.Context(), nothing) })
	equal(t, "later calls shared a script", p.Count(merged) > before, true)
}

func TestBatchIsAPipelineWhereTheServerMayBeAProxy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.status() // loads the script
	proxy := w.Proxy()
	proxy.Reject(testbed.Command("info"), "ERR unknown command 'info'")
	stampede(t, peer{locktest.New(t, proxy.Client()), proxy}, nil)
	equal(t, "the number of merged scripts", proxy.Count(merged), 0)
	atMost(t, "the number of round trips", proxy.RoundTrips(), crowdSize/2)
}
