package redlatch

import (
	"context"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/wakeup"
)

// ears are one waiter's listeners, one for each node.
type ears []*wakeup.Listener

// listen never returns nil, even for a client that only polls.
func (c *Client) listen(key, id string, channels []string, direct string, notify func(string)) ears {
	e := make(ears, len(c.hubs))
	for i, hub := range c.hubs {
		e[i] = hub.Listen(wakeup.Topic{Key: key, ID: id, Channels: channels, Direct: direct}, notify)
	}
	return e
}

// listensTo reports whether listening for l would cost nothing, because the
// client has waited for it a moment ago.
func (c *Client) listensTo(l protocol.Lock) bool {
	return len(c.hubs) > 0 && !c.hubs[0].Idle() && c.hubs[0].Has(l.Channels()[0])
}

func (e ears) live() bool { return slices.ContainsFunc(e, (*wakeup.Listener).Live) }

func (e ears) close(stay bool) {
	for _, l := range e {
		l.Close(stay)
	}
}

// A sighting is what one look of a watch has found.
type sighting struct {
	channels []string // where changes are announced; nil if the look failed
	changed  bool
	trouble  error // why it failed, or else why the watch goes on
}

// watch calls look now, after every message, and about once a second, until it
// reports that it is done. It is for waits that take no lock.
func (c *Client) watch(ctx context.Context, name, key string, look func() (s sighting, done bool)) error {
	news := make(chan struct{}, 1)
	notify := func(string) {
		select {
		case news <- struct{}{}:
		default:
		}
	}
	var (
		e        ears
		channels []string
		damper   wakeup.Damper
		last     error
		woken    bool
	)
	defer func() { e.close(false) }()
	for polls := 0; ; polls++ {
		s, done := look()
		if done {
			return nil
		}
		if ctx.Err() == nil {
			last = s.trouble
			c.noteTrouble(last)
		}
		if s.channels != nil && !slices.Equal(s.channels, channels) {
			e.close(false)
			if channels, e = s.channels, c.listen(key, c.owners.Next(), s.channels, "", notify); e.live() {
				notify("") // A message may have passed just before.
			}
		}
		if s.changed {
			damper.Changed()
		} else if woken {
			damper.Unchanged(time.Now())
		}

		woken = c.pause(ctx, pollPause(e.live(), polls), news)
		if woken {
			c.pause(ctx, time.Until(damper.Until()), nil)
		}
		if err := c.stopped(ctx, name, last); err != nil {
			return err
		}
	}
}

// pause sleeps for d unless ctx or the Client ends, and reports whether news cut it short.
func (c *Client) pause(ctx context.Context, d time.Duration, news <-chan struct{}) bool {
	select {
	case <-news:
		return true
	case <-time.After(d):
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return false
}
