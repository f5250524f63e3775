package turnstile_test

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch/internal/turnstile"
)

// A guest arrives one second after the one before. Times are in seconds.
type guest struct {
	shared   bool
	stays    int
	patience int // zero waits for ever
}

const gaveUp = -1

// entries returns the second at which each guest got in.
func entries(guests []guest) []int {
	var turns turnstile.Turns
	var wg sync.WaitGroup
	began, entered := time.Now(), make([]int, len(guests))
	for i, g := range guests {
		turn := turns.Ask(g.shared)
		wg.Go(func() {
			defer turn.End()
			var limit <-chan time.Time
			if g.patience > 0 {
				limit = time.After(time.Duration(g.patience) * time.Second)
			}
			select {
			case <-turn.Ready:
				entered[i] = int(time.Since(began) / time.Second)
				time.Sleep(time.Duration(g.stays) * time.Second)
			case <-limit:
				entered[i] = gaveUp
			}
		})
		time.Sleep(time.Second)
	}
	wg.Wait()
	return entered
}

func TestGuestsEnterInOrderAndOnlySharedOnesTogether(t *testing.T) {
	alone, shared := guest{stays: 10}, guest{shared: true, stays: 10}
	for name, c := range map[string]struct {
		guests []guest
		want   []int
	}{
		"exclusive guests take turns":            {[]guest{alone, alone, alone}, []int{0, 10, 20}},
		"shared guests overlap":                  {[]guest{shared, shared, shared}, []int{0, 1, 2}},
		"shared guests enter together":           {[]guest{alone, shared, shared, alone}, []int{0, 10, 10, 20}},
		"an exclusive one waits for the last":    {[]guest{shared, shared, alone}, []int{0, 1, 11}},
		"a waiting exclusive one is not passed":  {[]guest{shared, alone, shared}, []int{0, 10, 20}},
		"giving up lets in those it held back":   {[]guest{shared, {patience: 3}, shared}, []int{0, gaveUp, 4}},
		"giving up does not unseat the occupant": {[]guest{alone, {patience: 3}, {shared: true, patience: 3}, alone}, []int{0, gaveUp, gaveUp, 10}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if got := entries(c.guests); !slices.Equal(got, c.want) {
					t.Fatalf("entered at %v, want %v", got, c.want)
				}
			})
		})
	}
}
