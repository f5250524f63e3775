package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
)

// This file knows the true cycles of waits, and holds the library's detection to them.

const (
	cyclesFound = "every cycle of waits for exclusive holds ends"
	cyclesTrue  = "a deadlock is reported only to the youngest wait of a true cycle"

	// foundWithin is about three seconds, as docs/stopping.md has it.
	foundWithin = 3200 * time.Millisecond
	// sameAge is how far apart two waits must have begun for all clients to agree on their order.
	sameAge = 100 * time.Millisecond
)

// waitBegins follows the start of a call under a hold.
func (c *checker) waitBegins(k *call) {
	if !k.client.detects {
		return
	}
	c.waits = append(c.waits, k)
	c.noteCycles()
	c.loop.after(foundWithin, func() {
		certain := func(other *call) bool { return other.verb == one && other.began <= k.began }
		if slices.Contains(c.waits, k) && certain(k) && c.onCycle(k, certain) && (c.Faults == 0 || c.calmSince+longestLease < k.began) {
			c.fail(cyclesFound, "%s has waited for %s since %v", k.client.name, k.wants[0].Key, k.began)
		}
	})
}

func (c *checker) waitEnds(k *call) {
	if err := k.result.Err; fault.Is(err, fault.ErrDeadlock) && strings.HasPrefix(err.Error(), "deadlock:") {
		c.see("deadlock", 1)
		if strings.Contains(err.Error(), "re-entered") {
			c.see("deadlock through a re-entry", 1)
		}
		if !k.wasOnCycle {
			c.fail(cyclesTrue, "%s has been told: %v", k.client.name, err)
		}
	}
	c.waits = slices.DeleteFunc(c.waits, func(other *call) bool { return other == k })
}

// noteCycles follows whatever can close a cycle: the start of a wait or of a hold.
func (c *checker) noteCycles() {
	for _, k := range c.waits {
		// All waits for one member after another, so its waits begin later than it does. And after a fault, clients may misjudge the order.
		notYounger := func(other *call) bool {
			return other.began <= k.began+sameAge+c.loop.now/50 || k.verb != one || c.Faults > 0
		}
		k.wasOnCycle = k.wasOnCycle || c.onCycle(k, notYounger)
	}
}

// onCycle reports whether start waits for itself, by way of waits that are as wanted.
func (c *checker) onCycle(start *call, wanted func(*call) bool) bool {
	for reached, i := []*call{start}, 0; i < len(reached); i++ {
		for _, next := range c.waits {
			switch {
			case !reached[i].waitsFor(next):
			case next == start:
				return true
			case wanted(next) && !slices.Contains(reached, next):
				reached = append(reached, next)
			}
		}
	}
	return false
}

// waitsFor reports whether a hold that other is under is in k's way.
func (k *call) waitsFor(other *call) bool {
	for s := other.outer; s != nil; s = s.outer {
		for _, h := range s.holds {
			if !h.ended && slices.ContainsFunc(k.wants, func(want core.Want) bool { return k.isBlockedBy(h, want) }) {
				return true
			}
		}
	}
	return false
}

func (k *call) isBlockedBy(h *hold, want core.Want) bool {
	if h.want.Key != want.Key || !h.want.Mode.Exclusive() && !h.want.Upgradeable {
		return false
	}
	for s := k.outer; s != nil; s = s.outer {
		for _, parent := range s.holds {
			if parent.want.Key == want.Key && !parent.ended {
				return h.descendsFrom(parent) // It waits for its turn.
			}
		}
	}
	return h.want.Mode.Exclusive() || want.Upgradeable && h.Core().Owner().Upgradeable
}
