// Package partition decides which member of a fleet is to have which partition. It does no I/O.
//
// A plan only says who is to ask for a partition's mutex. That no partition has two owners
// follows from the mutex alone, so a plan that is lost, stale or wrong costs only time.
package partition

import (
	"encoding/json"
	"slices"
)

const (
	// MaxPartitions keeps a plan small enough to be read beside other calls.
	MaxPartitions = 16_384
	// MaxMembers is as many as a byte can number, and as one script lists.
	MaxMembers = 256
)

// A Plan gives each partition to a member. The zero value has no members, and gives out nothing.
type Plan struct {
	// Serial is one more than that of the plan which it was made from.
	Serial int64 `json:"serial"`
	// Members are their ids, in the order in which they joined.
	Members []string `json:"members"`
	// Owners has, for each partition, the index of its member.
	Owners []byte `json:"owners"`
}

// Decode returns the plan in text, or false if that is no plan for n partitions.
func Decode(text string, n int) (Plan, bool) {
	var p Plan
	err := json.Unmarshal([]byte(text), &p)
	return p, err == nil && len(p.Owners) == n && int(slices.Max(p.Owners)) < len(p.Members)
}

// Encode returns the text that Decode reads.
func (p Plan) Encode() string {
	text, _ := json.Marshal(p) // Strings and bytes cannot fail.
	return string(text)
}

// Gives reports whether the plan gives a partition to a member.
func (p Plan) Gives(partition int, member string) bool {
	return partition < len(p.Owners) && p.Members[p.Owners[partition]] == member
}

// IsFor reports whether the plan has exactly the given members, in any order.
func (p Plan) IsFor(members []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(p.Members)), slices.Sorted(slices.Values(members)))
}

// Next returns the plan for n partitions among 1 to MaxMembers members, that is nearest to p. Those
// who are new join in the order in which they are given.
//
// Shares differ by one at most, and the oldest members have the larger ones. So no share grows when
// somebody joins, and none shrinks when somebody leaves: only the newcomer's or the leaver's partitions move.
func (p Plan) Next(n int, members []string) Plan {
	next := Plan{Serial: p.Serial + 1, Owners: make([]byte, n)}
	rank := make(map[string]int)
	for _, member := range slices.Concat(p.Members, members) {
		if _, ranked := rank[member]; !ranked && slices.Contains(members, member) {
			rank[member], next.Members = len(next.Members), append(next.Members, member)
		}
	}
	room := make([]int, len(next.Members))
	for i := range room {
		room[i] = (n + len(room) - 1 - i) / len(room)
	}

	var moving []int
	for partition := range n {
		owner, stays := 0, false
		if partition < len(p.Owners) {
			owner, stays = rank[p.Members[p.Owners[partition]]]
		}
		if stays && room[owner] > 0 {
			next.Owners[partition] = byte(owner)
			room[owner]--
		} else {
			moving = append(moving, partition)
		}
	}
	for owner, more := range room {
		for _, partition := range moving[:more] {
			next.Owners[partition] = byte(owner)
		}
		moving = moving[more:]
	}
	return next
}
