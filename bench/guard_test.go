package main

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
)

func testScale(t *testing.T) scale {
	t.Parallel()
	return scale{t.Context(), t, startDeployment(t, standalone, links[0]), 5 * time.Second}
}

func TestRecoveryCountsEachReclaim(t *testing.T) {
	s := testScale(t)
	r, _ := s.holdThrough(20, s.deployment.servers[0].Restart)
	if r.reclaimed.count != 20 || r.lost.count != 0 {
		t.Errorf("%d holds were reclaimed and %d lost, want 20 and 0", r.reclaimed.count, r.lost.count)
	}
}

func TestRecoveryCountsAHoldOnce(t *testing.T) {
	t.Parallel()
	r := newRecovery(2)
	for _, what := range []redlatch.EventType{redlatch.EventReclaim, redlatch.EventReclaim, redlatch.EventLoss} {
		r.Observe(t.Context(), redlatch.Event{Type: what, Name: "a"})
	}
	select {
	case <-r.settled:
		t.Error("it has settled without a word of the second hold")
	default:
	}
	r.Observe(t.Context(), redlatch.Event{Type: redlatch.EventReclaim, Name: "b"})
	<-r.settled
	if got := r.fates(); got.reclaimed.count != 1 || got.lost.count != 1 {
		t.Errorf("%d holds were reclaimed and %d lost, want 1 and 1", got.reclaimed.count, got.lost.count)
	}
}

func TestGuardCostCountsTheProbe(t *testing.T) {
	row := testScale(t).guardCost("volatile-lru", 200)
	column := func(name string) float64 {
		n, err := strconv.ParseFloat(row[slices.Index(guardCostColumns, name)], 64)
		must(t, err)
		return n
	}
	// The probe is a script there, which counts with the commands that it calls.
	if on, off := column("Commands/cycle, on"), column("Commands/cycle, off"); on < off+2 {
		t.Errorf("a cycle has %g commands with the guard and %g without", on, off)
	}
}
