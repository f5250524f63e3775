package wakeup

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/transport"
)

const maxNames = 512

var errOutOfStep = errors.New("the subscriber connection has skipped an answer")

type command uint8

const (
	subscribe command = iota
	unsubscribe
	ping
)

// An order is one command on a link. Matching each answer to its order lets a
// channel be refused without harm to the others on the connection.
type order struct {
	command  command
	names    []string
	answered int // how many of the names

	key    string // that of the first channel
	oneKey bool   // channels of other keys may not join it
	mixed  bool   // some have
}

func (l *link) subscribe(ch *channel) {
	l.channels[ch.name] = ch
	ch.link, ch.order = l, l.order(subscribe, ch)
}

func (ch *channel) unsubscribe() {
	if ch.link != nil {
		ch.link.order(unsubscribe, ch)
		ch.drop()
	}
}

// drop takes the channel off its link.
func (ch *channel) drop() {
	delete(ch.link.channels, ch.name)
	ch.link, ch.order, ch.live = nil, nil, false
}

// order adds ch to the last order if it can, and otherwise starts one.
func (l *link) order(c command, ch *channel) *order {
	defer signal(l.kick)
	oneKey := l.sharded || ch.suspect
	if n := len(l.orders); n > 0 {
		last := l.orders[n-1]
		if last.command == c && len(last.names) < maxNames && (last.key == ch.key || !last.oneKey && !oneKey) {
			last.names, last.mixed = append(last.names, ch.name), last.mixed || last.key != ch.key
			return last
		}
	}
	o := &order{command: c, names: []string{ch.name}, key: ch.key, oneKey: oneKey}
	l.orders = append(l.orders, o)
	return o
}

func (l *link) takeOrders(extra []*order) []*order {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	orders := append(l.orders, extra...)
	l.orders, l.sent = nil, append(l.sent, orders...)
	return orders
}

// answer returns the order that a confirmation belongs to, or nil if it is the
// server's own doing.
func (l *link) answer(c command, name string) *order {
	if len(l.sent) == 0 {
		return nil
	}
	o := l.sent[0]
	if o.command != c || c != ping && o.names[o.answered] != name {
		return nil
	}
	if o.answered++; o.answered >= len(o.names) {
		l.sent = l.sent[1:]
	}
	return o
}

func (l *link) pong() error {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	if l.answer(ping, "") == nil {
		return errOutOfStep
	}
	return nil
}

func (l *link) confirm(name string, subscribed bool) {
	h := l.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	ch := l.channels[name]
	if !subscribed {
		if l.answer(unsubscribe, name) == nil && ch != nil && ch.live {
			ch.drop() // The server has dropped it, because its slot has moved.
			h.sender.Reload()
		}
		return
	}
	if o := l.answer(subscribe, name); ch == nil || ch.order != o {
		return // This answers an earlier order.
	}
	ch.live, h.failures = true, 0
	for _, listener := range ch.listeners {
		if listener.live() {
			listener.notify("")
		}
	}
}

// refused takes in an error reply. It returns the error unless that concerns only
// the order that it answers.
func (l *link) refused(err error) error {
	_, moved := redis.IsMovedError(err)
	forbidden := transport.ForbiddenChannel(err)
	pause := reviewEvery
	if forbidden {
		pause = refusalPause
	}
	if !l.setAside(err, moved || forbidden || transport.CrossSlot(err), pause) {
		return err
	}
	if forbidden {
		l.hub.sender.Warn(pubSubRefused, err)
	} else if moved {
		l.hub.sender.Reload()
	}
	return nil
}

// setAside gives up the oldest order, and reports whether the link can go on. Its
// channels are tried again after pause, or at once if any one of several keys may
// be to blame.
func (l *link) setAside(err error, aboutChannels bool, pause time.Duration) bool {
	l.hub.mu.Lock()
	defer l.hub.mu.Unlock()
	if len(l.sent) == 0 {
		return aboutChannels
	}
	o := l.sent[0]
	if l.sent = l.sent[1:]; o.command != subscribe {
		return aboutChannels || transport.Refused(err) && o.command == ping
	}
	for _, name := range o.names {
		ch := l.channels[name]
		if !aboutChannels || ch == nil || ch.order != o {
			continue
		}
		if ch.suspect = true; o.mixed {
			l.subscribe(ch)
		} else {
			ch.unsubscribe() // This makes go-redis forget it too.
			ch.retryAt = time.Now().Add(pause)
		}
	}
	return aboutChannels
}
