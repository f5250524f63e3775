package goredis

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/driver"
)

type subscriber struct {
	ctx     context.Context
	pubsub  *redis.PubSub
	sharded bool
}

// Subscribe implements driver.Node.
func (n *node) Subscribe(ctx context.Context, sharded bool) (driver.Subscriber, error) {
	s := &subscriber{ctx: ctx, pubsub: n.rdb.Subscribe(ctx), sharded: sharded}
	context.AfterFunc(ctx, func() { _ = s.pubsub.Close() })
	return s, nil
}

func (s *subscriber) Subscribe(channels ...string) error {
	if s.sharded {
		return s.pubsub.SSubscribe(s.ctx, channels...)
	}
	return s.pubsub.Subscribe(s.ctx, channels...)
}

func (s *subscriber) Unsubscribe(channels ...string) error {
	if s.sharded {
		return s.pubsub.SUnsubscribe(s.ctx, channels...)
	}
	return s.pubsub.Unsubscribe(s.ctx, channels...)
}

func (s *subscriber) Ping() error { return s.pubsub.Ping(s.ctx) }

func (s *subscriber) Receive() (driver.Push, error) {
	received, err := s.pubsub.Receive(s.ctx)
	switch r := received.(type) {
	case *redis.Message:
		return driver.Push{Kind: driver.Message, Channel: r.Channel, Payload: r.Payload}, nil
	case *redis.Subscription:
		if r.Kind == "subscribe" || r.Kind == "ssubscribe" {
			return driver.Push{Kind: driver.Subscribed, Channel: r.Channel}, nil
		}
		return driver.Push{Kind: driver.Unsubscribed, Channel: r.Channel}, nil
	case *redis.Pong:
		return driver.Push{Kind: driver.Pong}, nil
	}
	return driver.Push{}, err
}
