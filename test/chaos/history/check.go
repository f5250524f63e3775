//go:build chaos && linux

package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"
)

// A Rule is something that a history must keep to.
type Rule string

// The rules.
const (
	Exclusion   Rule = "conflicting holds were live at once"
	TokensRise  Rule = "a fencing token did not rise"
	HolderHears Rule = "a holder was not told of its loss"
)

// A Violation is a rule that was broken, and the holds that show it.
type Violation struct {
	Rule  Rule
	Holds []Hold
}

func (v Violation) String() string {
	var b strings.Builder
	b.WriteString(string(v.Rule))
	for _, h := range v.Holds[max(len(v.Holds)-8, 0):] {
		fmt.Fprint(&b, "\n\t", h)
	}
	return b.String()
}

// A Verdict is what Check found.
type Verdict struct {
	Violations []Violation
	Excused    int // episodes of conflict that an amnesty covers
}

// Check judges the holds of one deployment.
func Check(holds []Hold, amnesties []Amnesty) Verdict {
	var v Verdict
	byLock := make(map[Label][]Hold)
	for _, h := range holds {
		if h.Deaf {
			v.Violations = append(v.Violations, Violation{HolderHears, []Hold{h}})
		}
		if h.Start < h.End { // else its process was paused until past the deadline
			byLock[h.Lock] = append(byLock[h.Lock], h)
		}
	}
	excused := func(h Hold) bool {
		return slices.ContainsFunc(amnesties, func(a Amnesty) bool { return a.From <= h.Start && h.Start <= a.To })
	}
	for _, holds := range byLock {
		slices.SortFunc(holds, func(a, b Hold) int { return cmp.Compare(a.Start, b.Start) })
		v.checkEpisodes(holds, amnesties)
		v.checkTokens(holds, excused)
	}
	return v
}

// checkEpisodes cuts a lock's history wherever nobody holds it, since the cost
// of a check grows with the square of its length.
func (v *Verdict) checkEpisodes(holds []Hold, amnesties []Amnesty) {
	keepsPromises := func(holds []Hold) bool { return excludes(protected(holds, amnesties)) }
	for len(holds) > 0 {
		n, end := 1, holds[0].End
		for ; n < len(holds) && holds[n].Start <= end; n++ {
			end = max(end, holds[n].End)
		}
		episode := holds[:n]
		holds = holds[n:]
		switch {
		case n == 1 || excludes(episode):
		case keepsPromises(episode):
			v.Excused++
		default:
			v.add(Exclusion, episode, keepsPromises)
		}
	}
}

func (v *Verdict) checkTokens(holds []Hold, excused func(Hold) bool) {
	var before ledger
	// A snapshot can bring back a spent ticket, whose token is then passed on and on.
	revived := make(map[int64]bool)
	var fenced []Hold
	for _, h := range holds {
		if h.Resumed && excused(h) {
			revived[h.Token] = true
		}
		if h.Token != 0 && (!h.Resumed || !revived[h.Token]) {
			fenced = append(fenced, h)
		}
	}
	for chunk := range slices.Chunk(fenced, 512) {
		if !rises(before, chunk, excused) {
			v.add(TokensRise, chunk, func(part []Hold) bool { return rises(before, part, excused) })
		}
		for _, h := range chunk {
			_, before = before.enter(h, excused(h))
		}
	}
}

// add records a violation, with the holds up to the first that breaks the rule.
func (v *Verdict) add(rule Rule, holds []Hold, legal func([]Hold) bool) {
	n := 1
	for legal(holds[:n]) {
		n++
	}
	v.Violations = append(v.Violations, Violation{rule, holds[:n]})
}

// An occupancy is the model of a lock: how much of it is held in each mode.
type occupancy [Permits + 1]int

func (o occupancy) legal() bool {
	return o[Permits] <= Limit && (o[Exclusive] == 0 || o == occupancy{Exclusive: 1})
}

// excludes gives each hold two operations of no duration, at its start and its
// end. That leaves the checker no order to choose but the one that was seen.
func excludes(holds []Hold) bool {
	type change struct {
		mode Mode
		by   int
	}
	var ops []porcupine.Operation
	for _, h := range holds {
		weight := max(int(h.Permits), 1)
		ops = append(ops, at(h.Start, change{h.Mode, weight}), at(h.End, change{h.Mode, -weight}))
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return occupancy{} },
		Step: func(state, input, _ any) (bool, any) {
			o, c := state.(occupancy), input.(change)
			o[c.mode] += c.by
			return o.legal(), o
		},
	}, ops)
}

// A ledger is the model of a lock's tokens: the highest, and the highest from
// before the present amnesty.
type ledger struct{ highest, settled int64 }

func (l ledger) enter(h Hold, excused bool) (bool, ledger) {
	next := ledger{max(l.highest, h.Token), l.settled}
	floor := l.settled
	if !excused {
		floor, next.settled = l.highest, next.highest
	}
	return h.Token > floor || h.Resumed && h.Token == floor, next
}

func rises(before ledger, holds []Hold, excused func(Hold) bool) bool {
	ops := make([]porcupine.Operation, len(holds))
	for i, h := range holds {
		ops[i] = at(h.Start, h)
	}
	return porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return before },
		Step: func(state, input, _ any) (bool, any) {
			h := input.(Hold)
			return state.(ledger).enter(h, excused(h))
		},
	}, ops)
}

func at(i Instant, input any) porcupine.Operation {
	return porcupine.Operation{Call: int64(i), Return: int64(i), Input: input}
}
