package quorum

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
)

// merge returns the lock's state as a quorum sees it. An owner counts as a
// holder unless the nodes that answered rule out that it has a majority.
func merge(replies []*protocol.Reply, majority int) *protocol.Status {
	type sighting struct {
		state  string
		holder protocol.Holder
		lefts  []time.Duration
	}
	var seen []*sighting
	byOwner := make(map[string]*sighting)
	unknown := 0
	for _, r := range replies {
		if r == nil || r.Status == nil {
			unknown++
			continue
		}
		holders := r.Status.Holders
		if r.Status.State == "plain" {
			holders = []protocol.Holder{{Left: r.Status.Left}}
		}
		for _, h := range holders {
			if byOwner[h.Owner] == nil {
				byOwner[h.Owner] = &sighting{state: r.Status.State, holder: h}
				seen = append(seen, byOwner[h.Owner])
			}
			byOwner[h.Owner].lefts = append(byOwner[h.Owner].lefts, h.Left)
		}
	}

	status := &protocol.Status{}
	for _, s := range seen {
		if len(s.lefts)+unknown < majority {
			continue
		}
		slices.Sort(s.lefts)
		s.holder.Left = s.lefts[max(len(s.lefts)-majority, 0)]
		status.State, status.Left = s.state, max(status.Left, s.holder.Left)
		if s.holder.Owner != "" {
			status.Holders = append(status.Holders, s.holder)
		}
	}
	return status
}
