package once

import (
	"sort"
	"time"
)

// longestMargin is the most by which a period begins before its tick.
const longestMargin = 30 * time.Second

// A Schedule gives the first tick after t.
type Schedule interface{ Next(t time.Time) time.Time }

// Every is the Schedule whose ticks are a whole number of milliseconds apart, from the Unix epoch on.
type Every time.Duration

// Next implements Schedule.
func (e Every) Next(t time.Time) time.Time {
	period := time.Duration(e).Milliseconds()
	return time.UnixMilli((t.UnixMilli()/period + 1) * period)
}

// HasTicks reports whether s has a tick to come, or has had one whose success could still count.
func HasTicks(s Schedule, now time.Time) bool {
	longAgo := now.Add(-LongestMemory)
	return s.Next(now).After(now) || s.Next(longAgo).After(longAgo)
}

// PeriodEnd returns when the period that has the given time is over, or false unless s HasTicks. The period
// of a last tick is as long as a success can count.
//
// A period begins a little before its tick, so that a call from a host whose clock is fast counts for
// the tick that it was made for. That margin depends on the tick alone, so all callers agree on it.
func PeriodEnd(s Schedule, at int64) (end int64, ok bool) {
	for after := time.UnixMilli(at); end <= at; {
		tick := s.Next(after)
		if !tick.After(after) {
			return at + LongestMemory.Milliseconds(), HasTicks(s, after)
		}
		// This rounds up, so that the period which follows a tick cannot end before that tick.
		end, after = tick.Add(time.Millisecond-1).UnixMilli()-marginOf(s, tick), tick
	}
	return end, true
}

// marginOf returns a quarter of the time since the tick before, or longestMargin if that is less.
// A Schedule cannot look back, so this searches for the least distance from which it finds an earlier tick.
func marginOf(s Schedule, tick time.Time) int64 {
	gap := sort.Search(4*int(longestMargin.Milliseconds()), func(ms int) bool {
		return s.Next(tick.Add(-time.Duration(ms+1) * time.Millisecond)).Before(tick)
	})
	return int64(gap / 4)
}
