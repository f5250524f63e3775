//go:build chaos && linux && !released

package main

import (
	"context"
	"errors"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// This file has what sets today's version apart from every released one.

func init() {
	impatience, watchdog = nil, redlatch.Watchdog
	onceMishaps = append(onceMishaps, errWork, redlatch.ErrFailed)
	roles["member"] = (*actor).member
	sometimes("mutex", (*actor).onceEach)
	countReclaims = func(journal *history.Journal) redlatch.ClientOption {
		return redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
			if e.Type == redlatch.EventReclaim {
				journal.Reclaims.Add(1)
			}
		}))
	}
}

// every is a schedule with a tick at each multiple of itself.
type every time.Duration

func (e every) Next(t time.Time) time.Time { return t.Truncate(time.Duration(e)).Add(time.Duration(e)) }

var errWork = errors.New("the work has failed on purpose")

// onceEach shares its lock with the plain mutexes and the other Once, and half of its runs fail.
func (a *actor) onceEach() {
	if a.Topology == plan.Quorum {
		return
	}
	once := a.locks.OnceEach(a.name, every(20*time.Millisecond), redlatch.KeepFailure(10*time.Millisecond))
	_, err := once.Do(context.Background(), func(ctx context.Context) error {
		h, _ := redlatch.HoldFrom(ctx)
		a.occupy(h, holdOf(a.name))
		if a.oneIn(2) {
			return errWork
		}
		return nil
	})
	a.expect(err, onceMishaps...)
}
