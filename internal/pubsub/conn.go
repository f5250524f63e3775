package pubsub

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/primary"
	"github.com/redlatch/redlatch/internal/sched"
)

const (
	pingEvery  = time.Second
	maxSilence = 2 // pings

	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
)

var errSilent = errors.New("the subscriber connection is silent")

// A subscriberConn is one connection. It is never repaired, only replaced:
// a Redis client would subscribe again across hash slots, and on the old server.
type subscriberConn struct {
	hub     *Hub
	sharded bool
	ctx     context.Context
	stop    context.CancelFunc
	wake    sched.Bell
	silent  atomic.Int32 // pings since anything was received

	// Guarded by hub.mu.
	channels map[string]*channel
	requests []*request // to be sent
	sent     []*request // to be answered, which the server does in order
}

func (h *Hub) dial(server primary.Publisher) *subscriberConn {
	c := &subscriberConn{hub: h, sharded: server.Sharded, wake: sched.NewBell(), channels: make(map[string]*channel)}
	c.ctx, c.stop = context.WithCancel(h.life)
	go func() { h.broken(c, c.run(server.Node)) }()
	return c
}

// run writes to the connection until it fails or the connection is stopped.
func (c *subscriberConn) run(node driver.Node) error {
	sharded := c.sharded
	if sharded {
		// The script publishes to the shard wherever the server can, which Redis 6.2 cannot.
		probe := driver.NewCommand("pubsub", "shardnumsub")
		node.Exchange(c.ctx, probe)
		sharded = probe.Err == nil || driver.DeniedByACL(probe.Err)
		if !sharded && !driver.Refused(probe.Err) {
			return probe.Err
		}
	}
	subscriber, err := node.Subscribe(c.ctx, sharded)
	if err != nil {
		return err
	}
	go func() { c.hub.broken(c, c.read(subscriber)) }()

	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for {
		var extra []*request
		select {
		case <-c.ctx.Done():
			return nil
		case <-ticker.C:
			silent := c.silent.Add(1)
			if silent > maxSilence {
				return errSilent
			}
			extra = []*request{{command: ping}}
		case <-c.wake:
		}
		for _, r := range c.takeRequests(extra) {
			if err := r.send(subscriber); err != nil {
				return err
			}
		}
	}
}

func (c *subscriberConn) read(subscriber driver.Subscriber) error {
	for {
		push, err := subscriber.Receive()
		switch {
		case driver.FromServer(err):
			err = c.refused(err)
		case push.Kind == driver.Message:
			c.hub.message(push.Channel, push.Payload)
		case push.Kind == driver.Pong:
			err = c.pong()
		case push.Kind == driver.Subscribed, push.Kind == driver.Unsubscribed:
			c.confirm(push.Channel, push.Kind == driver.Subscribed)
		}
		c.hub.dispatch()
		if err != nil {
			return err
		}
		c.silent.Store(0)
	}
}

// broken gives up a connection. Its channels are subscribed again after a pause.
func (h *Hub) broken(c *subscriberConn, err error) {
	h.mu.Lock()
	if c.ctx.Err() != nil {
		h.mu.Unlock()
		return
	}
	c.stop()
	pause := min(firstPause<<min(h.failures, 10), longestPause)
	if driver.Refused(err) {
		pause = refusalPause
	}
	h.failures++
	h.resumeAt = time.Now().Add(pause)
	for _, ch := range c.channels {
		ch.drop()
	}
	h.mu.Unlock()
	h.dispatch()

	if driver.Refused(err) {
		h.router.Warn(pubSubRefused, err)
	} else {
		h.router.Driver.Reload()
	}
}
