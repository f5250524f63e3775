package main

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
)

// This file measures how fast holders recover from a loss of data.

var recoveryColumns = []string{"Lease", "Restart: until the last reclaim", "Reclaimed", "Lost", "Flush: until all are told"}

// A recovery notes when each of a client's holds is reclaimed or lost.
type recovery struct {
	holds   int
	settled chan struct{} // closed when each hold has been reclaimed or lost

	mu     sync.Mutex
	byName map[string]fate
}

type fate struct {
	lost bool
	at   time.Time
}

type fates struct{ reclaimed, lost tick }

// A tick counts holds, and has the time of the latest.
type tick struct {
	count int
	last  time.Time
}

func newRecovery(holds int) *recovery {
	return &recovery{holds: holds, settled: make(chan struct{}), byName: make(map[string]fate, holds)}
}

// Observe keeps one fate for each hold. A hold may be reclaimed twice, or be reclaimed and
// then lost, so a count of events would reach the number of holds too early.
func (r *recovery) Observe(_ context.Context, e redlatch.Event) {
	if e.Type != redlatch.EventReclaim && e.Type != redlatch.EventLoss {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	_, known := r.byName[e.Name]
	if !known || e.Type == redlatch.EventLoss {
		r.byName[e.Name] = fate{lost: e.Type == redlatch.EventLoss, at: time.Now()}
	}
	if !known && len(r.byName) == r.holds {
		close(r.settled)
	}
}

func (r *recovery) fates() (all fates) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.byName {
		same := &all.reclaimed
		if f.lost {
			same = &all.lost
		}
		same.count++
		if f.at.After(same.last) {
			same.last = f.at
		}
	}
	return all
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
func (s scale) holdThrough(n int, lose func()) (fates, time.Time) {
	r := newRecovery(n)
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
	result := r.fates()
	must(s.t, locks.Close())
	return result, start
}
