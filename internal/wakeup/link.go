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
)

var errSilent = errors.New("the subscriber connection is silent")

// A link is one subscriber connection. It is never repaired, only replaced:
// go-redis would subscribe again across hash slots, and on the old server.
type link struct {
	hub     *Hub
	sharded bool
	ctx     context.Context
	stop    context.CancelFunc
	kick    chan struct{}
	silent  atomic.Int32 // pings since anything was received

	// Guarded by hub.mu.
	channels map[string]*channel
	orders   []*order // to be sent
	sent     []*order // to be answered, which the server does in order
}

func (h *Hub) dial(server transport.Publisher) *link {
	l := &link{hub: h, sharded: server.Sharded, kick: make(chan struct{}, 1), channels: make(map[string]*channel)}
	l.ctx, l.stop = context.WithCancel(h.life)
	go func() { h.broken(l, l.run(server.Redis)) }()
	return l
}

// run writes to the connection until it fails or the link is stopped.
func (l *link) run(server redis.UniversalClient) error {
	pubsub := server.Subscribe(l.ctx)
	context.AfterFunc(l.ctx, func() { _ = pubsub.Close() })
	send := map[command]func(context.Context, ...string) error{
		subscribe: pubsub.Subscribe, unsubscribe: pubsub.Unsubscribe, ping: pubsub.Ping,
	}
	if l.sharded {
		// The script publishes to the shard wherever the server can.
		err := server.PubSubShardNumSub(l.ctx).Err()
		if err == nil || redis.IsPermissionError(err) {
			send[subscribe], send[unsubscribe] = pubsub.SSubscribe, pubsub.SUnsubscribe
		} else if !transport.Refused(err) {
			return err
		}
	}
	go func() { l.hub.broken(l, l.read(pubsub)) }()

	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for {
		var extra []*order
		select {
		case <-l.ctx.Done():
			return nil
		case <-ticker.C:
			if l.silent.Add(1) > maxSilence {
				return errSilent
			}
			extra = []*order{{command: ping}}
		case <-l.kick:
		}
		for _, o := range l.takeOrders(extra) {
			if err := send[o.command](l.ctx, o.names...); err != nil {
				return err
			}
		}
	}
}

func (l *link) read(pubsub *redis.PubSub) error {
	for {
		received, err := pubsub.Receive(l.ctx)
		switch r := received.(type) {
		case *redis.Message:
			l.hub.deliver(r.Channel, r.Payload)
		case *redis.Subscription:
			l.confirm(r.Channel, r.Kind == "subscribe" || r.Kind == "ssubscribe")
		case *redis.Pong:
			err = l.pong()
		default:
			if transport.FromServer(err) {
				err = l.refused(err)
			}
		}
		if err != nil {
			return err
		}
		l.silent.Store(0)
	}
}
