package quorum

import (
	"testing"

	"github.com/redlatch/redlatch/internal/store"
)

// everyCount calls f with each way in which so many nodes can have answered.
func everyCount(c counts, from store.Outcome, nodes int, f func(counts)) {
	if nodes == 0 {
		f(c)
		return
	}
	for outcome := from; outcome <= store.Refused; outcome++ {
		more := c
		more[outcome]++
		everyCount(more, outcome, nodes-1, f)
	}
}

func TestTallyGrantsOnAMajorityAloneAndAlwaysEnds(t *testing.T) {
	for nodes := 1; nodes <= 6; nodes++ {
		everyCount(counts{}, store.Unknown, nodes, func(c counts) {
			for q := toAcquire; q <= toSurvey; q++ {
				v := tally(q, c)
				if granted := v.outcome == store.Done; q <= toConfirm && granted != (2*c[store.Done] > nodes) {
					t.Errorf("question %d, votes %v: got %+v", q, c, v)
				}
				if c[store.Unknown] == 0 && (v.outcome == store.Unknown || v.provisional) {
					t.Errorf("question %d, votes %v: it waits for nothing", q, c)
				}
				if v.outcome == store.NotHeld && 2*(nodes-c[store.NotHeld]) > nodes {
					t.Errorf("question %d, votes %v: a majority may still have the hold", q, c)
				}
			}
		})
	}
}
