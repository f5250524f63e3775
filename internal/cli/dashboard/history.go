package dashboard

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// recordsOfAKind is how many interventions a lock's page has, and how many other records beside them.
// So no number of holds pushes an intervention off the page.
const recordsOfAKind = 100

// A history is the latest records of a lock, newest first.
type history struct {
	Records []redlatch.Record
	// These count the earlier records that have been left out.
	MoreHolds, MoreInterventions int
	// wholeSince is the time from which no record has been left out, or zero if none has.
	wholeSince time.Time
}

// newHistory takes records that are oldest first.
func newHistory(records []redlatch.Record) (h history) {
	var holds, interventions part[redlatch.Record]
	for _, r := range slices.Backward(records) {
		kind := &holds
		if text.IsIntervention(r) {
			kind = &interventions
		}
		kind.add(recordsOfAKind, r)
		if kind.More == 0 {
			h.Records = append(h.Records, r)
		} else if h.wholeSince.IsZero() {
			h.wholeSince = r.Time
		}
	}
	h.MoreHolds, h.MoreInterventions = holds.More, interventions.More
	return h
}

// actorOf returns who has acted in a record, or nil if that is its holder.
func actorOf(r redlatch.Record) *redlatch.Holder {
	if !text.IsIntervention(r) && who(r.By) == who(r.Holder) {
		return nil
	}
	return &r.By
}
