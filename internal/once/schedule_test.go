package once

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// ticks is a Schedule of a few times, in milliseconds.
type ticks []int64

func (s ticks) Next(t time.Time) time.Time {
	if i := slices.IndexFunc(s, func(tick int64) bool { return time.UnixMilli(tick).After(t) }); i >= 0 {
		return time.UnixMilli(s[i])
	}
	return time.Time{}
}

// Clients that store format 2 work out the end of a period in this way, and must agree with this one.
func TestEvenPeriodsEndWhereTheyAlwaysHave(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 5000 {
		period, at := 10+r.Int64N(1<<r.IntN(38)), 1_800_000_000_000+r.Int64N(1<<30)
		early := min(period/4, 30_000)
		want := ((at+early)/period+1)*period - early
		for _, at := range []int64{at, want - 1, want - period} {
			if end, ok := PeriodEnd(Every(time.Duration(period)*time.Millisecond), at); end != want || !ok {
				t.Fatalf("a period of %d ms that has %d ends at %d, want %d", period, at, end, want)
			}
		}
	}
}

func TestMarginOfAnUnevenScheduleGoesByTheTickBefore(t *testing.T) {
	s := ticks{1_000_000, 1_008_000, 1_068_000, 9_000_000}
	for at, want := range map[int64]int64{
		5: 970_000, 969_999: 970_000, 970_000: 1_006_000, 1_000_000: 1_006_000, 1_006_000: 1_053_000, 1_053_000: 8_970_000,
		8_970_000: 8_970_000 + LongestMemory.Milliseconds(),
	} {
		if end, ok := PeriodEnd(s, at); end != want || !ok {
			t.Errorf("the period that has %d ends at %d, want %d", at, end, want)
		}
	}
}
