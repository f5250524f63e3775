package redis

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/internal/testbed"
)

// A latchModel is a count, and the answer that each change has had.
type latchModel struct {
	count   int64
	answers map[*store.Owner]int64
}

func (m *latchModel) apply(o op) int64 {
	if answer, again := m.answers[o.owner]; again {
		return answer
	}
	switch {
	case o.verb == verbCount:
		return m.count
	case o.verb == verbDown:
		m.count = max(m.count-1, 0)
		m.answers[o.owner] = m.count
	case m.count == 0:
		m.count, m.answers[o.owner] = o.number, 1
	default:
		m.answers[o.owner] = 0
	}
	return m.answers[o.owner]
}

func TestLatchFollowsTheModel(t *testing.T) {
	s := startServer(t)
	forEachSeed(t, func(t *chance) {
		s.reset(t)
		calls := make([]op, 10)
		for i := range calls {
			calls[i] = op{
				verb:   draw(t, verbDown, verbSet, verbDown, verbCount),
				owner:  &store.Owner{Lock: store.Lock{Key: key}, Name: strconv.Itoa(i)},
				number: draw[int64](t, 1, 2, 3),
			}
		}
		m := latchModel{answers: map[*store.Owner]int64{}}
		for range 10 {
			var ops []op
			for range 1 + t.small(3) {
				ops = append(ops, draw(t, calls...))
			}
			replies, immortal := s.run(t, latchScript, ops...)
			for i, o := range ops {
				if want := m.apply(o); replies[i].Outcome != store.Done || replies[i].latch().Count != want {
					t.Fatalf("%s: got %+v, want %d", describe(o), replies[i], want)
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

func TestCallThatGetsNoReplyFailsAndLeavesTheServerRunning(t *testing.T) {
	t.Parallel()
	rdb := testbed.Start(t).Client()
	// The script gives what this key has as a number, which it is not.
	rdb.Set(t.Context(), stem("l")+"done:id", "damaged", 0)
	reply, err := rdb.Eval(t.Context(), latchScript.Source.(string), []string{"l", stem("l")}, "single", "down", "id", "0", "").Result()
	if got := fmt.Sprint(reply); err != nil || got != "[[error ERR the call has no reply]]" {
		t.Errorf("got %s, %v", got, err)
	}
}
