package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// runComparison runs each contender once a round, so that a noisy spell on the
// machine falls on all of them. Each round starts with another one.
func runComparison(ctx context.Context, t testbed.TB, w workload, l link, contenders []contender, rounds int, duration time.Duration) comparison {
	h := comparison{workload: w, link: l}
	s := startDeployment(t, w.topology, l)
	// The more goroutines there are, the longer their connection pools take to fill.
	warmUp := duration/8 + time.Duration(w.workers())*400*time.Microsecond
	j := job{workload: w, deployment: s, warmUp: warmUp, duration: duration}
	for i, c := range contenders {
		if w.topology == quorum && !c.hasQuorum {
			continue
		}
		h.entries = append(h.entries, &entry{contender: c})
		if c.prepare != nil {
			j.name = fmt.Sprintf("prepare:%d", i)
			must(t, c.prepare(j))
		}
	}
	for round := range rounds {
		for i := range h.entries {
			must(t, context.Cause(ctx))
			j.name = fmt.Sprintf("bench:%d:%d", round, i)
			h.entries[(round+i)%len(h.entries)].measure(t, j)
		}
	}
	return h
}

func (e *entry) measure(t testbed.TB, j job) {
	var read func() usage
	var used usage
	j.begin = func() { read = j.deployment.meter(t) }
	j.end = func() { used = read() }
	runtime.GC() // of the last contender's garbage
	result, err := e.run(j)
	if err != nil {
		t.Fatalf("%s: %v", e.id(), err)
	}
	e.runs = append(e.runs, newScore(result, used))
	e.overlaps += result.overlaps
	if result.failure != nil {
		e.failures = append(e.failures, result.failure)
	}
}
