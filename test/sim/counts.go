package sim

import (
	"slices"

	"github.com/redlatch/redlatch/internal/core"
)

// This file counts what a run has tried, so that a test can require every kind of call and fault.

// Counts says how much a simulation has tried.
type Counts struct {
	// Contended acquisitions are those that had to wait.
	Acquisitions, Contended, Lost, Faults, Events int
	// Seen counts acquisitions by kind, and faults by name.
	Seen map[string]int
}

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Acquisitions, c.Contended, c.Lost = c.Acquisitions+other.Acquisitions, c.Contended+other.Contended, c.Lost+other.Lost
	c.Faults, c.Events = c.Faults+other.Faults, c.Events+other.Events
	for what, n := range other.Seen {
		c.see(what, n)
	}
}

func (c *Counts) see(what string, n int) {
	if c.Seen == nil {
		c.Seen = make(map[string]int)
	}
	c.Seen[what] += n
}

// seeSharing counts the outermost holds that have started from a grant with no call to Redis.
func (c *checker) seeSharing(h *hold) {
	owner := c.owner(h.owner())
	beside := func(other *hold) bool { return other != h && other.Core().SharesGrant(h.Core()) }
	switch {
	case h.parent != nil:
	case !owner.used:
		owner.used = true
	case h.want.Mode != h.Core().Owner().Mode:
		c.see("read on a write's grant", 1)
	case slices.ContainsFunc(c.holds, beside):
		c.see("cohort", 1)
	default:
		c.see(h.kind()+", handed over", 1)
	}
}

func (h *hold) kind() string {
	switch t := h.want.Terms; {
	case h.parent != nil:
		return "nested"
	case h.resumed:
		return "resumed"
	case t.Label != "":
		return "labelled"
	case h.want.Resizable:
		return "resizable"
	case t.Fenced:
		return "fenced"
	case t.Fair:
		return "fair"
	case t != core.Terms{}:
		return "timed"
	}
	return h.want.Mode.String()
}
