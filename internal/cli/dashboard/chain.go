package dashboard

import (
	"slices"
	"strings"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/dashboard/deadlock"
)

const (
	linksInChain = 100
	waitsInLink  = 5
)

// A link is a hold, and what its holder waits for.
type link struct {
	Lock   string
	Holder redlatch.Holder
	// Step is set if the hold is in a cycle. Waits has its other waits.
	Step  *step
	Waits part[wait]
}

// A chain is all the holds that a lock's waiters wait for, directly or through others.
type chain struct {
	// Verdict is that of the lock itself.
	Verdict verdict
	Links   part[link]
}

// chainFrom follows the waits from a lock, which may have been read later than the scan. The holds
// that are in a cycle come first, so that a crowd of others cannot push them off the page.
func (w *waits) chainFrom(start *lock) (c chain) {
	var steps map[string]*step
	if i, found := slices.BinarySearchFunc(w.queued, start.Name, func(l *lock, name string) int { return strings.Compare(l.Name, name) }); found {
		steps = w.queued[i].steps
	}
	var inCycle, others []link
	locks, reached, followed := []*lock{start}, map[string]bool{start.Name: true}, make(map[deadlock.Party]bool)
	for i := 0; i < len(locks); i++ {
		l := locks[i]
		if i > 0 {
			steps = l.steps
		}
		for _, h := range l.Holders {
			next := link{Lock: l.Name, Holder: h, Step: steps[h.Owner]}
			if next.Step == nil {
				others = append(others, next)
			} else {
				inCycle = append(inCycle, next)
				if i == 0 && c.Verdict != deadlocked {
					c.Verdict = next.Step.Verdict
				}
			}
			party, _ := w.partyOfHold(h)
			if followed[party] {
				continue
			}
			followed[party] = true
			for _, awaited := range w.of[party] {
				if !reached[awaited.Lock.Name] {
					reached[awaited.Lock.Name] = true
					locks = append(locks, awaited.Lock)
				}
			}
		}
	}
	c.Links = first(linksInChain, append(inCycle, others...))
	for i := range c.Links.Shown {
		w.addWaits(&c.Links.Shown[i])
	}
	return c
}

func (w *waits) addWaits(to *link) {
	party, isRun := w.partyOfHold(to.Holder)
	for _, awaited := range w.of[party] {
		takesTurns := !isRun && awaited.Lock.Name == to.Lock
		if !takesTurns && (to.Step == nil || to.Step.wait != awaited) {
			to.Waits.add(waitsInLink, awaited)
		}
	}
}
