// Package watch is the loop of waits that take no lock, such as following a leader or a latch.
package watch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
)

// An Observation is what one look has found.
type Observation struct {
	Done    bool
	Topic   store.Topic // where changes are announced; zero if the look failed
	Changed bool
	Trouble error // why it failed, or else why the watch goes on
}

// A Watch waits for one thing.
type Watch struct {
	Env   *hold.Env
	Store store.Store
	Name  string
	// Closed is closed when the client no longer lets this caller wait.
	Closed <-chan struct{}
	// OnTrouble hears of each look's Trouble.
	OnTrouble func(error)
}

// Run calls look now, after every message, and about once a second, until it is Done.
func (w Watch) Run(ctx context.Context, look func() Observation) error {
	news := sched.NewBell()
	var listening atomic.Bool
	notify := func(n store.Notice) {
		if n.Kind != store.Freed {
			listening.Store(n.Kind == store.SubscriptionUp)
		}
		if n.Kind != store.SubscriptionDown {
			news.Ring()
		}
	}
	var (
		topic    store.Topic
		stop     = func() {}
		throttle core.Throttle
		last     error
		woken    bool
	)
	defer func() { stop() }()
	for polls := 0; !w.closed(); polls++ {
		s := look()
		if s.Done {
			return nil
		}
		if ctx.Err() == nil {
			last = s.Trouble
			w.OnTrouble(last)
		}
		if s.Topic != (store.Topic{}) && s.Topic != topic {
			stop()
			topic, stop = s.Topic, w.Store.Subscribe(s.Topic, notify)
		}
		if s.Changed {
			throttle.Changed()
		} else if woken {
			throttle.Unchanged(w.Env.Engine.Now())
		}

		woken = w.pause(ctx, w.Env.Engine.Config().PollPause(listening.Load(), polls), news)
		if woken {
			w.pause(ctx, throttle.Until().Sub(w.Env.Engine.Now()), sched.NewBell())
		}
		if err := w.Env.Stopped(ctx, w.Name, last); err != nil {
			return err
		}
	}
	return fault.Closed(w.Name)
}

func (w Watch) closed() bool {
	select {
	case <-w.Closed:
		return true
	default:
		return false
	}
}

// pause sleeps for d unless the watch ends, and reports whether the bell has cut it short.
func (w Watch) pause(ctx context.Context, d time.Duration, bell sched.Bell) bool {
	var over atomic.Bool
	timer := w.Env.Sched.After(d, func() { over.Store(true); bell.Ring() })
	defer timer.Stop()
	return w.Env.Sched.Wait(bell, ctx.Done(), w.Closed) == 0 && !over.Load()
}
