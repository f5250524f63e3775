package redlatchgocron_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchgocron"
	"github.com/redlatch/redlatch/redlatchtest"
)

// schedule starts a scheduler that runs a job named "job" each minute, the first a minute from now.
func schedule(t *testing.T, option gocron.SchedulerOption, job func(context.Context) error, opts ...gocron.JobOption) gocron.Scheduler {
	s, err := gocron.NewScheduler(option)
	locktest.Must(t, err)
	_, err = s.NewJob(gocron.DurationJob(time.Minute), gocron.NewTask(job), append(opts, gocron.WithName("job"))...)
	locktest.Must(t, err)
	s.Start()
	return s
}

func shutDown(t *testing.T, schedulers ...gocron.Scheduler) {
	for _, s := range schedulers {
		locktest.Must(t, s.Shutdown())
	}
}

func TestThreeSchedulersWhoseTicksAreApartRunEachOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		var runs atomic.Int32
		for range 3 {
			locker := redlatchgocron.NewLocker(server.Client(), redlatch.MinHold(20*time.Second))
			defer shutDown(t, schedule(t, gocron.WithDistributedLocker(locker), func(context.Context) error { runs.Add(1); return nil }))
			time.Sleep(3 * time.Second)
		}
		time.Sleep(10*time.Minute + 30*time.Second)
		if runs.Load() != 10 {
			t.Errorf("%d runs in ten ticks", runs.Load())
		}
	})
}

func TestLongJobKeepsItsLockAndLearnsOfItsLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, failures := redlatchtest.Embed(t), make(chan error, 10)
		var runs atomic.Int32
		for range 3 {
			locker := redlatchgocron.NewLocker(server.Client())
			job := locker.Guard("job", func(ctx context.Context) error { runs.Add(1); <-ctx.Done(); return nil })
			defer shutDown(t, schedule(t, gocron.WithDistributedLocker(locker), func(ctx context.Context) error { failures <- job(ctx); return nil }))
		}
		time.Sleep(4*time.Minute + time.Second)
		if runs.Load() != 1 {
			t.Fatalf("%d runs at once", runs.Load())
		}
		server.Lose("job")
		locktest.Is(t, <-failures, redlatch.ErrLost)
		time.Sleep(time.Minute)
		if runs.Load() != 2 {
			t.Errorf("%d runs, a tick after the loss", runs.Load())
		}
	})
}

func TestGuardRunsNothingWithoutTheLock(t *testing.T) {
	locks, never := redlatchtest.New(t), func(context.Context) error { return errors.New("it ran") }
	locktest.Is(t, redlatchgocron.NewLocker(locks).Guard("misnamed", never)(t.Context()), redlatch.ErrNotHeld)
	elector := redlatchgocron.NewElector(locks.Election(""), "")
	elector.Close()
	locktest.Is(t, elector.Guard(never)(t.Context()), redlatchgocron.ErrNotLeader)
}

func TestOneOfThreeSchedulersLeadsAndAnotherTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		var runs [3]atomic.Int32
		var electors [3]*redlatchgocron.Elector
		for i := range electors {
			electors[i] = redlatchgocron.NewElector(server.Client().Election("cron"), "scheduler")
			defer electors[i].Close()
			defer shutDown(t, schedule(t, gocron.WithDistributedElector(electors[i]), func(context.Context) error { runs[i].Add(1); return nil }))
			time.Sleep(time.Second)
		}
		time.Sleep(3*time.Minute + 10*time.Second)
		electors[0].Close()
		time.Sleep(2 * time.Minute)
		if got := [3]int32{runs[0].Load(), runs[1].Load(), runs[2].Load()}; got != [3]int32{3, 2, 0} {
			t.Errorf("the schedulers have made %v runs", got)
		}
	})
}

func TestRevokedLeaderKeepsTheLeadUntilItsJobHasStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		first := redlatchgocron.NewElector(server.Client().Election("cron"), "first")
		defer first.Close()
		time.Sleep(time.Second)
		second := redlatchgocron.NewElector(server.Client().Election("cron"), "second")
		defer second.Close()
		stopped := make(chan error)
		go func() {
			stopped <- first.Guard(func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(time.Minute)
				return context.Cause(ctx)
			})(t.Context())
		}()
		time.Sleep(time.Second)
		_, err := server.Client().Revoke(t.Context(), "cron", "step down")
		locktest.Must(t, err)
		time.Sleep(50 * time.Second)
		locktest.Is(t, first.IsLeader(t.Context()), redlatchgocron.ErrNotLeader)
		locktest.Is(t, second.IsLeader(t.Context()), redlatchgocron.ErrNotLeader)
		locktest.Is(t, <-stopped, redlatch.ErrRevoked)
		time.Sleep(time.Second)
		locktest.Must(t, second.IsLeader(t.Context()))
	})
}
