// Package pubsub keeps a client's subscriptions: one connection for each server
// that has any, replaced when it fails or falls silent. Messages can be lost at
// any time, so a listener must also poll.
package pubsub

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/route"
	"github.com/redlatch/redlatch/internal/sched"
)

// A Hub is the subscriptions of one client on one Redis deployment.
type Hub struct {
	life   context.Context
	router *route.Router
	wake   sched.Bell

	// dispatching is held while listeners are called, so that they hear in order. It is
	// taken before mu, which is never held during such a call.
	dispatching sync.Mutex

	mu       sync.Mutex
	channels map[string]*channel
	changed  []*channel // to be subscribed or dropped
	events   []event
	managed  bool      // the manager is running
	resumeAt time.Time // no subscribing before this, after a failure
	failures int
}

// NewHub returns a Hub that has no connection until somebody listens, and none
// after life ends.
func NewHub(life context.Context, router *route.Router) *Hub {
	return &Hub{life: life, router: router, wake: sched.NewBell(), channels: make(map[string]*channel)}
}

// Listen subscribes l to channels in the hash slot of key, until stop is called.
// Neither calls l, but what was on its way to l may still arrive after stop.
func (h *Hub) Listen(key string, channels []string, l Listener) (stop func()) {
	s := &subscription{listener: l}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, name := range channels {
		if h.channels[name] == nil {
			h.channels[name] = &channel{name: name, key: key}
			h.changed = append(h.changed, h.channels[name])
		}
		ch := h.channels[name]
		ch.subscriptions, s.channels = append(ch.subscriptions, s), append(s.channels, ch)
	}
	h.noteLive(s)
	h.wakeManager()
	return func() { h.stop(s) }
}

func (h *Hub) stop(s *subscription) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, ch := range s.channels {
		ch.subscriptions = slices.DeleteFunc(ch.subscriptions, func(other *subscription) bool { return other == s })
		if len(ch.subscriptions) == 0 {
			h.changed = append(h.changed, ch)
		}
	}
	h.wakeManager()
}

func (h *Hub) wakeManager() {
	if !h.managed {
		h.managed = true
		go h.manage()
	}
	h.wake.Ring()
}
