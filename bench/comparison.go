package main

import "slices"

// A comparison is all contenders' runs of one workload on one link.
type comparison struct {
	workload workload
	link     link
	entries  []*entry
}

// An entry is one contender's runs of one workload on one link.
type entry struct {
	contender
	runs     []score // one for each round, from the first
	retired  bool    // it is a peer that is too slow to need more rounds
	overlaps int
	failures []error
}

// A spread is the quartiles of some values, by nearest rank.
type spread struct{ low, median, high float64 }

func spreadOf(values []float64) spread {
	slices.Sort(values)
	at := func(percent int) float64 { return values[nearestRank(percent, len(values))-1] }
	return spread{at(25), at(50), at(75)}
}

func (e *entry) spread(f figure) spread {
	var values []float64
	for _, run := range e.runs {
		values = append(values, f(run))
	}
	return spreadOf(values)
}

func (e *entry) median(f figure) float64 { return e.spread(f).median }

func (e *entry) rate() float64 { return e.median(cycleRate) }

// ratioOf divides a's figure by b's in each round that both have run. The machine's
// pace changes less within a round than between rounds, so it largely cancels out.
func ratioOf(a, b *entry, f figure) spread {
	var ratios []float64
	for round := range min(len(a.runs), len(b.runs)) {
		ratios = append(ratios, f(a.runs[round])/f(b.runs[round]))
	}
	return spreadOf(ratios)
}

// fastest returns the fastest entry that want accepts, or nil.
func (h comparison) fastest(want func(*entry) bool) *entry {
	var best *entry
	for _, e := range h.entries {
		if want(e) && (best == nil || ratioOf(e, best, cycleRate).median > 1) {
			best = e
		}
	}
	return best
}

// best returns a library's entry with its fastest setting, or nil. It is never that of another build.
func (h comparison) best(library string) *entry {
	return h.fastest(func(e *entry) bool { return e.library == library && e.role != otherBuild })
}

func (h comparison) bestPeer() *entry {
	return h.fastest(func(e *entry) bool { return e.role == peer && !e.retired })
}

func (h comparison) withRole(r role) *entry {
	return h.fastest(func(e *entry) bool { return e.role == r })
}

func (h comparison) limit() *entry {
	if h.workload.workers() == 1 {
		return h.best("redislock")
	}
	return h.withRole(limit)
}

// retireSlowPeers spares the remaining rounds for each peer that is clearly not the best.
func (h comparison) retireSlowPeers() {
	const clearlySlower = 0.85
	best := h.bestPeer()
	for _, e := range h.entries {
		if e.role == peer && e != h.limit() && ratioOf(e, best, cycleRate).high < clearlySlower {
			e.retired = true
		}
	}
}
