package engine_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

const (
	crowd = 10_000
	// perScript is the most commands that one script may run, whatever the crowd.
	perScript = 1500
)

// populate runs Lua once for each member of a crowd, with owner, i and now set.
func (w *world) populate(each, then string) {
	w.t.Helper()
	locktest.Must(w.t, w.Admin().Eval(w.t.Context(), fmt.Sprintf(`
		local now, stem = redis.call('time')[1] * 1000, 'job{job}:redlatch:'
		for i = 1, %d do
			local owner = '00000000-0000-4000-8000-000000000000:' .. i .. ':1@host'
			%s
		end
		%s
		return 0`, crowd, each, then), nil).Err())
}

func (w *world) addReaders(live bool) {
	w.populate(fmt.Sprintf(`redis.call('hset', 'job', owner, 1)
		if %t then redis.call('set', '{job}:' .. owner .. ':rwlock_timeout:1', 1, 'px', 600000) end`, live),
		`redis.call('hset', 'job', 'mode', 'read') redis.call('pexpire', 'job', 600000)`)
}

// addPermits gives the crowd a permit each, whose lease ends after left.
func (w *world) addPermits(left time.Duration) {
	w.populate(fmt.Sprintf(`redis.call('hset', 'job', owner, 1) redis.call('zadd', stem .. 'leases', now + %d, owner)`, left.Milliseconds()),
		fmt.Sprintf(`redis.call('hset', 'job', 'mode', 'semaphore %d/%d') redis.call('pexpire', 'job', 600000)`, crowd, crowd))
}

func (w *world) addWaiters(askedAgo time.Duration) {
	w.populate(fmt.Sprintf(`redis.call('zadd', stem .. 'queue', i, owner)
		redis.call('hset', stem .. 'waiters', owner, string.format('%%.0f', now - %d) .. ' mutex 30000 wq 1 0 1 ')`, askedAgo.Milliseconds()), "")
}

// boundedly checks that f's scripts each do little, and that none reads a whole hash.
func (w *world) boundedly(f func()) {
	w.t.Helper()
	counts := w.commands(f)
	atMost(w.t, "the number of commands for each script", counts["all"]/(counts["evalsha"]+counts["eval"]), perScript)
	equal(w.t, "the number of HKEYS and HVALS", counts["hkeys"]+counts["hvals"], 0)
}

func TestDeadAreClearedAwayInShortScriptsWithNoPause(t *testing.T) {
	for what, test := range map[string]struct {
		bury func(*world)
		lock func(*redlatch.Client) redlatch.Locker
	}{
		"waiters": {func(w *world) { w.addWaiters(time.Minute) }, func(c *redlatch.Client) redlatch.Locker { return c.Mutex(name) }},
		"readers": {func(w *world) { w.addReaders(false) }, func(c *redlatch.Client) redlatch.Locker { return c.RWMutex(name).Writer() }},
		"permits": {func(w *world) { w.addPermits(-time.Minute) }, func(c *redlatch.Client) redlatch.Locker { return c.Semaphore(name, crowd).Permits(crowd) }},
	} {
		for how, wait := range map[string]time.Duration{"waiting": locktest.Promptly, "in one attempt": 0} {
			t.Run(what+" "+how, func(t *testing.T) {
				w := newWorld(t)
				test.bury(w)
				w.boundedly(func() { locktest.Must(t, test.lock(w.a).Do(t.Context(), nothing, redlatch.Wait(wait))) })
			})
		}
	}
}

func TestUnlockBesideLapsedReadersIsShort(t *testing.T) {
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.RWMutex(name).Reader())
	w.addReaders(false)
	w.boundedly(func() { locktest.Must(t, h.Unlock()) })
}

func TestCrowdIsInspectedAPageAtATime(t *testing.T) {
	w := newWorld(t)
	w.addReaders(true)
	w.addWaiters(-time.Minute)
	w.boundedly(func() {
		status, err := w.a.Inspect(t.Context(), name)
		locktest.Must(t, err)
		equal(t, "the number of holders", len(status.Holders), crowd)
		equal(t, "the number of waiters", status.Waiters, crowd)
	})
	w.boundedly(func() {
		listed := 0
		for status, err := range w.a.List(t.Context(), name) {
			locktest.Must(t, err)
			listed += len(status.Holders)
		}
		equal(t, "the number of holders listed", listed, crowd)
	})
}

func TestEvictedLeasesOfACrowdAreListedAgainAPageAtATime(t *testing.T) {
	w := newWorld(t)
	w.addPermits(time.Minute)
	const leases = "job{job}:redlatch:leases"
	locktest.Must(t, w.Admin().Del(t.Context(), leases).Err())
	w.boundedly(func() { locktest.Busy(t, w.a.Semaphore(name, crowd)) })
	equal(t, "the number of leases", w.Admin().ZCard(t.Context(), leases).Val(), crowd)
}

func TestAllDoesLinearWorkWhenEachTenthMemberIsBusyInTurn(t *testing.T) {
	const names = 300
	waiting := make(chan string, names)
	w := newWorld(t, redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventWait {
			waiting <- e.Name
		}
	})))
	holds := make(map[string]*redlatch.Hold)
	for i := 0; i < names; i += 10 {
		busy := fmt.Sprintf("m%05d", i)
		holds[busy] = locktest.Lock(t, t.Context(), w.b.Mutex(busy))
	}
	attempt := locktest.Go(t.Context(), redlatch.All(mutexes(w.a, names)...))
	for len(holds) > 0 {
		if busy := locktest.Receive(t, waiting); holds[busy] != nil {
			locktest.Must(t, holds[busy].Unlock())
			delete(holds, busy)
		}
	}
	locktest.Granted(t, attempt)
	// It takes about three for each name, and one more each time that a slow machine makes All
	// start over. To ask for all the rest after each wait would take sixteen.
	atMost(t, "the number of asks", w.calls("acquire"), 9*names)
}
