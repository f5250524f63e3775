package wakeup

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/transport"
)

const (
	pingEvery  = time.Second
	maxSilence = 2 // pings
	maxNames   = 512
)

var errSilent = errors.New("the subscriber connection is silent")

// A link is one subscriber connection. It is never repaired, only replaced:
// go-redis would subscribe again across hash slots, and on the old server.
type link struct {
	hub    *Hub
	ctx    context.Context
	stop   context.CancelFunc
	kick   chan struct{}
	silent atomic.Int32 // pings since anything was received

	// Guarded by hub.mu.
	channels    map[string]*channel
	unconfirmed map[string]int
	orders      []order
}

// An order is one SUBSCRIBE or UNSUBSCRIBE to send.
type order struct {
	subscribe bool
	key       string
	names     []string
}

func (h *Hub) dial(server redis.UniversalClient) *link {
	l := &link{hub: h, kick: make(chan struct{}, 1), channels: make(map[string]*channel), unconfirmed: make(map[string]int)}
	l.ctx, l.stop = context.WithCancel(h.life)
	go func() { h.broken(l, l.run(server)) }()
	return l
}

func (l *link) subscribe(ch *channel) {
	ch.link = l
	l.channels[ch.name] = ch
	l.unconfirmed[ch.name]++
	l.order(true, ch)
}

func (ch *channel) unsubscribe() {
	if ch.link != nil {
		delete(ch.link.channels, ch.name)
		ch.link.order(false, ch)
		ch.link, ch.live = nil, false
	}
}

func (l *link) order(subscribe bool, ch *channel) {
	defer signal(l.kick)
	if n := len(l.orders); n > 0 {
		last := &l.orders[n-1]
		if last.subscribe == subscribe && len(last.names) < maxNames && (last.key == ch.key || !l.hub.sender.Clustered()) {
			last.names = append(last.names, ch.name)
			return
		}
	}
	l.orders = append(l.orders, order{subscribe, ch.key, []string{ch.name}})
}

// run writes to the connection until it fails or the link is stopped.
func (l *link) run(server redis.UniversalClient) error {
	pubsub := server.Subscribe(l.ctx)
	context.AfterFunc(l.ctx, func() { _ = pubsub.Close() })
	send := map[bool]func(context.Context, ...string) error{true: pubsub.Subscribe, false: pubsub.Unsubscribe}
	if l.hub.sender.Clustered() {
		// The script publishes to the shard wherever the server can.
		err := server.PubSubShardNumSub(l.ctx).Err()
		if err == nil || redis.IsPermissionError(err) {
			send[true], send[false] = pubsub.SSubscribe, pubsub.SUnsubscribe
		} else if !transport.Refused(err) {
			return err
		}
	}
	go func() { l.hub.broken(l, l.read(pubsub)) }()

	ping := time.NewTicker(pingEvery)
	defer ping.Stop()
	for {
		var err error
		select {
		case <-l.ctx.Done():
			return nil
		case <-ping.C:
			if l.silent.Add(1) > maxSilence {
				return errSilent
			}
			err = pubsub.Ping(l.ctx)
		case <-l.kick:
			for _, o := range l.takeOrders() {
				if err = send[o.subscribe](l.ctx, o.names...); err != nil {
					break
				}
			}
		}
		if err != nil {
			return err
		}
	}
}

func (l *link) takeOrders() []order {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	orders := l.orders
	l.orders = nil
	return orders
}

func (l *link) read(pubsub *redis.PubSub) error {
	for {
		received, err := pubsub.Receive(l.ctx)
		if err != nil {
			return err
		}
		l.silent.Store(0)
		switch r := received.(type) {
		case *redis.Message:
			l.hub.deliver(r.Channel, r.Payload)
		case *redis.Subscription:
			l.confirm(r.Channel, r.Kind == "subscribe" || r.Kind == "ssubscribe")
		}
	}
}

func (l *link) confirm(name string, subscribed bool) {
	h := l.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if subscribed {
		l.unconfirmed[name]--
	}
	if l.unconfirmed[name] > 0 {
		return // this answers an earlier order
	}
	delete(l.unconfirmed, name)
	ch := l.channels[name]
	switch {
	case ch == nil:
	case subscribed:
		ch.live, h.failures = true, 0
		for _, listener := range ch.listeners {
			if listener.live() {
				listener.notify("")
			}
		}
	default: // the server dropped it, because its slot has moved
		delete(l.channels, name)
		ch.link, ch.live = nil, false
		h.sender.Reload()
	}
}
