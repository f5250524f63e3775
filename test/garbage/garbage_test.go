//go:build !race && !floors

// Package garbage pins what the common cycles allocate, go-redis's part included. The race detector
// makes sync.Pool drop objects at random, and other versions of Go and go-redis allocate otherwise.
package garbage

import (
	"context"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchtest"
)

const name = "order:1234567"

// allocatesAtMost runs cycle many times, and judges the median. That leaves out the first cycles, which
// fill the pools, and those that meet one of the client's timers.
func allocatesAtMost(t *testing.T, mostObjects, mostBytes uint64, cycle func()) {
	t.Helper()
	const cycles = 301
	objects, bytes := make([]uint64, cycles), make([]uint64, cycles)
	var before, after runtime.MemStats
	for i := range cycles {
		runtime.ReadMemStats(&before)
		cycle()
		runtime.ReadMemStats(&after)
		objects[i], bytes[i] = after.Mallocs-before.Mallocs, after.TotalAlloc-before.TotalAlloc
	}
	slices.Sort(objects)
	slices.Sort(bytes)
	t.Logf("%d allocations, %d bytes", objects[cycles/2], bytes[cycles/2])
	if objects[cycles/2] > mostObjects || bytes[cycles/2] > mostBytes {
		t.Errorf("want %d allocations and %d bytes at most", mostObjects, mostBytes)
	}
}

func lock(t *testing.T, c *redlatch.Client) *redlatch.Hold {
	h, err := c.Mutex(name).Lock(t.Context())
	if err != nil {
		t.Error(err)
	}
	return h
}

func unlock(t *testing.T, h *redlatch.Hold) {
	if err := h.Unlock(); err != nil {
		t.Error(err)
	}
}

func TestLoneCycle(t *testing.T) {
	c := locktest.New(t, testbed.Start(t).Client())
	allocatesAtMost(t, 67, 3600, func() { unlock(t, lock(t, c)) })
}

// A relay is two goroutines that take the lock from each other.
type relay struct {
	t       *testing.T
	start   [2]chan struct{}
	granted chan *redlatch.Hold
	held    *redlatch.Hold
	next    int
}

func newRelay(t *testing.T, clients ...*redlatch.Client) *relay {
	r := &relay{t: t, granted: make(chan *redlatch.Hold), held: lock(t, clients[1])}
	var runners sync.WaitGroup
	for i, c := range clients {
		r.start[i] = make(chan struct{})
		runners.Go(func() {
			for range r.start[i] {
				r.granted <- lock(t, c)
			}
		})
	}
	t.Cleanup(func() {
		close(r.start[0])
		close(r.start[1])
		runners.Wait()
		unlock(t, r.held)
	})
	return r
}

// handOver unlocks once the other goroutine is waiting, which awaitWaiter sees to.
func (r *relay) handOver(awaitWaiter func()) {
	r.start[r.next] <- struct{}{}
	awaitWaiter()
	unlock(r.t, r.held)
	r.held, r.next = <-r.granted, 1-r.next
}

func TestHandOverInMemory(t *testing.T) {
	// The bubble's clock stands still, so the grant's window never closes.
	synctest.Test(t, func(t *testing.T) {
		c := redlatchtest.New(t)
		r := newRelay(t, c, c)
		allocatesAtMost(t, 3, 320, func() { r.handOver(synctest.Wait) })
	})
}

func TestHandOverBetweenClients(t *testing.T) {
	s := testbed.Start(t)
	r := newRelay(t, locktest.New(t, s.Client()), locktest.New(t, s.Client()))

	// A Redis client would allocate for each look at the queue.
	conn, err := net.Dial("tcp", s.Addr)
	locktest.Must(t, err)
	defer conn.Close()
	question, answer := []byte("exists "+name+"{"+name+"}:redlatch:queue\r\n"), make([]byte, len(":1\r\n"))
	untilQueued := func() {
		for answer[1] = 0; answer[1] != '1'; {
			_, _ = conn.Write(question) // A failure shows in the read.
			if _, err := io.ReadFull(conn, answer); err != nil {
				t.Fatal(err)
			}
		}
	}
	allocatesAtMost(t, 92, 4500, func() { r.handOver(untilQueued) })
}

func TestHeldLockTakesAKibibyteAtMost(t *testing.T) {
	const locks, goroutines = 16_000, 100
	c := locktest.New(t, testbed.Start(t).Client(), redlatch.WithWatchdogLease(time.Hour)) // No renewal is under way.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	names, holds := make([]string, 2*locks), make([]*redlatch.Hold, 2*locks)
	for i := range names {
		names[i] = fmt.Sprint("order:", 1_000_000+i)
	}
	heapAfterLocking := func(from int) uint64 {
		var lockers sync.WaitGroup
		for g := range goroutines {
			lockers.Go(func() {
				for i := from + g; i < from+locks; i += goroutines {
					h, err := c.Mutex(names[i]).Lock(ctx)
					if err != nil {
						t.Error(err)
					}
					holds[i] = h
					h.Context() // Work that runs under a hold has asked for this.
				}
			})
		}
		lockers.Wait()
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The first has only aged the pools.
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	// The first half also brings the connections and all else that a client has once.
	half := heapAfterLocking(0)
	each := (heapAfterLocking(locks) - half) / locks
	t.Logf("%d bytes", each)
	if each > 1024 {
		t.Error("want 1,024 bytes at most")
	}
	runtime.KeepAlive(holds)
}
