//go:build chaos && linux

package chaos

import (
	"fmt"
	"sync"
	"testing"

	"github.com/redlatch/redlatch/test/chaos/history"
)

// A tally counts acquisitions, faults and losses of data by kind, and what came of them.
type tally struct {
	mu                    sync.Mutex
	kinds, faults, losses counts
	outcome
}

// An outcome is what the history of a site has shown.
type outcome struct {
	contended, reclaims, lost int
	// overlaps are those that break a promise, and excused those that an amnesty covers.
	overlaps, excused int
	otherViolations   int
}

// newTotal returns the tally of all a test's sites, which is logged at its end.
func newTotal(t *testing.T) *tally {
	total := new(tally)
	t.Cleanup(func() { t.Log("in all: ", total) })
	return total
}

type counts map[string]int

func (c *counts) add(name string) {
	if *c == nil {
		*c = counts{}
	}
	(*c)[name]++
}

func (c counts) sum() (n int) {
	for _, each := range c {
		n += each
	}
	return n
}

func (t *tally) addFault(f fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults.add(f.name)
	if f.loss != "" {
		t.losses.add(string(f.loss))
	}
}

func (t *tally) addHolds(holds []history.Hold) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range holds {
		if kind := h.Kind.String(); kind != "" {
			t.kinds.add(kind)
		}
	}
}

func (t *tally) addOutcome(o outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.contended += o.contended
	t.reclaims += o.reclaims
	t.lost += o.lost
	t.overlaps += o.overlaps
	t.excused += o.excused
	t.otherViolations += o.otherViolations
}

func (t *tally) reached(faults, acquisitions int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.faults.sum() >= faults && t.kinds.sum() >= acquisitions
}

func (t *tally) lossesOfData() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.losses.sum()
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return fmt.Sprintf("%d acquisitions %v\n%d faults %v\n%d losses of data %v\n"+
		"%d contended; %d reclaims; %d holds lost; %d overlaps within the promises; %d overlaps excused; %d other violations",
		t.kinds.sum(), t.kinds, t.faults.sum(), t.faults, t.losses.sum(), t.losses,
		t.contended, t.reclaims, t.lost, t.overlaps, t.excused, t.otherViolations)
}
