package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/redlatch/redlatch"
)

// This file measures what the restart guard costs while Redis loses nothing.

var guardCostColumns = []string{
	"Cycles/s, on", "Cycles/s, off", "Ratio", "Its quartiles",
	"Commands/cycle, on", "Commands/cycle, off", "Round trips/cycle, on", "Round trips/cycle, off",
}

// guardCost has one goroutine lock and unlock n times with the guard and n times without, under an
// eviction policy. The two take many short turns, so that the machine's changes of pace fall on both.
func (s scale) guardCost(policy string, n int) []string {
	const turns = 100
	must(s.t, s.deployment.servers[0].Admin().ConfigSet(s.ctx, "maxmemory-policy", policy).Err())
	type side struct {
		mutex *redlatch.Mutex
		took  []time.Duration // for each turn
		used  usage
	}
	on := &side{mutex: s.client().Mutex("on")}
	off := &side{mutex: s.client(redlatch.WithRestartGuard(0)).Mutex("off")}
	cycles := max(n/turns, 1)
	play := func(m *redlatch.Mutex) time.Duration {
		start := time.Now()
		for range cycles {
			hold, err := m.Lock(s.ctx)
			must(s.t, err)
			must(s.t, hold.Unlock())
		}
		return time.Since(start)
	}

	// The first calls connect, load the scripts and examine the marker.
	sides := []*side{on, off}
	for _, side := range sides {
		play(side.mutex)
	}
	var ratios []float64
	for turn := range turns {
		for _, side := range sides {
			read := s.deployment.meter(s.t)
			side.took = append(side.took, play(side.mutex))
			used := read()
			side.used.commands += used.commands
			side.used.roundTrips += used.roundTrips
		}
		slices.Reverse(sides)
		ratios = append(ratios, off.took[turn].Seconds()/on.took[turn].Seconds())
	}
	slices.Sort(ratios)

	rate := func(side *side) string {
		return count(float64(cycles) / slices.Sorted(slices.Values(side.took))[turns/2].Seconds())
	}
	each := func(total float64) string { return fmt.Sprintf("%.2f", total/float64(turns*cycles)) }
	return []string{
		rate(on), rate(off), fmt.Sprintf("%.2f", ratios[turns/2]), fmt.Sprintf("%.2f–%.2f", ratios[turns/4], ratios[3*turns/4]),
		each(on.used.commands), each(off.used.commands), each(on.used.roundTrips), each(off.used.roundTrips),
	}
}
