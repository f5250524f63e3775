package pubsub

import (
	"errors"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
)

const (
	maxNames = 512

	reviewEvery  = 250 * time.Millisecond
	refusalPause = 30 * time.Second

	pubSubRefused = "the server refuses pub/sub; waiters poll"
)

var errOutOfStep = errors.New("the subscriber connection has skipped an answer")

type command uint8

const (
	subscribe command = iota
	unsubscribe
	ping
)

// An order is one command on a connection. Matching each answer to its order lets a
// channel be refused without harm to the others on the connection.
type order struct {
	command  command
	names    []string
	answered int // how many of the names

	key    string // that of the first channel
	oneKey bool   // channels of other keys may not join it
	mixed  bool   // some have
}

func (o *order) send(subscriber driver.Subscriber) error {
	switch o.command {
	case subscribe:
		return subscriber.Subscribe(o.names...)
	case unsubscribe:
		return subscriber.Unsubscribe(o.names...)
	}
	return subscriber.Ping()
}

func (c *subscriberConn) subscribe(ch *channel) {
	c.channels[ch.name] = ch
	ch.conn, ch.order = c, c.order(subscribe, ch)
}

func (ch *channel) unsubscribe() {
	if ch.conn != nil {
		ch.conn.order(unsubscribe, ch)
		ch.drop()
	}
}

// drop takes the channel off its connection.
func (ch *channel) drop() {
	delete(ch.conn.channels, ch.name)
	ch.conn.hub.setLive(ch, false)
	ch.conn, ch.order = nil, nil
}

// order adds ch to the last order if it can, and otherwise starts one.
func (c *subscriberConn) order(verb command, ch *channel) *order {
	defer signal(c.kick)
	oneKey := c.sharded || ch.suspect
	if n := len(c.orders); n > 0 {
		last := c.orders[n-1]
		if last.command == verb && len(last.names) < maxNames && (last.key == ch.key || !last.oneKey && !oneKey) {
			last.names, last.mixed = append(last.names, ch.name), last.mixed || last.key != ch.key
			return last
		}
	}
	o := &order{command: verb, names: []string{ch.name}, key: ch.key, oneKey: oneKey}
	c.orders = append(c.orders, o)
	return o
}

func (c *subscriberConn) takeOrders(extra []*order) []*order {
	c.hub.mu.Lock()
	defer c.hub.mu.Unlock()
	orders := append(c.orders, extra...)
	c.orders, c.sent = nil, append(c.sent, orders...)
	return orders
}

// answer returns the order that a confirmation belongs to, or nil if it is the
// server's own doing.
func (c *subscriberConn) answer(verb command, name string) *order {
	if len(c.sent) == 0 {
		return nil
	}
	o := c.sent[0]
	if o.command != verb || verb != ping && o.names[o.answered] != name {
		return nil
	}
	if o.answered++; o.answered >= len(o.names) {
		c.sent = c.sent[1:]
	}
	return o
}

func (c *subscriberConn) pong() error {
	c.hub.mu.Lock()
	defer c.hub.mu.Unlock()
	if c.answer(ping, "") == nil {
		return errOutOfStep
	}
	return nil
}

func (c *subscriberConn) confirm(name string, subscribed bool) {
	h := c.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	ch := c.channels[name]
	if !subscribed {
		if c.answer(unsubscribe, name) == nil && ch != nil && ch.live {
			ch.drop() // The server has dropped it, because its slot has moved.
			h.router.Driver.Reload()
		}
		return
	}
	if o := c.answer(subscribe, name); ch == nil || ch.order != o {
		return // This answers an earlier order.
	}
	h.failures = 0
	h.setLive(ch, true)
}

// refused takes in an error reply. It returns the error unless that concerns only
// the order that it answers.
func (c *subscriberConn) refused(err error) error {
	moved := driver.Moved(err)
	forbidden := driver.ForbiddenChannel(err)
	pause := reviewEvery
	if forbidden {
		pause = refusalPause
	}
	if !c.setAside(err, moved || forbidden || driver.CrossSlot(err), pause) {
		return err
	}
	if forbidden {
		c.hub.router.Warn(pubSubRefused, err)
	} else if moved {
		c.hub.router.Driver.Reload()
	}
	return nil
}

// setAside gives up the oldest order, and reports whether the connection can go on. Its
// channels are tried again after pause, or at once if any one of several keys may
// be to blame.
func (c *subscriberConn) setAside(err error, aboutChannels bool, pause time.Duration) bool {
	c.hub.mu.Lock()
	defer c.hub.mu.Unlock()
	if len(c.sent) == 0 {
		return aboutChannels
	}
	o := c.sent[0]
	if c.sent = c.sent[1:]; o.command != subscribe {
		return aboutChannels || driver.Refused(err) && o.command == ping
	}
	for _, name := range o.names {
		ch := c.channels[name]
		if !aboutChannels || ch == nil || ch.order != o {
			continue
		}
		if ch.suspect = true; o.mixed {
			c.subscribe(ch)
		} else {
			ch.unsubscribe() // This makes the Redis client forget it too.
			ch.retryAt = time.Now().Add(pause)
		}
	}
	return aboutChannels
}
