package engine

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/sched"
)

func inBubble(t *testing.T, test func(t *testing.T, clock *sched.Real, pass func(time.Duration))) {
	synctest.Test(t, func(t *testing.T) {
		clock := sched.New()
		defer clock.Close()
		test(t, clock, func(d time.Duration) {
			time.Sleep(d)
			synctest.Wait()
		})
	})
}

func expect(t *testing.T, what string, counter *atomic.Int64, want int) {
	t.Helper()
	if got := counter.Load(); got != int64(want) {
		t.Fatalf("there have been %d %s, want %d", got, what, want)
	}
}

func TestChecksGoOnWhileAnyLockIsHeld(t *testing.T) {
	inBubble(t, func(t *testing.T, clock *sched.Real, pass func(time.Duration)) {
		var checks atomic.Int64
		c := &checker{sched: clock, check: func() { checks.Add(1) }}
		c.need(true)
		c.need(true)
		pass(time.Second)
		expect(t, "checks", &checks, 4)
		c.need(false)
		pass(time.Second)
		expect(t, "checks", &checks, 8)
		c.need(false)
		pass(time.Hour)
		expect(t, "checks", &checks, 8)
		c.need(true)
		pass(guard.CheckEvery)
		expect(t, "checks", &checks, 9)
		c.need(false)
	})
}

// sweeperOf returns a sweeper over so many keys in each shard. Each key sends one call, which nothing answers.
func sweeperOf(clock *sched.Real, keys int, told *atomic.Int64) *sweeper {
	s := &sweeper{sched: clock}
	s.keysOf = func(shard int) (all []string) {
		for i := range keys {
			all = append(all, fmt.Sprint(shard, " ", i))
		}
		return all
	}
	s.doubt = func(string) {
		told.Add(1)
		s.sent()
	}
	return s
}

func TestLossesThatKeepComingGetOneSweepInEachInterval(t *testing.T) {
	inBubble(t, func(t *testing.T, clock *sched.Real, pass func(time.Duration)) {
		var told atomic.Int64
		s := sweeperOf(clock, 1, &told)
		for range 10 {
			s.request()
			pass(time.Millisecond)
		}
		expect(t, "keys told", &told, shardCount)
		pass(time.Hour)
		expect(t, "keys told", &told, 2*shardCount) // The last loss came after the first sweep had begun.
	})
}

func TestSweepWaitsForAnswersButNotForEver(t *testing.T) {
	inBubble(t, func(t *testing.T, clock *sched.Real, pass func(time.Duration)) {
		const keys = 1000
		var told atomic.Int64
		s := sweeperOf(clock, keys, &told)
		s.request()
		pass(sweepPatience / 2)
		expect(t, "keys told", &told, sweepWindow)
		for range sweepWindow / 2 {
			s.answered()
		}
		pass(0)
		expect(t, "keys told", &told, sweepWindow+sweepWindow/2)
		pass(time.Minute)
		expect(t, "keys told", &told, keys*shardCount)
	})
}
