package alarm

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAlarmsFallDueInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var heap Heap[int]
	alarms, times := make([]Alarm[int], 40), slices.Repeat([]int64{Never}, 40)
	for range 20_000 {
		switch i, now := random.IntN(len(alarms)), random.Int64N(100); random.IntN(5) {
		case 0:
			heap.Clear(&alarms[i])
			times[i] = Never
		case 1:
			first := slices.Min(times)
			thing, due := heap.Due(now)
			if due != (first <= now) || due && times[thing] != first {
				t.Fatalf("at %d, got %d, %v from %v", now, thing, due, times)
			} else if due {
				times[thing] = Never
			}
		default:
			heap.Set(&alarms[i], i, now)
			times[i] = now
		}
		if heap.Next() != slices.Min(times) {
			t.Fatalf("the next is at %d, of %v", heap.Next(), times)
		}
	}
}
