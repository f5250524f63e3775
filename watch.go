package redlatch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

// A sighting is what one look of a watch has found.
type sighting struct {
	topic   store.Topic // where changes are announced; zero if the look failed
	changed bool
	trouble error // why it failed, or else why the watch goes on
}

// watch calls look now, after every message, and about once a second, until it
// reports that it is done. It is for waits that take no lock.
func (c *Client) watch(ctx context.Context, name string, look func() (s sighting, done bool)) error {
	news := make(chan struct{}, 1)
	var listening atomic.Bool
	notify := func(n store.Notice) {
		if n.Kind != store.Freed {
			listening.Store(n.Kind == store.SubscriptionUp)
		}
		if n.Kind != store.SubscriptionDown {
			select {
			case news <- struct{}{}:
			default:
			}
		}
	}
	var (
		topic  store.Topic
		stop   = func() {}
		damper core.Damper
		last   error
		woken  bool
	)
	defer func() { stop() }()
	for polls := 0; ; polls++ {
		if c.waits.Err() != nil {
			return closed(name)
		}
		s, done := look()
		if done {
			return nil
		}
		if ctx.Err() == nil {
			last = s.trouble
			c.noteTrouble(last)
		}
		if s.topic != (store.Topic{}) && s.topic != topic {
			stop()
			topic, stop = s.topic, c.store.Subscribe(s.topic, notify)
		}
		if s.changed {
			damper.Changed()
		} else if woken {
			damper.Unchanged(c.engine.Now())
		}

		woken = c.pause(ctx, c.engine.Config().PollPause(listening.Load(), polls), news)
		if woken {
			c.pause(ctx, damper.Until().Sub(c.engine.Now()), nil)
		}
		if err := c.stopped(ctx, name, last); err != nil {
			return err
		}
	}
}

// pause sleeps for d unless ctx ends or the Client shuts down, and reports whether news cut it short.
func (c *Client) pause(ctx context.Context, d time.Duration, news <-chan struct{}) bool {
	select {
	case <-news:
		return true
	case <-time.After(d):
	case <-ctx.Done():
	case <-c.waits.Done():
	}
	return false
}
