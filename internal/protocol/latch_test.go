package protocol

import (
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// A latchModel is a count, and the answer that each change has had.
type latchModel struct {
	count   int64
	answers map[*Claim]int64
}

func (m *latchModel) apply(op Op) int64 {
	if answer, again := m.answers[op.Claim]; again {
		return answer
	}
	switch {
	case op.Verb == LatchCount:
		return m.count
	case op.Verb == LatchDown:
		m.count = max(m.count-1, 0)
		m.answers[op.Claim] = m.count
	case m.count == 0:
		m.count, m.answers[op.Claim] = op.Number, 1
	default:
		m.answers[op.Claim] = 0
	}
	return m.answers[op.Claim]
}

func TestLatchFollowsTheModel(t *testing.T) {
	s := startServer(t)
	rapid.Check(t, func(t *rapid.T) {
		s.reset(t)
		calls := make([]Op, 10)
		for i := range calls {
			calls[i] = Op{
				Verb:   draw(t, "verb", LatchDown, LatchSet, LatchDown, LatchCount),
				Claim:  NewClaim(Lock{Key: key}, strconv.Itoa(i)),
				Number: draw[int64](t, "count", 1, 2, 3),
			}
		}
		m := latchModel{answers: map[*Claim]int64{}}
		for range 10 {
			var ops []Op
			for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(calls)-1), 1, 3).Draw(t, "batch") {
				ops = append(ops, calls[i])
			}
			replies, immortal := s.run(t, ops...)
			for i, op := range ops {
				if want := m.apply(op); replies[i].Outcome != OK || replies[i].Number != want {
					t.Fatalf("%s: got %+v, want %d", describe(op), replies[i], want)
				}
			}
			var want []string
			if m.count > 0 {
				want = []string{key}
			}
			if !slices.Equal(immortal, want) {
				t.Fatalf("at a count of %d, the keys without a TTL are %q", m.count, immortal)
			}
		}
	})
}
