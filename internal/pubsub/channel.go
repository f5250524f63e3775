package pubsub

import (
	"slices"
	"time"
)

// A Listener hears about a set of channels. Its methods must not block.
type Listener interface {
	// Live says that the server has confirmed all the channels, or no longer has one.
	Live(live bool)
	Message(channel, payload string)
}

// A channel is one that somebody listens to. It is guarded by the hub's mutex.
type channel struct {
	name, key     string
	subscriptions []*subscription
	conn          *subscriberConn // nil while it is not subscribed
	request       *request        // the one that subscribed it on that connection
	live          bool            // the server has confirmed it

	suspect bool      // it was in a request that the server refused
	retryAt time.Time // no subscribing before this, after such a refusal
}

// A subscription is one listener's interest in some channels.
type subscription struct {
	listener Listener
	channels []*channel
	live     bool // as the listener was last told
}

// An event is something that a listener has yet to be told.
type event struct {
	listener         Listener
	live             bool
	channel, payload string // channel is empty unless it is a message
}

func (h *Hub) setLive(ch *channel, live bool) {
	ch.live = live
	for _, s := range ch.subscriptions {
		h.noteLive(s)
	}
}

// noteLive queues an event for a change in whether all of s's channels are live.
func (h *Hub) noteLive(s *subscription) {
	live := !slices.ContainsFunc(s.channels, func(ch *channel) bool { return !ch.live })
	if live != s.live {
		s.live = live
		h.events = append(h.events, event{listener: s.listener, live: live})
	}
}

// message queues an event for a message.
func (h *Hub) message(name, payload string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ch := h.channels[name]; ch != nil {
		for _, s := range ch.subscriptions {
			h.events = append(h.events, event{listener: s.listener, channel: name, payload: payload})
		}
	}
}

// dispatch gives the listeners their events. The hub's mutex must not be held.
func (h *Hub) dispatch() {
	h.dispatching.Lock()
	defer h.dispatching.Unlock()
	h.mu.Lock()
	events := h.events
	h.events = nil
	h.mu.Unlock()
	for _, n := range events {
		if n.channel == "" {
			n.listener.Live(n.live)
		} else {
			n.listener.Message(n.channel, n.payload)
		}
	}
}
