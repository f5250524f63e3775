package engine_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests count the commands that the server runs, script calls and what is inside them alike.

func TestLoneCycleTakesFewCommands(t *testing.T) {
	w := newWorld(t)
	for _, test := range []struct {
		what string
		lock redlatch.Locker
		most int
	}{
		{"mutex", w.b.Mutex("m"), 9},
		{"fenced mutex", w.b.Mutex("f", redlatch.Fenced()), 13},
		{"writer", w.b.RWMutex("w").Writer(), 11},
		{"reader", w.b.RWMutex("r").Reader(), 13},
		{"semaphore", w.b.Semaphore("s", 4), 15},
	} {
		cycle := func() { locktest.Must(t, test.lock.Do(t.Context(), nothing)) }
		cycle() // The first of each mode also tries the commands that it needs.
		// A hold that lasts longer than 2 ms also looks for waiters.
		w.until(fmt.Sprintf("a cycle of the %s with at most %d commands", test.what, test.most), func() bool {
			counts := w.commands(cycle)
			if counts["info"] <= 2 { // With more, it was one of the few that examine the marker.
				atMost(t, "the number for any "+test.what+", less INFO,", counts["all"]-counts["info"], test.most)
			}
			return counts["all"] <= test.most
		})
	}
}

// waits returns an option, and a channel that gets a value for each call that has to wait.
func waits(room int) (redlatch.ClientOption, <-chan struct{}) {
	waiting := make(chan struct{}, room)
	return redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventWait {
			waiting <- struct{}{}
		}
	})), waiting
}

func TestHandOverBetweenClientsTakesFewCommands(t *testing.T) {
	for most, opts := range map[int][]redlatch.Option{19: nil, 22: {redlatch.Fenced()}} {
		t.Run(fmt.Sprint(most), func(t *testing.T) {
			w := newWorld(t)
			observer, waiting := waits(1)
			clients := []*redlatch.Client{locktest.New(t, w.Client(), observer), locktest.New(t, w.Client(), observer)}
			h := locktest.Lock(t, t.Context(), clients[1].Mutex(name, opts...))
			// The first rounds subscribe, and a slow one has a heartbeat in it.
			least := math.MaxInt
			for round := 0; round < 20 || least > most && round < 500; round++ {
				least = min(least, w.commands(func() {
					next := locktest.Go(t.Context(), clients[round%2].Mutex(name, opts...))
					locktest.Receive(t, waiting)
					locktest.Must(t, h.Unlock())
					h = locktest.Granted(t, next)
				})["all"])
			}
			atMost(t, "the number of commands", least, most)
		})
	}
}

// leaveHeld takes a lock of a's for an hour, and closes a. A live holder would start to listen
// for revocations after a second, and its commands would be counted with the waiters'.
func (w *world) leaveHeld(lock redlatch.Locker) {
	w.t.Helper()
	locktest.Lock(w.t, w.t.Context(), lock, redlatch.Lease(time.Hour))
	locktest.Must(w.t, w.a.Close())
}

// idleCost returns the commands of the first two heartbeats in which none of so many waiters asks.
func (w *world) idleCost(waiters int) (counts map[string]int) {
	w.t.Helper()
	testbed.Eventually(w.t, time.Minute, "two heartbeats with no ask", func() bool {
		w.commands(func() {})
		w.until("two heartbeats", func() bool {
			counts = w.commandsSoFar()
			return counts["hset"] >= 2*waiters
		})
		return counts["zadd"] == 0
	})
	return counts
}

func TestIdleFairWaitersShareAHeartbeat(t *testing.T) {
	const chunk = 256
	for _, waiters := range []int{100, 10_000} {
		t.Run(fmt.Sprint(waiters), func(t *testing.T) {
			w := newWorld(t)
			w.leaveHeld(w.a.Mutex(name))
			for range waiters {
				locktest.Go(t.Context(), w.b.Mutex(name, redlatch.Fair()))
			}
			counts := w.idleCost(waiters)
			beats := (counts["hset"] + waiters - 1) / waiters
			atMost(t, "the number of scripts", counts["evalsha"], (beats+1)*((waiters+chunk-1)/chunk))
		})
	}
}

func TestIdleNameCostsAboutFourCommandsAHeartbeat(t *testing.T) {
	const names = 200
	w := newWorld(t)
	w.leaveHeld(redlatch.All(mutexes(w.a, names)...))
	for _, m := range mutexes(w.b, names) {
		locktest.Go(t.Context(), m)
	}
	counts := w.idleCost(names)
	// A batch adds a script call, TIME, INFO and a probe, and how the heartbeats fall into batches is chance.
	atMost(t, "the number of commands", counts["all"]-counts["evalsha"]-counts["time"]-counts["info"]-counts["get"]-counts["pttl"], 4*counts["hset"])
}
