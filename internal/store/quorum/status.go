package quorum

import (
	"cmp"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// mergeStatuses returns the lock's state as a quorum sees it. An owner counts as a
// holder unless the nodes that answered rule out that it has a majority.
func mergeStatuses(ballots []ballot) (status store.Status) {
	need := majority(len(ballots))
	type sighting struct {
		state  string
		holder store.Holder
		lefts  []time.Duration
	}
	var seen []*sighting
	byOwner := make(map[string]*sighting)
	var graces []time.Duration
	unknown := 0
	for _, b := range ballots {
		if b.status == nil {
			unknown++
			continue
		}
		status.SeenKey, graces = b.status.SeenKey, append(graces, b.status.Grace)
		holders := b.status.Holders
		if b.status.State == store.Plain {
			holders = []store.Holder{{Left: b.status.Left, Age: -1}}
		}
		for _, h := range holders {
			if byOwner[h.Owner] == nil {
				byOwner[h.Owner] = &sighting{state: b.status.State, holder: h}
				seen = append(seen, byOwner[h.Owner])
			}
			s := byOwner[h.Owner]
			s.lefts, s.holder.Age, s.holder.Label = append(s.lefts, h.Left), max(s.holder.Age, h.Age), cmp.Or(s.holder.Label, h.Label)
			s.holder.Silence, s.holder.Revocation = min(s.holder.Silence, h.Silence), cmp.Or(s.holder.Revocation, h.Revocation)
		}
	}

	if len(graces) >= need {
		slices.Sort(graces)
		status.Grace = graces[need-1] // A majority votes again then.
	}
	for _, s := range seen {
		if len(s.lefts)+unknown < need {
			continue
		}
		slices.Sort(s.lefts)
		s.holder.Left = s.lefts[max(len(s.lefts)-need, 0)]
		status.State, status.Left = s.state, max(status.Left, s.holder.Left)
		if s.holder.Owner != "" {
			status.Holders = append(status.Holders, s.holder)
		}
	}
	return status
}
