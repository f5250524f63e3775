package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// A plan says who runs, how often and for how long.
type plan struct {
	contenders      []contender
	rounds          int
	duration, retry time.Duration
}

// trialRounds is how many rounds every peer runs, however slow it is.
const trialRounds = 3

// A turn is what one entry runs in each round.
type turn struct {
	entry      *entry
	job        job
	deployment *deployment
}

// compare runs each contender once a round on each of the workloads, so that a noisy spell on the machine falls
// on all of them. The order is drawn anew for each round, so that no contender always follows the same one.
func (p plan) compare(ctx context.Context, t testbed.TB, l link, together ...workload) []comparison {
	var comparisons []comparison
	var turns []turn
	for _, w := range together {
		h, s := comparison{workload: w, link: l}, deploy(t, w, l)
		for _, c := range p.contenders {
			if c.enters(w) {
				e := &entry{contender: c}
				h.entries = append(h.entries, e)
				turns = append(turns, turn{e, p.job(w, s, c), s})
			}
		}
		comparisons = append(comparisons, h)
	}
	for _, one := range turns {
		if one.entry.prepare != nil {
			one.job.name = "prepare:" + one.job.setting
			must(t, one.entry.prepare(one.job))
		}
	}
	for round := range p.rounds {
		if round == trialRounds {
			for _, h := range comparisons {
				h.retireSlowPeers()
			}
		}
		for _, i := range rand.Perm(len(turns)) {
			must(t, context.Cause(ctx))
			if !turns[i].entry.retired {
				turns[i].play(t, fmt.Sprintf("bench:%02d:%02d", round, i))
			}
		}
	}
	return comparisons
}

func (p plan) job(w workload, s *deployment, c contender) job {
	// The more goroutines there are, the longer their connection pools take to fill.
	warmUp := p.duration/8 + time.Duration(w.workers())*400*time.Microsecond
	j := job{workload: w, servers: s.endpoints, setting: c.setting, warmUp: warmUp, duration: p.duration, retry: p.retry}
	if !closedLoop(w) {
		// A p99 needs thousands of requests, and several collections among them.
		j.warmUp, j.duration = 3*j.warmUp, 3*j.duration
	}
	return j
}

func (one turn) play(t testbed.TB, name string) {
	e, j := one.entry, one.job
	var read func() usage
	var used usage
	j.name = name
	j.begin = func() { read = one.deployment.meter(t) }
	j.end = func() { used = read() }
	result, err := e.process.run(j)
	if err != nil {
		t.Fatalf("%s: %v", e.id(), err)
	}
	e.runs = append(e.runs, newScore(result, used))
	e.overlaps += result.overlaps
	if result.failure != nil {
		e.failures = append(e.failures, result.failure)
	}
}
