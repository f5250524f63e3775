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

// watch calls check now, after every message on the channels, and about once a
// second, until it returns false. It is for waits that take no lock.
func (c *Client) watch(ctx context.Context, name, key string, channels []string, check func() (again bool)) error {
	if !check() {
		return nil
	}
	news := make(chan struct{}, 1)
	notify := func(string) {
		select {
		case news <- struct{}{}:
		default:
		}
	}
	e := c.listen(key, c.owners.Next(), channels, "", notify)
	defer e.close(false)
	if e.live() {
		notify("")
	}
	for polls := 0; ; polls++ {
		select {
		case <-news:
		case <-time.After(pollPause(e.live(), polls)):
		case <-ctx.Done():
		case <-c.life.Done():
		}
		if err := c.usable(ctx, name); err != nil || !check() {
			return err
		}
	}
}
