package main

import (
	"cmp"
	"slices"
	"time"
)

// A score is the figures of one run, or their medians over several.
type score struct {
	rate              float64 // cycles a second
	p50, p99, longest time.Duration
	jain              float64

	// For each cycle.
	cpu                  time.Duration
	commands, roundTrips float64
}

func newScore(t tally, u usage) score {
	var sum, squares float64
	for _, n := range t.cycles {
		sum += float64(n)
		squares += float64(n) * float64(n)
	}
	s := score{rate: sum / t.elapsed.Seconds()}
	if len(t.waits) > 0 {
		slices.Sort(t.waits)
		s.p50, s.p99, s.longest = percentile(t.waits, 50), percentile(t.waits, 99), percentile(t.waits, 100)
	}
	if sum > 0 {
		// 1 if all workers got the same, and 1/n if one of n got everything.
		s.jain = sum * sum / (float64(len(t.cycles)) * squares)
		s.cpu, s.commands, s.roundTrips = u.cpu/time.Duration(sum), u.commands/sum, u.roundTrips/sum
	}
	return s
}

// percentile is by nearest rank.
func percentile[T any](sorted []T, p int) T { return sorted[(len(sorted)*p+99)/100-1] }

// An entry is one contender's runs of one workload on one link.
type entry struct {
	contender
	runs     []score
	overlaps int
	failures []error
}

func sorted[T cmp.Ordered](runs []score, figure func(score) T) []T {
	var values []T
	for _, run := range runs {
		values = append(values, figure(run))
	}
	slices.Sort(values)
	return values
}

func (e *entry) rates() []float64 { return sorted(e.runs, func(s score) float64 { return s.rate }) }

// median takes each figure's median on its own.
func (e *entry) median() score {
	return score{
		rate:       percentile(e.rates(), 50),
		p50:        percentile(sorted(e.runs, func(s score) time.Duration { return s.p50 }), 50),
		p99:        percentile(sorted(e.runs, func(s score) time.Duration { return s.p99 }), 50),
		longest:    percentile(sorted(e.runs, func(s score) time.Duration { return s.longest }), 50),
		jain:       percentile(sorted(e.runs, func(s score) float64 { return s.jain }), 50),
		cpu:        percentile(sorted(e.runs, func(s score) time.Duration { return s.cpu }), 50),
		commands:   percentile(sorted(e.runs, func(s score) float64 { return s.commands }), 50),
		roundTrips: percentile(sorted(e.runs, func(s score) float64 { return s.roundTrips }), 50),
	}
}

// A comparison is all contenders' runs of one workload on one link.
type comparison struct {
	workload workload
	link     link
	entries  []*entry
}

// fastest returns the fastest entry of a library that want accepts, or nil.
func (h comparison) fastest(want func(library string) bool) *entry {
	var best *entry
	for _, e := range h.entries {
		if want(e.library) && (best == nil || e.median().rate > best.median().rate) {
			best = e
		}
	}
	return best
}

func (h comparison) best(library string) *entry {
	return h.fastest(func(l string) bool { return l == library })
}

func (h comparison) bestPeer() *entry {
	return h.fastest(func(l string) bool { return !isOurs(l) })
}
