package crontab

import (
	"time"

	"github.com/robfig/cron/v3"
)

// A Schedule is a [redlatch.Schedule] that treats a change of the clocks as cron(8) does. A fixed
// time of day that the clocks skip has its tick at the jump, and one that they repeat has only its
// first. The cron library would have no tick on the one night, and two on the other.
type Schedule struct {
	ticks        cron.Schedule
	zone         *time.Location
	atFixedTimes bool
}

// Next returns the first tick after t, or zero if there is none.
func (s *Schedule) Next(t time.Time) time.Time {
	// The library is asked about one stretch with a constant offset at a time, so it never sees the clocks change.
	for within := t.In(s.zone); ; {
		start, end := stretchAround(within)
		from := start
		if s.atFixedTimes {
			// The search goes on from what the clocks showed before they changed.
			from = start.Add(offset(start.Add(-time.Second)) - offset(start))
		}
		after := from.Add(-time.Nanosecond)
		if !t.Before(start) && t.After(after) {
			after = t
		}
		tick := s.ticks.Next(after.In(time.FixedZone("", int(offset(within).Seconds()))))
		switch {
		case tick.IsZero():
			return tick
		case tick.Before(start):
			return start
		case end.IsZero() || tick.Before(end):
			return tick.In(s.zone)
		}
		within = end
	}
}

// stretchAround returns the bounds of a time during which t's zone keeps its offset. Zero is no bound.
func stretchAround(t time.Time) (start, end time.Time) {
	start, end = t.ZoneBounds()
	// Where a zone goes by a rule, ZoneBounds ends each year after 365 days, even on the last day of a leap year.
	if !end.IsZero() && !end.After(t) {
		end = end.Add(24 * time.Hour)
	}
	return start, end
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
