package route

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/primary"
	"github.com/redlatch/redlatch/internal/sched"
)

// frozen is a driver, and its node, that answers nothing.
type frozen struct {
	driver.Driver
	driver.Node
}

func (f *frozen) Congestion() string                                   { return "" }
func (f *frozen) Clustered() bool                                      { return false }
func (f *frozen) Primary(context.Context, string) (driver.Node, error) { return f, nil }

func (f *frozen) Admit(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

type finished chan struct{}

func (finished) Withdrawn() bool       { return false }
func (finished) Leaving() bool         { return true }
func (finished) Late()                 {}
func (finished) Recycle()              {}
func (f finished) Finish(batch.Result) { close(f) }

func TestCallOnAFrozenServerEndsAfterFiveSecondsUnlessReplicasHaveLonger(t *testing.T) {
	for replicas, want := range map[time.Duration]time.Duration{0: 5 * time.Second, time.Second: 5 * time.Second, 3 * time.Second: 7 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			clock, done := sched.New(), make(finished)
			r := New(&frozen{}, clock, primary.Config{ReplicaTimeout: replicas, Logger: slog.New(slog.DiscardHandler)})
			r.Send(&batch.Call{Script: batch.NewScript("return 1"), Proof: batch.Acknowledged, Handler: done}, 0)
			if <-done; clock.Now() != want {
				t.Errorf("with %v for the replicas it took %v, want %v", replicas, clock.Now(), want)
			}
			time.Sleep(time.Second) // The idle goroutine ends.
		})
	}
}

func TestCallThatCouldNoLongerBeAnsweredInTimeIsNotSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := sched.New()
		r := New(&frozen{}, clock, primary.Config{Logger: slog.New(slog.DiscardHandler)})
		var last finished
		for range 10 { // The first of these take up every batch that asks may use.
			time.Sleep(100 * time.Millisecond)
			last = make(finished)
			r.Send(&batch.Call{Script: batch.NewScript("return 1"), Priority: batch.Ask, Handler: last}, 0)
		}
		began := clock.Now()
		<-last
		if took := clock.Now() - began; took != 4*time.Second {
			t.Errorf("it was given up after %v, want 4s", took)
		}
		time.Sleep(CallTimeout) // The other calls end.
	})
}
