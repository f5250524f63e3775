// Package once decides whether what an earlier run of some work has left counts for a caller. It has no
// clock. All its times are those of the Redis server, in milliseconds.
package once

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// LongestMemory is the longest time for which a run counts.
const LongestMemory = 10 * 365 * 24 * time.Hour

// A Policy says for how long runs count for one caller. The zero value leaves that to those who ran them.
type Policy struct {
	// A success counts for Keep, or else until the end of the Schedule's period in which it was called.
	Keep     time.Duration
	Schedule Schedule
	// KeepFailure is for how long the caller's own failure is to count. It also limits those of others.
	KeepFailure time.Duration
}

// A Verdict is the run that counts for a call. It is zero if none does, and the work is to be run.
type Verdict struct {
	*store.Run
	Failed bool
	// CountsUntil is the first time of call for which it does not count.
	CountsUntil int64
}

// Judge returns the verdict for a call that was made at the given time.
func (p Policy) Judge(runs store.Runs, calledAt int64) Verdict {
	if run := runs.Succeeded; run != nil {
		if until := p.successEnd(run); calledAt < until {
			return Verdict{Run: run, CountsUntil: until}
		}
	}
	if run := runs.Failed; run != nil {
		if until := p.failureEnd(run); calledAt < until {
			return Verdict{Run: run, Failed: true, CountsUntil: until}
		}
	}
	return Verdict{}
}

func (p Policy) successEnd(run *store.Run) int64 {
	switch {
	case run.EndedAt == 0: // It does not say when it was, and to guess too early would run the work twice.
		return run.Until
	case p.Keep > 0:
		return run.EndedAt + store.Millis(p.Keep)
	}
	return p.periodEndOf(run)
}

// failureEnd keeps a failure from counting for a later tick than its own.
func (p Policy) failureEnd(run *store.Run) int64 {
	until := min(run.Until, p.periodEndOf(run))
	if p.KeepFailure > 0 {
		return min(until, run.EndedAt+store.Millis(p.KeepFailure))
	}
	return until
}

func (p Policy) periodEndOf(run *store.Run) int64 {
	if end, ok := p.PeriodEnd(run.CalledAt); ok && end != 0 {
		return end
	}
	return run.Until
}

// PeriodEnd returns when the period of a call is over, which is zero without a Schedule. It
// reports false if the Schedule has no ticks.
func (p Policy) PeriodEnd(calledAt int64) (end int64, ok bool) {
	if p.Schedule == nil {
		return 0, true
	}
	end, ok = PeriodEnd(p.Schedule, calledAt)
	return min(end, calledAt+LongestMemory.Milliseconds()), ok
}
