package pubsub

import (
	"maps"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/primary"
)

// manage brings the servers' subscriptions into line with the listeners. It
// runs for as long as there are channels.
func (h *Hub) manage() {
	conns := make(map[primary.Publisher]*subscriberConn)
	review := time.NewTicker(reviewEvery)
	defer review.Stop()
	for {
		var all bool
		select {
		case <-h.wake:
		case <-review.C:
			all = true
		case <-h.life.Done():
			return // the conns end with it
		}
		h.place(h.pending(all), conns)
		h.dispatch()
		needed := h.prune(conns)
		if !needed {
			return
		}
	}
}

// pending drops the channels that nobody wants, and returns those whose server
// is to be looked up. A review takes all of them, since slots and
// addresses move.
func (h *Hub) pending(all bool) []*channel {
	h.mu.Lock()
	defer h.mu.Unlock()
	channels := h.changed
	h.changed = nil
	if all {
		channels = slices.Collect(maps.Values(h.channels))
	}
	now := time.Now()
	return slices.DeleteFunc(channels, func(ch *channel) bool {
		if h.channels[ch.name] != ch {
			return true
		}
		if len(ch.subscriptions) == 0 {
			ch.unsubscribe()
			delete(h.channels, ch.name)
			return true
		}
		return now.Before(h.resumeAt) || now.Before(ch.retryAt)
	})
}

// place subscribes each channel on the server that holds its key.
func (h *Hub) place(channels []*channel, conns map[primary.Publisher]*subscriberConn) {
	servers := make([]primary.Publisher, len(channels))
	for i, ch := range channels {
		server, err := h.router.Publisher(h.life, ch.key)
		if err != nil {
			return // The next review tries again.
		}
		servers[i] = server
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	for i, ch := range channels {
		c := conns[servers[i]]
		if c == nil || c.ctx.Err() != nil {
			c = h.dial(servers[i])
			conns[servers[i]] = c
		}
		if ch.conn != c {
			ch.unsubscribe()
			c.subscribe(ch)
		}
	}
}

// prune closes the conns that carry nothing, and reports whether to go on.
func (h *Hub) prune(conns map[primary.Publisher]*subscriberConn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for server, c := range conns {
		if len(c.channels) == 0 {
			c.stop()
			delete(conns, server)
		}
	}
	h.managed = len(h.channels) > 0
	return h.managed
}
