package services

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

var detecting = redlatch.WithDeadlockDetection()

// linked is the ith lock of a chain. Their names fall in different hash slots.
func linked(c *redlatch.Client, i int) redlatch.Locker {
	if i%2 == 1 {
		return c.RWMutex(fmt.Sprint("lock ", i)).Writer()
	}
	return c.Mutex(fmt.Sprint("lock ", i))
}

// chain has n clients each take a lock, and then wait for the next one's. The last waits for
// lock number last. Each unlocks when its wait has ended, and then sends that wait's error.
func (w *world) chain(n, last int) <-chan error {
	clients, holds := make([]*redlatch.Client, n), make([]*redlatch.Hold, n)
	for i := range n {
		clients[i] = w.connect(detecting)
		holds[i] = w.lock(linked(clients[i], i), redlatch.Label(fmt.Sprint("job ", i)))
	}
	results := make(chan error, n)
	for i := range n {
		next := i + 1
		if next == n {
			next = last
		}
		go func() {
			results <- errors.Join(linked(clients[i], next).Do(holds[i].Context(), nothing), holds[i].Unlock())
		}()
	}
	return results
}

func TestCycleEndsForExactlyOneWaiter(t *testing.T) {
	withAQueue(t, func(w *world) {
		for _, n := range []int{2, 8} {
			var victims []error
			results := w.chain(n, 0)
			for range n {
				if err := locktest.Receive(w, results); err != nil {
					victims = append(victims, err)
				}
			}
			equal(w, "the number of victims", len(victims), 1)
			locktest.Is(w, victims[0], redlatch.ErrDeadlock)
			for i := range n {
				locktest.Mentions(w, victims[0], fmt.Sprintf(`"lock %d", held by`, i), fmt.Sprintf(`as "job %d"`, i))
			}
		}
	})
}

func TestYoungestWaiterOfACycleIsTheVictim(t *testing.T) {
	w := standalone(t)
	a, b := w.connect(detecting), w.connect(detecting)
	x, y := w.lock(a.Mutex("x")), w.lock(b.RWMutex("y").Upgradeable())
	older := locktest.Go(x.Context(), a.RWMutex("y").Upgradeable())
	w.until("the older wait to be published", func() bool { return len(w.servers[0].Admin().Keys(w.ctx, "redlatch:waits:*").Val()) > 0 })
	_, err := b.Mutex("x").Lock(y.Context(), redlatch.Wait(locktest.Promptly))
	e := w.details(err, redlatch.ErrDeadlock)
	equal(t, "the lock and its holder", [2]string{e.Name, e.Holder.Owner}, [2]string{"x", x.Owner()})
	locktest.Mentions(t, err, `"y", held by`)
	w.unlock(y)
	w.unlock(locktest.Granted(t, older), x)
	locktest.Empty(t, w.servers[0])
}

func TestLongChainIsNoCycle(t *testing.T) {
	w := standalone(t)
	const n = 12
	end := w.lock(linked(w.a, n))
	results := w.chain(n, n)
	select {
	case err := <-results:
		t.Fatalf("a wait ended with %v", err)
	case <-time.After(3 * time.Second):
	}
	w.unlock(end)
	for range n {
		locktest.Must(t, locktest.Receive(t, results))
	}
}

func TestWaitThatHasEndedIsNoPartOfACycle(t *testing.T) {
	w := standalone(t)
	a, p := w.proxied(detecting, rarely)
	b := w.connect(detecting)
	x, y := w.lock(a.Mutex("x")), w.lock(b.Mutex("y"))
	ctx, cancel := context.WithCancel(x.Context())
	ended := locktest.Go(ctx, a.Mutex("y"))
	w.until("the wait to be published", func() bool { return len(w.servers[0].Admin().Keys(w.ctx, "redlatch:waits:*").Val()) > 0 })
	p.Reject(testbed.HasArg("put"), "ERR lost on the way")
	cancel()
	locktest.Receive(t, ended)
	_, err := b.Mutex("x").Lock(y.Context(), redlatch.Wait(3*time.Second))
	locktest.Is(t, err, redlatch.ErrBusy)
}

func TestDetectionCostsNothingUntilAWaitIsASecondOld(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied(detecting)
	plain, unused := w.proxied()
	w.lock(w.b.Mutex("busy"))
	searches := func(r testbed.Request) bool { return testbed.HasArg("put")(r) || testbed.HasArg("awaited")(r) }
	locktest.Go(w.ctx, c.Mutex("busy")) // It holds nothing.
	locktest.Go(w.lock(plain.Mutex("y")).Context(), plain.Mutex("busy"))
	h := w.lock(c.Mutex("x"))
	locktest.Queued(t, w.b, "busy", 2)
	time.Sleep(1200 * time.Millisecond)
	equal(t, "the searches of those with nothing to find", p.Count(searches)+unused.Count(searches), 0)

	began := time.Now()
	locktest.Go(h.Context(), c.Mutex("busy"))
	w.until("a search", func() bool { return p.Count(searches) > 0 })
	if took := time.Since(began); took < time.Second {
		t.Fatalf("it began after %v", took)
	}
}
