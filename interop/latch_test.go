//go:build interop

package interop

import (
	"testing"
	"time"

	"github.com/redlatch/redlatch"
)

func TestLatchIsShared(t *testing.T) {
	share(t, longLease, map[string]func(world){
		"Go-sets-and-Java-finishes": func(w world) {
			latch, java := w.client().Latch(w.name), w.java("latch")
			w.byMessage(func() time.Duration {
				w.set(latch, 2, true)
				java.expect("trySetCount", false, 9)
				w.countDown(latch, 1)
				java.expect("getCount", 1)
				waiter := asleep(w, async(func() (bool, error) { return true, latch.Wait(w.Context()) }))
				start := time.Now()
				java.do("countDown")
				receive(w.T, waiter, promptly)
				return time.Since(start)
			})
			w.gone()
		},
		"Java-sets-and-Go-finishes": func(w world) {
			latch, java := w.client().Latch(w.name), w.java("latch")
			java.expect("trySetCount", true, 3)
			w.set(latch, 9, false)
			java.do("countDown")
			if n, err := latch.Count(w.Context()); n != 2 || err != nil {
				w.Fatalf("Count = %d, %v, want 2", n, err)
			}
			// Redisson's waiter does not poll: only a message ends its wait.
			waiter := asleep(w, w.java("latch").start("await"))
			w.countDown(latch, 1)
			blocked(w, waiter)
			w.countDown(latch, 0)
			receive(w.T, waiter, promptly)
			w.gone()
		},
	})
}

func (w world) set(latch *redlatch.Latch, n int64, want bool) {
	w.Helper()
	if set, err := latch.Set(w.Context(), n); set != want || err != nil {
		w.Fatalf("Set = %v, %v, want %v", set, err, want)
	}
}

func (w world) countDown(latch *redlatch.Latch, want int64) {
	w.Helper()
	if left, err := latch.CountDown(w.Context()); left != want || err != nil {
		w.Fatalf("CountDown = %d, %v, want %d", left, err, want)
	}
}
