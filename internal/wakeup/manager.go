package wakeup

import (
	"maps"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/transport"
)

const (
	reviewEvery  = 250 * time.Millisecond
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
	refusalPause = 30 * time.Second

	pubSubRefused = "the server refuses pub/sub; waiters poll"
)

// manage brings the servers' subscriptions into line with the listeners. It
// runs for as long as there are channels.
func (h *Hub) manage() {
	links := make(map[transport.Publisher]*link)
	review := time.NewTicker(reviewEvery)
	defer review.Stop()
	for {
		var all bool
		select {
		case <-h.kick:
		case <-review.C:
			all = true
		case <-h.life.Done():
			return // the links end with it
		}
		h.place(h.pending(all), links)
		if !h.prune(links) {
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
	if h.changed = nil; all {
		channels = slices.Collect(maps.Values(h.channels))
	}
	now := time.Now()
	return slices.DeleteFunc(channels, func(ch *channel) bool {
		if h.channels[ch.name] != ch {
			return true
		}
		if len(ch.listeners) == 0 && now.After(ch.keepUntil) {
			ch.unsubscribe()
			delete(h.channels, ch.name)
			h.size.Add(-1)
			return true
		}
		return now.Before(h.resumeAt) || now.Before(ch.retryAt)
	})
}

// place subscribes each channel on the server that holds its key.
func (h *Hub) place(channels []*channel, links map[transport.Publisher]*link) {
	servers := make([]transport.Publisher, len(channels))
	for i, ch := range channels {
		var err error
		if servers[i], err = h.sender.Publisher(h.life, ch.key); err != nil {
			return // the next review tries again
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	for i, ch := range channels {
		l := links[servers[i]]
		if l == nil || l.ctx.Err() != nil {
			l = h.dial(servers[i])
			links[servers[i]] = l
		}
		if ch.link != l {
			ch.unsubscribe()
			l.subscribe(ch)
		}
	}
}

// prune closes the links that carry nothing, and reports whether to go on.
func (h *Hub) prune(links map[transport.Publisher]*link) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for server, l := range links {
		if len(l.channels) == 0 {
			l.stop()
			delete(links, server)
		}
	}
	h.managed = len(h.channels) > 0
	return h.managed
}

// broken gives up a link. Its channels are subscribed again after a pause.
func (h *Hub) broken(l *link, err error) {
	h.mu.Lock()
	if l.ctx.Err() != nil {
		h.mu.Unlock()
		return
	}
	l.stop()
	pause := min(firstPause<<min(h.failures, 10), longestPause)
	if transport.Refused(err) {
		pause = refusalPause
	}
	h.failures++
	h.resumeAt = time.Now().Add(pause)
	for _, ch := range l.channels {
		ch.drop()
	}
	h.mu.Unlock()

	if transport.Refused(err) {
		h.sender.Warn(pubSubRefused, err)
	} else {
		h.sender.Reload()
	}
}
