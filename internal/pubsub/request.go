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

// A request is one command on a connection. Matching each answer to its request lets a
// channel be refused without harm to the others on the connection.
type request struct {
	command  command
	names    []string
	answered int // how many of the names

	key    string // that of the first channel
	oneKey bool   // channels of other keys may not join it
	mixed  bool   // some have
}

func (r *request) send(subscriber driver.Subscriber) error {
	switch r.command {
	case subscribe:
		return subscriber.Subscribe(r.names...)
	case unsubscribe:
		return subscriber.Unsubscribe(r.names...)
	}
	return subscriber.Ping()
}

func (c *subscriberConn) subscribe(ch *channel) {
	c.channels[ch.name] = ch
	ch.conn, ch.request = c, c.request(subscribe, ch)
}

func (ch *channel) unsubscribe() {
	if ch.conn != nil {
		ch.conn.request(unsubscribe, ch)
		ch.drop()
	}
}

// drop takes the channel off its connection.
func (ch *channel) drop() {
	delete(ch.conn.channels, ch.name)
	ch.conn.hub.setLive(ch, false)
	ch.conn, ch.request = nil, nil
}

// request adds ch to the last request if it can, and otherwise starts one.
func (c *subscriberConn) request(verb command, ch *channel) *request {
	defer c.wake.Ring()
	oneKey := c.sharded || ch.suspect
	if n := len(c.requests); n > 0 {
		last := c.requests[n-1]
		if last.command == verb && len(last.names) < maxNames && (last.key == ch.key || !last.oneKey && !oneKey) {
			last.names, last.mixed = append(last.names, ch.name), last.mixed || last.key != ch.key
			return last
		}
	}
	r := &request{command: verb, names: []string{ch.name}, key: ch.key, oneKey: oneKey}
	c.requests = append(c.requests, r)
	return r
}

func (c *subscriberConn) takeRequests(extra []*request) []*request {
	c.hub.mu.Lock()
	defer c.hub.mu.Unlock()
	requests := append(c.requests, extra...)
	c.requests, c.sent = nil, append(c.sent, requests...)
	return requests
}

// answer returns the request that a confirmation belongs to, or nil if it is the
// server's own doing.
func (c *subscriberConn) answer(verb command, name string) *request {
	if len(c.sent) == 0 {
		return nil
	}
	r := c.sent[0]
	if r.command != verb || verb != ping && r.names[r.answered] != name {
		return nil
	}
	r.answered++
	if r.answered >= len(r.names) {
		c.sent = c.sent[1:]
	}
	return r
}

func (c *subscriberConn) pong() error {
	c.hub.mu.Lock()
	defer c.hub.mu.Unlock()
	r := c.answer(ping, "")
	if r == nil {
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
		r := c.answer(unsubscribe, name)
		if r == nil && ch != nil && ch.live {
			ch.drop() // The server has dropped it, because its slot has moved.
			h.router.Driver.Reload()
		}
		return
	}
	r := c.answer(subscribe, name)
	if ch == nil || ch.request != r {
		return // This answers an earlier request.
	}
	h.failures = 0
	h.setLive(ch, true)
}

// refused takes in an error reply. It returns the error unless that concerns only
// the request that it answers.
func (c *subscriberConn) refused(err error) error {
	moved := driver.Moved(err)
	forbidden := driver.ForbiddenChannel(err)
	pause := reviewEvery
	if forbidden {
		pause = refusalPause
	}
	usable := c.dropOldest(err, moved || forbidden || driver.CrossSlot(err), pause)
	if !usable {
		return err
	}
	if forbidden {
		c.hub.router.Warn(pubSubRefused, err)
	} else if moved {
		c.hub.router.Driver.Reload()
	}
	return nil
}

// dropOldest gives up the oldest request, and reports whether the connection can go on. Its
// channels are tried again after pause, or at once if any one of several keys may
// be to blame.
func (c *subscriberConn) dropOldest(err error, aboutChannels bool, pause time.Duration) bool {
	c.hub.mu.Lock()
	defer c.hub.mu.Unlock()
	if len(c.sent) == 0 {
		return aboutChannels
	}
	r := c.sent[0]
	c.sent = c.sent[1:]
	if r.command != subscribe {
		return aboutChannels || driver.Refused(err) && r.command == ping
	}
	for _, name := range r.names {
		ch := c.channels[name]
		if !aboutChannels || ch == nil || ch.request != r {
			continue
		}
		ch.suspect = true
		if r.mixed {
			c.subscribe(ch)
		} else {
			ch.unsubscribe() // This makes the Redis client forget it too.
			ch.retryAt = time.Now().Add(pause)
		}
	}
	return aboutChannels
}
