package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
)

// This file measures the restart guard: how fast holders recover from a loss of data, and what it costs otherwise.

var recoveryColumns = []string{"Lease", "Restart: until the last reclaim", "Reclaimed", "Lost", "Flush: until all are told"}

var guardCostColumns = []string{
	"Cycles/s, on", "Cycles/s, off", "Ratio", "Its quartiles",
	"Commands/cycle, on", "Commands/cycle, off", "Round trips/cycle, on", "Round trips/cycle, off",
}

// A recovery notes when each of a client's holds is reclaimed or lost.
type recovery struct {
	mu              sync.Mutex
	reclaimed, lost tick
	left            int
	settled         chan struct{} // closed when no hold is left
}

// A tick counts events, and has the time of the latest.
type tick struct {
	count int
	last  time.Time
}

// Observe takes each reclaim and each loss as the fate of one hold.
func (r *recovery) Observe(_ context.Context, e redlatch.Event) {
	if e.Type != redlatch.EventReclaim && e.Type != redlatch.EventLoss {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	fate := &r.lost
	if e.Type == redlatch.EventReclaim {
		fate = &r.reclaimed
	}
	fate.count++
	fate.last = time.Now()
	r.left--
	if r.left == 0 {
		close(r.settled)
	}
}

// recovering has a client hold n locks through an empty restart, and another through a flush.
func (s scale) recovering(n int) []string {
	server := s.deployment.servers[0]
	// Restart returns as soon as the new process accepts connections.
	restarted, start := s.holdThrough(n, server.Restart)
	reclaiming := "–"
	if restarted.reclaimed.count > 0 {
		reclaiming = span(restarted.reclaimed.last.Sub(start))
	}
	flushed, start := s.holdThrough(n, func() { must(s.t, server.Admin().FlushAllAsync(s.ctx).Err()) })
	return []string{span(s.lease), reclaiming, count(float64(restarted.reclaimed.count)), count(float64(restarted.lost.count)), span(flushed.lost.last.Sub(start))}
}

// holdThrough takes n locks, calls lose, and waits until each has been reclaimed or lost. It also
// returns the time at which lose returned.
func (s scale) holdThrough(n int, lose func()) (*recovery, time.Time) {
	r := &recovery{left: n, settled: make(chan struct{})}
	// A warning for each lock would measure the terminal.
	locks := s.client(redlatch.WithWatchdogLease(s.lease), redlatch.WithObserver(r), redlatch.WithLogger(slog.New(slog.DiscardHandler)))
	s.lock(locks, numbered(n))
	lose()
	start := time.Now()
	select {
	case <-r.settled:
	case <-s.ctx.Done():
		must(s.t, context.Cause(s.ctx))
	}
	r.mu.Lock()
	result := &recovery{reclaimed: r.reclaimed, lost: r.lost}
	r.mu.Unlock()
	must(s.t, locks.Close())
	return result, start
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
