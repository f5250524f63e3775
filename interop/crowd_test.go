//go:build interop

package interop

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// amidGoroutines has Java take twenty turns, while so many goroutines of one client run
// work under l without pause.
func amidGoroutines(w world, goroutines int, l redlatch.Locker, work func(context.Context), javasTurn func()) {
	var turns atomic.Int64
	var stop atomic.Bool
	defer stop.Store(true)
	var running []<-chan outcome[bool]
	for range goroutines {
		running = append(running, async(func() (_ bool, err error) {
			for ; err == nil && !stop.Load(); turns.Add(1) {
				err = l.Do(w.Context(), func(ctx context.Context) error { work(ctx); return nil })
			}
			return true, err
		}))
	}
	for range 20 {
		before := turns.Load()
		testbed.Eventually(w.T, promptly, "Go to have turns", func() bool { return turns.Load() > before+10 })
		javasTurn()
	}
	stop.Store(true)
	for _, goroutine := range running {
		receive(w.T, goroutine, promptly)
	}
}

func TestJavaGetsItsTurnsAmidGoroutinesThatShareGrants(t *testing.T) {
	amid := func(w world, kind string, goroutines int, l redlatch.Locker) {
		java := w.java(kind)
		amidGoroutines(w, goroutines, l, func(context.Context) {}, func() { java.do("lock"); java.do("unlock") })
	}
	share(t, longLease, map[string]func(world){
		"RLock-alone":       func(w world) { amid(w, "lock", 1, w.mutex()) },
		"writeLock-Readers": func(w world) { amid(w, "write", 8, w.reader()) },
		"readLock-Writers":  func(w world) { amid(w, "read", 8, w.writer()) },
	})
}

func TestJavasTokensRiseAmongBlocks(t *testing.T) {
	share(t, longLease, map[string]func(world){"RFencedLock": func(w world) {
		var last atomic.Int64
		rises := func(token int64) {
			if before := last.Swap(token); token <= before {
				w.Errorf("got token %d after %d", token, before)
			}
		}
		java, mutex := w.java("fenced"), w.client(redlatch.WithPermanentTokens()).Mutex(w.name, redlatch.Fenced())
		amidGoroutines(w, 8, mutex, func(ctx context.Context) {
			h, _ := redlatch.HoldFrom(ctx)
			rises(h.Token())
		}, func() {
			rises(java.number("lockAndGetToken"))
			java.do("unlock")
		})
	}})
}
