// Package deadlock finds callers that each hold a lock and wait for the next one's.
//
// A client whose waits are a second old keeps a [Report] in Redis of what it holds and awaits. It reads who
// holds the locks that it awaits, then those holders' reports, and so on. The youngest wait of a cycle is the
// one to fail, so a cycle ends for exactly one caller. A report, and a search that finds no cycle, cost in
// proportion to holds plus waits.
package deadlock

import (
	"crypto/sha256"
	"encoding/binary"
	"time"

	"github.com/redlatch/redlatch/internal/hold"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A Report is what one client holds and awaits. It is stored as JSON.
type Report struct {
	// Round rises by one after each time that the report has been stored.
	Round  int64   `json:"round"`
	Scopes []Scope `json:"scopes"`
	Waits  []Wait  `json:"waits"`
}

// A Scope is a hold that callers wait under. That is said once, however many they are.
type Scope struct {
	// Outer is the index of the scope around it, or -1.
	Outer int `json:"outer"`
	// Holds are what it keeps others from: the digests of keys, and turns.
	Holds []uint64 `json:"holds,omitempty"`
}

// A Wait is one call that waits for a lock, or for its turn to re-enter one.
type Wait struct {
	ID string `json:"id"`
	// Began is a server's time in milliseconds. It only puts waits in an order that all agree on.
	Began int64         `json:"began"`
	Age   time.Duration `json:"age"`
	Scope int           `json:"scope"`
	Key   []byte        `json:"key"` // bytes, since a name need not be UTF-8
	// Gate is true if it waits for the lock's gate. It is then in the report twice.
	Gate bool `json:"gate,omitempty"`
	// Turn, if above zero, numbers the hold that it is to re-enter.
	Turn uint64 `json:"turn,omitempty"`
}

// awaited is the key whose holder is in the wait's way.
func (w *Wait) awaited() string {
	if w.Gate {
		return redisstore.GateOf(string(w.Key))
	}
	return string(w.Key)
}

// digest stands for a key in a Scope. Its top bit tells it from a turn.
func digest(key string) uint64 {
	sum := sha256.Sum256([]byte(key))
	return binary.BigEndian.Uint64(sum[:]) | 1<<63
}

// A reporter makes the Report of one client.
type reporter struct {
	Report
	env    *hold.Env
	scopes map[*hold.Hold]int
	turns  map[*hold.State]uint64
}

func (r *reporter) add(w *Waiter, scope int, age time.Duration) {
	entry := Wait{ID: w.id, Began: w.began, Age: age, Scope: scope, Key: []byte(w.Lock.Key)}
	if parent := w.Hold.State().Parent(); parent != nil {
		entry.Turn = r.turnOf(parent)
	}
	r.Waits = append(r.Waits, entry)
	if entry.Turn == 0 && w.Lock.Upgradeable {
		entry.Gate = true
		r.Waits = append(r.Waits, entry)
	}
}

// scopeOf returns the index of the innermost scope from h outwards, or -1.
func (r *reporter) scopeOf(h *hold.Hold) int {
	if h == nil {
		return -1
	}
	if index, known := r.scopes[h]; known {
		return index
	}
	scope := Scope{Outer: r.scopeOf(h.Outer())}
	for single := range h.Singles() {
		if single.ID().Env == r.env && single.Held() {
			scope.Holds = r.appendHolds(scope.Holds, single)
		}
	}
	r.scopes[h] = scope.Outer
	if len(scope.Holds) > 0 {
		r.scopes[h] = len(r.Scopes)
		r.Scopes = append(r.Scopes, scope)
	}
	return r.scopes[h]
}

func (r *reporter) appendHolds(holds []uint64, h *hold.Hold) []uint64 {
	key := h.ID().Key
	switch {
	case h.Core().Mode().Exclusive():
		holds = append(holds, digest(key))
	case !h.Core().Upgradeable():
		return holds
	case h.Core().Owner().Upgradeable:
		holds = append(holds, digest(redisstore.GateOf(key)))
	}
	// A nested hold keeps its parent's turn, and that parent keeps its own, even if it is unlocked.
	for parent := h.State().Parent(); parent != nil; parent = parent.Parent() {
		holds = append(holds, r.turnOf(parent))
		if !parent.HasEnded() {
			break
		}
	}
	return holds
}

func (r *reporter) turnOf(parent *hold.State) uint64 {
	if r.turns[parent] == 0 {
		r.turns[parent] = uint64(len(r.turns) + 1)
	}
	return r.turns[parent]
}
