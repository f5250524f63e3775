// Package wakeup keeps a client's subscriptions: one connection for each server
// that has any, replaced when it fails or falls silent. Messages can be lost at
// any time, so a listener must also poll.
package wakeup

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/transport"
)

// linger keeps a channel after a wait that ended well, since a lock that was
// contended is likely to be waited for again.
const linger = 200 * time.Millisecond

// A Hub is the subscriptions of one client on one Redis deployment.
type Hub struct {
	life   context.Context
	sender *transport.Sender
	kick   chan struct{}
	size   atomic.Int64 // len(channels)

	mu       sync.Mutex
	channels map[string]*channel
	changed  []*channel // to be subscribed or dropped
	managed  bool       // the manager is running
	resumeAt time.Time  // no subscribing before this, after a failure
	failures int
}

type channel struct {
	name, key string
	direct    bool // a message names its one listener
	listeners map[string]*Listener
	link      *link  // nil while it is not subscribed
	order     *order // the one that subscribed it on that link
	live      bool   // the server has confirmed it
	keepUntil time.Time

	suspect bool      // it was in an order that the server refused
	retryAt time.Time // no subscribing before this, after such a refusal
}

// A Topic is what a listener listens to.
type Topic struct {
	Key      string   // a key in the channels' hash slot
	ID       string   // unique among the hub's listeners
	Channels []string // their messages go to every listener
	// Direct is an optional channel whose messages end in a space and an ID,
	// and go to that listener alone.
	Direct string
}

// A Listener is one waiter's interest in a topic.
type Listener struct {
	hub      *Hub
	id       string
	channels []*channel
	notify   func(message string)
}

// NewHub returns a Hub that has no connection until somebody listens, and none
// after life ends.
func NewHub(life context.Context, sender *transport.Sender) *Hub {
	return &Hub{life: life, sender: sender, kick: make(chan struct{}, 1), channels: make(map[string]*channel)}
}

// Idle reports whether the hub has no channels. It is cheap.
func (h *Hub) Idle() bool { return h.size.Load() == 0 }

// Has reports whether the hub has the channel already.
func (h *Hub) Has(name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.channels[name] != nil
}

// Listen calls notify, which must not block, with the text of each direct
// message. It calls it with "" for any other message, and whenever the listener
// becomes live, since one may have been missed before that.
func (h *Hub) Listen(t Topic, notify func(message string)) *Listener {
	l := &Listener{hub: h, id: t.ID, notify: notify, channels: make([]*channel, 0, len(t.Channels)+1)}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range t.Channels {
		h.join(l, name, t.Key, false)
	}
	if t.Direct != "" {
		h.join(l, t.Direct, t.Key, true)
	}
	return l
}

func (h *Hub) join(l *Listener, name, key string, direct bool) {
	ch := h.channels[name]
	if ch == nil {
		ch = &channel{name: name, key: key, direct: direct, listeners: make(map[string]*Listener)}
		h.channels[name] = ch
		h.size.Add(1)
		h.touch(ch)
	}
	ch.listeners[l.id] = l
	l.channels = append(l.channels, ch)
}

// touch has the manager look at ch.
func (h *Hub) touch(ch *channel) {
	h.changed = append(h.changed, ch)
	if !h.managed {
		h.managed = true
		go h.manage()
	}
	signal(h.kick)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Live reports whether the server has confirmed all the listener's channels.
func (l *Listener) Live() bool {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	return l.live()
}

func (l *Listener) live() bool {
	for _, ch := range l.channels {
		if !ch.live {
			return false
		}
	}
	return true
}

// Close stops listening. With stay, the channels are kept for a moment.
func (l *Listener) Close(stay bool) {
	now := time.Now()
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	for _, ch := range l.channels {
		delete(ch.listeners, l.id)
		if stay {
			ch.keepUntil = now.Add(linger)
		} else if len(ch.listeners) == 0 && now.After(ch.keepUntil) {
			l.hub.touch(ch)
		}
	}
}

func (h *Hub) deliver(name, message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	ch := h.channels[name]
	switch {
	case ch == nil:
	case ch.direct:
		i := strings.LastIndexByte(message, ' ')
		if l := ch.listeners[message[i+1:]]; l != nil && i > 0 {
			l.notify(message[:i])
		}
	default:
		for _, l := range ch.listeners {
			l.notify("")
		}
	}
}
