package dashboard

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch"
)

// recordsOfAKind is how many breaks and revocations a lock's page has, and how many other records beside them.
// So no number of holds pushes a break or a revocation off the page.
const recordsOfAKind = 100

// A history is the latest records of a lock, newest first.
type history struct {
	Records []redlatch.Record
	// These count the earlier records that have been left out.
	MoreHolds, MoreInterventions int
	// wholeSince is the time from which no record has been left out, or zero if none has.
	wholeSince time.Time
}

// isIntervention reports whether a record is of something that an operator did to a holder.
func isIntervention(r redlatch.Record) bool {
	return r.Type == redlatch.RecordBreak || r.Type == redlatch.RecordRevoke
}

// newHistory takes records that are oldest first.
func newHistory(records []redlatch.Record) (h history) {
	var holds, interventions part[redlatch.Record]
	for _, r := range slices.Backward(records) {
		kind := &holds
		if isIntervention(r) {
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
	if !isIntervention(r) && who(r.By) == who(r.Holder) {
		return nil
	}
	return &r.By
}
