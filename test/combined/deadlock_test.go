package combined

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchtest"
)

var (
	detecting = redlatch.WithDeadlockDetection()
	// unrenewed keeps renewals out of what is counted.
	unrenewed = redlatch.Lease(time.Hour)
)

// patience is for steps with thousands of locks or goroutines on a loaded machine.
const patience = time.Minute

// waitUnder has a goroutine wait for each lock until the test ends.
func waitUnder(t *testing.T, h *redlatch.Hold, locks []redlatch.Locker) {
	var waiters sync.WaitGroup
	t.Cleanup(waiters.Wait)
	for _, l := range locks {
		waiters.Go(func() {
			if _, err := l.Lock(h.Context()); t.Context().Err() == nil {
				t.Errorf("a wait that is in no cycle ended with %v", err)
			}
		})
	}
}

// A crowd is a client with goroutines that wait under one hold from All, each for a lock of its own.
type crowd struct {
	client *redlatch.Client
	proxy  *testbed.Proxy
}

func newCrowd(t *testing.T, holds, waits int) crowd {
	s := testbed.Start(t)
	p := s.Proxy()
	c := locktest.New(t, p.Client(), detecting)
	locktest.Lock(t, t.Context(), redlatch.All(mutexes(locktest.New(t, s.Client()), "busy", waits)...), unrenewed)
	waitUnder(t, locktest.Lock(t, t.Context(), redlatch.All(mutexes(c, "held", holds)...), unrenewed, redlatch.Wait(patience)), mutexes(c, "busy", waits))
	return crowd{c, p}
}

// A cost is what a client has sent. One command may carry many calls, as many as happen to share a
// batch, so the calls are counted. They are never fewer than the commands.
type cost struct{ calls, bytes int }

// round returns what detection sends from one storing of the client's report to the next. It waits
// for a round in which every wait is old enough to be looked into.
func (c crowd) round(t *testing.T, waits int) (sent cost) {
	testbed.Eventually(t, patience, "a whole round of detection", func() bool {
		sent = cost{}
		read := make(map[string]bool)
		rounds := 0 // that have begun since the last of the waits was first looked into
		for _, r := range c.proxy.Commands() {
			if len(read) == waits && testbed.HasArg("put")(r) {
				rounds++
			}
			if rounds == 2 {
				return true
			} else if rounds == 1 && testbed.Scripts(r) {
				sent.add(r)
			}
			for _, arg := range r {
				if strings.HasPrefix(arg, "busy ") && strings.HasSuffix(arg, ":awaits") {
					read[arg] = true
				}
			}
		}
		time.Sleep(100 * time.Millisecond) // To go through the commands takes a while.
		return false
	})
	return sent
}

// add counts a script, less the calls with which waiters ask for their locks and keep their places.
func (c *cost) add(r testbed.Request) {
	var onLocks, byWaiters, bytes int
	for _, arg := range r[2:] { // The script's own text is left out.
		bytes += len(arg)
		if strings.HasSuffix(arg, "}:redlatch:waiters") { // Each call on a lock declares one.
			onLocks++
		} else if arg == "acquire" || arg == "touch" {
			byWaiters++
		}
	}
	// A script that names no lock is a call on a report.
	if calls := max(onLocks, 1) - byWaiters; calls > 0 {
		c.calls += calls
		c.bytes += bytes
	}
}

func TestDetectionUnderALargeHold(t *testing.T) {
	t.Parallel()
	smallCrowd, largeCrowd := newCrowd(t, 300, 10), newCrowd(t, 3000, 100)

	t.Run("costs in proportion to holds plus waits", func(t *testing.T) {
		small, large := smallCrowd.round(t, 10), largeCrowd.round(t, 100)
		t.Logf("a round costs %+v, and at ten times the size %+v", small, large)
		// The bytes include those of other calls that happen to share a script.
		if small.calls == 0 || large.calls > 12*small.calls || large.bytes > 20*small.bytes {
			t.Fatal("that is far more than ten times as much")
		}
	})
	t.Run("leaves other locks alone", func(t *testing.T) {
		rounds := func() int {
			return largeCrowd.proxy.Count(testbed.And(testbed.HasArg("awaited"), testbed.HasArg("busy 0")))
		}
		last := rounds() + 2
		testbed.Eventually(t, patience, "a whole round of detection", func() bool {
			free(t, largeCrowd.client.Mutex("unrelated"))
			time.Sleep(50 * time.Millisecond)
			return rounds() >= last
		})
	})
}

func TestCycleThroughAReentryEndsForItsYoungestWait(t *testing.T) {
	t.Parallel()
	for name, reentryIsYounger := range map[string]bool{"the re-entry": true, "the wait for a lock": false} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
				c := server.Client(detecting)
				outer := locktest.Lock(t, t.Context(), c.Mutex("x"))
				// Two goroutines work under outer. One has re-entered x and wants y, and the other has y and wants x.
				holds := []*redlatch.Hold{locktest.Lock(t, outer.Context(), c.Mutex("x")), locktest.Lock(t, outer.Context(), c.Mutex("y"))}
				wanted := []string{"y", "x"}
				if !reentryIsYounger {
					slices.Reverse(holds)
					slices.Reverse(wanted)
				}
				older := locktest.Go(context.WithoutCancel(holds[0].Context()), c.Mutex(wanted[0]))
				time.Sleep(100 * time.Millisecond)
				_, err := c.Mutex(wanted[1]).Lock(holds[1].Context(), redlatch.Wait(3*time.Second))
				locktest.Is(t, err, redlatch.ErrDeadlock)
				locktest.Mentions(t, err, `"x", re-entered by another goroutine`, `"y", held by`)
				unlock(t, holds[1])
				locktest.Granted(t, older)
			})
		})
	}
}

func TestCycleIsFoundBesideThousandsOfOtherWaits(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	a, b := locktest.New(t, s.Client(), detecting), locktest.New(t, s.Client(), detecting)
	locktest.Lock(t, t.Context(), b.Mutex("busy"))
	x, y := locktest.Lock(t, t.Context(), a.Mutex("x")), locktest.Lock(t, t.Context(), b.Mutex("y"))
	waitUnder(t, x, slices.Repeat([]redlatch.Locker{a.Mutex("busy")}, 5000))
	testbed.Eventually(t, patience, "the other waits to be stored", func() bool { return len(s.Admin().Keys(t.Context(), "*waits*").Val()) > 0 })

	// Either may be the younger, and so the victim.
	results := make(chan error, 2)
	for wanted, h := range map[redlatch.Locker]*redlatch.Hold{a.Mutex("y"): x, b.Mutex("x"): y} {
		go func() { results <- wanted.Do(h.Context(), nothing, redlatch.Wait(patience)) }()
	}
	locktest.Is(t, <-results, redlatch.ErrDeadlock)
}
