package redlatchgocron_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchgocron"
)

var atOnce = gocron.WithStartAt(gocron.WithStartImmediately())

func newElector(t *testing.T, locks *redlatch.Client) *redlatchgocron.Elector {
	elector := redlatchgocron.NewElector(locks.Election("cron"), "scheduler")
	t.Cleanup(elector.Close)
	return elector
}

// A guardian is a scheduler's option, and the Guard that goes with it.
type guardian struct {
	option gocron.SchedulerOption
	guard  func(func(context.Context) error) func(context.Context) error
}

// bothWays runs a test with an Elector and with a Locker, on a server that is 20 ms away.
func bothWays(t *testing.T, start func(testbed.TB, ...string) *testbed.Server, test func(*testing.T, *redlatch.Client, guardian)) {
	t.Parallel()
	connect := func(t *testing.T) *redlatch.Client {
		t.Parallel()
		link := start(t).Relay()
		link.SetLatency(20 * time.Millisecond)
		return locktest.New(t, link.Client())
	}
	t.Run("Elector", func(t *testing.T) {
		locks := connect(t)
		elector := newElector(t, locks)
		test(t, locks, guardian{gocron.WithDistributedElector(elector), elector.Guard})
	})
	t.Run("Locker", func(t *testing.T) {
		locks := connect(t)
		locker := redlatchgocron.NewLocker(locks)
		guard := func(fn func(context.Context) error) func(context.Context) error { return locker.Guard("job", fn) }
		test(t, locks, guardian{gocron.WithDistributedLocker(locker), guard})
	})
}

// A new server has a grace period, which is no answer yet.
func TestJobThatIsDueAtTheStartRuns(t *testing.T) {
	bothWays(t, testbed.StartNew, func(t *testing.T, _ *redlatch.Client, g guardian) {
		ran := make(chan struct{})
		defer shutDown(t, schedule(t, g.option, g.guard(func(context.Context) error { close(ran); return nil }), atOnce))
		locktest.Receive(t, ran)
	})
}

type key string

func TestGuardKeepsTheValuesAndTheDeadlineOfTheJobsContext(t *testing.T) {
	bothWays(t, testbed.Start, func(t *testing.T, locks *redlatch.Client, g guardian) {
		given := context.WithValue(context.WithValue(t.Context(), key("tenant"), "acme"), key("run"), "none")
		deadline, result := time.Now().Add(time.Hour), make(chan error, 1)
		guarded := g.guard(func(ctx context.Context) error {
			if ctx.Value(key("tenant")) != "acme" || ctx.Value(key("run")) != "first" {
				t.Errorf("the tenant is %v, and the run %v", ctx.Value(key("tenant")), ctx.Value(key("run")))
			}
			if got, _ := ctx.Deadline(); !got.Equal(deadline) {
				t.Errorf("the deadline is %v", got)
			}
			hold, held := redlatch.HoldFrom(ctx)
			if !held {
				return errors.New("the context has no hold")
			}
			_, err := locks.Revoke(ctx, hold.Name(), "enough")
			if err != nil && ctx.Err() == nil {
				return err
			}
			<-ctx.Done()
			return context.Cause(ctx)
		})
		job := func(ctx context.Context) error {
			ctx, cancel := context.WithDeadline(context.WithValue(redlatch.Detach(ctx), key("run"), "first"), deadline)
			defer cancel()
			result <- guarded(ctx)
			return nil
		}
		defer shutDown(t, schedule(t, g.option, job, atOnce, gocron.WithContext(given)))
		locktest.Is(t, locktest.Receive(t, result), redlatch.ErrRevoked)
	})
}

func TestGuardRunsNothingUnderAContextThatHasEnded(t *testing.T) {
	t.Parallel()
	elector := newElector(t, locktest.New(t, testbed.Start(t).Client()))
	locktest.Must(t, elector.Guard(func(context.Context) error { return nil })(t.Context()))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	locktest.Is(t, elector.Guard(func(context.Context) error { return errors.New("it ran") })(ended), context.Canceled)
}

func isLeader(ctx context.Context, t *testing.T, elector *redlatchgocron.Elector) error {
	answer := make(chan error, 1)
	go func() { answer <- elector.IsLeader(ctx) }()
	return locktest.Receive(t, answer)
}

func TestIsLeaderWaitsOnlyForTheFirstAnswer(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	link := s.Relay()
	link.Blackhole()
	first := newElector(t, locktest.New(t, link.Client()))
	impatient, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := isLeader(impatient, t, first)
	locktest.Is(t, err, redlatchgocron.ErrNotLeader)
	locktest.Is(t, err, context.DeadlineExceeded)
	link.Heal()
	locktest.Must(t, isLeader(t.Context(), t, first))

	second := newElector(t, locktest.New(t, s.Client()))
	locktest.Is(t, isLeader(t.Context(), t, second), redlatchgocron.ErrNotLeader)
	first.Close()
	testbed.Eventually(t, locktest.Promptly, "the second to lead", func() bool { return second.IsLeader(t.Context()) == nil })
}

func TestIsLeaderDoesNotWaitThroughAnOutage(t *testing.T) {
	t.Parallel()
	link := testbed.Start(t).Relay()
	link.Refuse()
	elector := newElector(t, locktest.New(t, link.Client()))
	locktest.Is(t, isLeader(t.Context(), t, elector), redlatchgocron.ErrNotLeader)
	link.Heal()
	testbed.Eventually(t, locktest.Promptly, "the lead", func() bool { return elector.IsLeader(t.Context()) == nil })
}
