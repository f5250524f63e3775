package history

import (
	"cmp"
	"maps"
	"slices"

	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A Result is a history, oldest first.
type Result struct {
	store.Result
	Entries []Entry
}

// Read returns the history of one lock, or of all if name is empty. It needs a majority of
// the nodes, and returns within the time limit of one call to Redis.
func Read(nodes []*redisstore.Store, prefix, name string) Result {
	var logs []redisstore.Log
	var mark string
	for _, kind := range []redisstore.LogKind{redisstore.Remedies, redisstore.Holds} {
		if name != "" {
			logs, mark = append(logs, redisstore.LogOf(prefix, name, kind)), markOf(name)
			continue
		}
		for i := range redisstore.LogsOfAKind {
			logs = append(logs, redisstore.Log{Prefix: prefix, Kind: kind, Index: i})
		}
	}

	type answer struct {
		log redisstore.Log
		redisstore.LogResult
	}
	answers := make(chan answer, len(nodes)*len(logs))
	for _, node := range nodes {
		for _, log := range logs {
			node.Recall(log, mark, func(r redisstore.LogResult) { answers <- answer{log, r} })
		}
	}
	byID, failures := make(map[string]Entry), make(map[redisstore.Log]int)
	for range cap(answers) {
		a := <-answers
		if a.Outcome != store.Done {
			failures[a.log]++
			if 2*failures[a.log] >= len(nodes) {
				return Result{Result: a.Result}
			}
		}
		for _, stored := range a.Entries {
			// The nodes of a quorum each give an entry a time. The earliest has had the least delay.
			e := decode(stored.Text, stored.At)
			if other, seen := byID[e.ID]; !seen || e.At.Before(other.At) {
				byID[e.ID] = e
			}
		}
	}
	inOrder := func(a, b Entry) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.ID, b.ID)) }
	return Result{store.Result{Outcome: store.Done}, slices.SortedFunc(maps.Values(byID), inOrder)}
}
