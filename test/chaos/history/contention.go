//go:build chaos && linux

package history

import (
	"slices"
	"sort"
)

// Contended counts the acquisitions that had to wait: those between whose call and
// grant another holder left the lock. A reader does not wait for other readers.
func Contended(holds []Hold) (contended, all int) {
	type group struct {
		lock Label
		read bool
	}
	ends := make(map[group][]Instant)
	for _, h := range holds {
		g := group{h.Lock, h.Mode == Read}
		ends[g] = append(ends[g], h.End)
	}
	for _, instants := range ends {
		slices.Sort(instants)
	}
	leftMeanwhile := func(instants []Instant, h Hold) bool {
		i := sort.Search(len(instants), func(i int) bool { return instants[i] > h.Asked })
		return i < len(instants) && instants[i] < min(h.Start, h.End)
	}
	for _, h := range holds {
		if h.Kind == (Label{}) {
			continue
		}
		if all++; leftMeanwhile(ends[group{h.Lock, false}], h) || h.Mode != Read && leftMeanwhile(ends[group{h.Lock, true}], h) {
			contended++
		}
	}
	return contended, all
}
