//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// conflicts pairs each Redisson lock with a Go lock that it excludes and wakes.
var conflicts = map[string]struct {
	kind   string
	locker func(world) redlatch.Locker
}{
	"RLock-Mutex":       {"lock", world.mutex},
	"RFencedLock-Mutex": {"fenced", world.mutex},
	"RLock-Fair":        {"lock", func(w world) redlatch.Locker { return w.client().Mutex(w.name, redlatch.Fair()) }},
	"writeLock-Writer":  {"write", world.writer},
	"writeLock-Reader":  {"write", world.reader},
	"readLock-Writer":   {"read", world.writer},
}

// onConflicts makes a test of each pair.
func onConflicts(test func(w world, java *thread, l redlatch.Locker)) map[string]func(world) {
	tests := map[string]func(world){}
	for name, c := range conflicts {
		tests[name] = func(w world) { test(w, w.java(c.kind), c.locker(w)) }
	}
	return tests
}

func TestLocksExcludeEachOther(t *testing.T) {
	tests := onConflicts(excludeEachOther)
	tests["RFairLock-Mutex"] = func(w world) { excludeEachOther(w, w.java("fair"), w.mutex()) }
	tests["RSpinLock-Mutex"] = func(w world) { excludeEachOther(w, w.java("spin"), w.mutex()) }
	tests["name-with-{tag}"] = func(w world) { excludeEachOther(w, w.java("write"), w.reader()) }
	share(t, longLease, tests)
}

// Without a message, Redisson's fair waiter sleeps for as long as the lease that it saw.
func TestFairReleaseWakesRedissonsFairWaiter(t *testing.T) {
	share(t, longLease, map[string]func(world){
		"fair": func(w world) {
			hold, java := w.take(w.client().Mutex(w.name, redlatch.Fair(), redlatch.Lease(time.Hour))), w.java("fair")
			waiter := java.start("lock")
			testbed.Eventually(w, promptly, "Java to queue", func() bool {
				return w.rdb.LLen(w.Context(), "redisson_lock_queue:{"+w.name+"}").Val() == 1
			})
			blocked(w, blocked(w, waiter))
			w.unlock(hold)
			receive(w.T, waiter, promptly)
			w.busy(w.mutex())
			java.do("unlock")
		},
	})
}

func TestUpgradeWaitsForRedissonsReadersAndKeepsThemOut(t *testing.T) {
	share(t, longLease, map[string]func(world){
		"upgrade": func(w world) {
			rw, java := w.client().RWMutex(w.name, redlatch.Label("with, a | label")), w.java("read")
			read := w.take(rw.Upgradeable())
			java.expect("tryLock", true)
			upgrade := blocked(w, async(func() (*redlatch.Hold, error) { return rw.Writer().Lock(read.Context()) }))
			java.do("unlock")
			write := receive(w.T, upgrade, promptly)
			java.expect("tryLock", false)
			w.unlock(write)
			w.java("write").expect("tryLock", false)
			java.expect("tryLock", true)
			java.do("unlock")
			w.unlock(read)
			w.gone()
		},
	})
}

// excludeEachOther has each side hold the lock twice over, and let go in two steps.
func excludeEachOther(w world, java *thread, l redlatch.Locker) {
	for range 2 {
		java.expect("tryLock", true)
	}
	for range 2 {
		w.busy(l)
		java.do("unlock")
	}
	w.gone()

	outer := w.take(l)
	inner, err := l.TryLock(outer.Context())
	must(w.T, err)
	for _, hold := range []*redlatch.Hold{inner, outer} {
		java.expect("tryLock", false)
		w.unlock(hold)
	}
	w.gone()
	java.expect("tryLock", true)
}

func TestReleaseWakesTheOtherSide(t *testing.T) {
	tests := onConflicts(wakeEachOther)
	tests["name-with-{tag}"] = func(w world) { wakeEachOther(w, w.java("lock"), w.mutex()) }
	share(t, longLease, tests)
}

func wakeEachOther(w world, java *thread, l redlatch.Locker) {
	// Redisson does not poll: without a message it would sleep for the lease.
	hold := w.take(l)
	waiter := asleep(w, java.start("lock"))
	w.unlock(hold)
	receive(w.T, waiter, promptly)

	w.byMessage(func() time.Duration {
		waiter := asleep(w, w.await(l))
		start := time.Now()
		java.do("unlock")
		hold := receive(w.T, waiter, promptly)
		took := time.Since(start)
		w.unlock(hold)
		java.do("lock")
		return took
	})
}

func TestEachWatchdogKeepsItsOwnLock(t *testing.T) {
	tests := onConflicts(func(w world, java *thread, l redlatch.Locker) {
		java.do("lock")
		if _, err := l.TryLock(w.Context(), redlatch.Wait(2*shortLease)); !errors.Is(err, redlatch.ErrBusy) {
			w.Fatalf("waiting for two of Redisson's leases: %v, want ErrBusy", err)
		}
		java.do("unlock")

		hold := receive(w.T, w.await(l), promptly)
		waiter := java.start("lock")
		select {
		case <-waiter:
			w.Fatal("Redisson stopped waiting for a lock that Go holds")
		case <-time.After(2 * shortLease):
		}
		w.unlock(hold)
		receive(w.T, waiter, promptly)
	})
	tests["a-waiter-does-not-renew-the-holder"] = func(w world) {
		w.java("lock").do("lockFor", shortLease.Milliseconds())
		receive(w.T, w.await(w.mutex()), promptly)
	}
	tests["forceUnlock-ends-a-Go-hold"] = func(w world) {
		hold, java := w.take(w.mutex()), w.java("lock")
		java.expect("forceUnlock", true)
		java.expect("tryLock", true)
		testbed.Eventually(w, promptly, "the hold to end", func() bool { return !hold.Held() })
		if err := hold.Unlock(); !errors.Is(err, redlatch.ErrLost) {
			w.Fatalf("Unlock = %v, want ErrLost", err)
		}
		java.expect("isHeldByCurrentThread", true)
	}
	share(t, shortLease, tests)
}

func TestLocksAreSeenAndBrokenAcross(t *testing.T) {
	tests := map[string]func(world){}
	for kind, c := range map[string]struct {
		kind         redlatch.Kind
		same, waiter func(world) redlatch.Locker
		javaWaiter   string
	}{
		"lock":  {redlatch.KindMutex, world.mutex, world.mutex, "lock"},
		"read":  {redlatch.KindRead, world.reader, world.writer, "write"},
		"write": {redlatch.KindWrite, world.writer, world.reader, "read"},
	} {
		tests["Go-breaks-"+kind] = func(w world) {
			java := w.java(kind)
			java.do("lock")
			java.do("lock")
			s := w.inspect()
			if !s.Locked || s.Kind != c.kind || len(s.Holders) != 1 || s.Holders[0].Count != 2 || s.Holders[0].PID != 0 ||
				s.LeaseLeft < longLease-promptly {
				w.Fatalf("Inspect = %+v, want Redisson holding a %s lock twice", s, c.kind)
			}
			waiter := asleep(w, w.java(c.javaWaiter).start("lock"))
			if broke, err := w.client().ForceUnlock(w.Context(), w.name); !broke || err != nil {
				w.Fatalf("ForceUnlock = %v, %v", broke, err)
			}
			receive(w.T, waiter, promptly)
			java.expect("isHeldByCurrentThread", false)
		}
		tests["Java-breaks-"+kind] = func(w world) {
			java := w.java(kind)
			java.expect("isLocked", false)
			w.byMessage(func() time.Duration {
				w.take(c.same(w))
				java.expect("isLocked", true)
				java.expect("isHeldByCurrentThread", false)
				waiter := asleep(w, w.await(c.waiter(w)))
				start := time.Now()
				java.expect("forceUnlock", true)
				defer w.unlock(receive(w.T, waiter, promptly))
				return time.Since(start)
			})
		}
	}
	tests["IsLocked"] = func(w world) {
		java, mutex := w.java("lock"), w.client().Mutex(w.name)
		for _, call := range []string{"lock", "unlock"} {
			java.do(call)
			if locked, err := mutex.IsLocked(w.Context()); locked != (call == "lock") || err != nil {
				w.Fatalf("after Redisson's %s, IsLocked = %v, %v", call, locked, err)
			}
		}
	}
	share(t, longLease, tests)
}

func TestNeitherSideStarves(t *testing.T) {
	share(t, longLease, map[string]func(world){
		"RLock-Mutex":      func(w world) { contend(w, "lock", w.mutex) },
		"writeLock-Writer": func(w world) { contend(w, "write", w.writer) },
	})
}

// contend has both sides add to a counter without pause. Neither stops until
// the other has had its turns too, so none of them comes from a lull.
func contend(w world, kind string, locker func() redlatch.Locker) {
	const workers, turns = 4, 50
	counter := "counter:" + w.name
	must(w.T, w.rdb.Set(w.Context(), counter, 0, 0).Err())

	java, goSide := new(atomic.Int64), new(atomic.Int64)
	enough := func() bool { return java.Load() >= turns && goSide.Load() >= turns }
	var running []<-chan outcome[bool]
	// A writer's release wakes only those of Redisson's threads that are asleep already. One that has been refused, and
	// is about to sleep, needs a later release or sleeps for the lease. So Go goes on until every Java thread has stopped.
	var javaRunning atomic.Int64
	javaRunning.Store(workers)
	repeat := func(count *atomic.Int64, increment func() error) {
		running = append(running, async(func() (bool, error) {
			if count == java {
				defer javaRunning.Add(-1)
			}
			for ; !enough() || count == goSide && javaRunning.Load() > 0; count.Add(1) {
				if err := increment(); err != nil {
					return false, err
				}
			}
			return true, nil
		}))
	}
	for range 2 {
		l := locker()
		for range workers / 2 {
			thread := w.java(kind)
			repeat(java, func() error { return (<-thread.start("increment")).err })
			repeat(goSide, func() error {
				return l.Do(w.Context(), func(ctx context.Context) error {
					n, err := w.rdb.Get(ctx, counter).Int()
					if err != nil {
						return err
					}
					return w.rdb.Set(ctx, counter, n+1, 0).Err()
				})
			})
		}
	}
	defer func() { w.Logf("Java had %d turns and Go %d", java.Load(), goSide.Load()) }()
	for _, worker := range running {
		receive(w.T, worker, longLease-5*time.Second)
	}
	if got, want := w.rdb.Get(w.Context(), counter).Val(), fmt.Sprint(java.Load()+goSide.Load()); got != want {
		w.Fatalf("the counter is at %s after %s increments", got, want)
	}
}

func TestFencingTokensAreOneSequence(t *testing.T) {
	alternate := func(w world, goFirst bool) {
		java := w.java("fenced")
		mutex := w.client(redlatch.WithPermanentTokens()).Mutex(w.name, redlatch.Fenced())
		var last int64
		rises := func(side string, token int64) {
			if token <= last {
				w.Fatalf("%s got token %d after %d", side, token, last)
			}
			last = token
			java.expect("getToken", token)
		}
		if goFirst {
			hold := w.take(mutex)
			rises("Go", hold.Token())
			w.unlock(hold)
		}
		for range 5 {
			rises("Java", java.number("lockAndGetToken"))
			rises("Java, re-entering,", java.number("lockAndGetToken"))
			waiter := blocked(w, w.await(mutex))
			java.do("unlock")
			java.do("unlock")
			hold := receive(w.T, waiter, promptly)
			rises("Go", hold.Token())
			w.unlock(hold)
		}
		if ttl := w.rdb.TTL(w.Context(), "redisson_lock_token:{"+w.name+"}").Val(); ttl != -1 {
			w.Fatalf("the token counter has TTL %v, want none", ttl)
		}
	}
	share(t, longLease, map[string]func(world){
		"Go-first":   func(w world) { alternate(w, true) },
		"Java-first": func(w world) { alternate(w, false) },
	})
}
