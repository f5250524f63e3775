package testbed

import (
	"math"
	"slices"
	"strings"
)

// HoldMessages keeps all published messages from subscribers until Release,
// which delivers them in order. Other replies, such as pongs, overtake them, so
// the connections look healthy.
func (p *Proxy) HoldMessages() *Gate { return &Gate{p.arm(holdMessages, Any, math.MaxInt, "")} }

// Subscribers returns the number of connections, silenced ones aside, on which
// the server has confirmed a subscription that is still in force.
func (p *Proxy) Subscribers() int {
	return len(slices.DeleteFunc(p.subscribers(), func(c *conn) bool { return c.silent.Load() }))
}

// SilenceSubscribers makes the connections that now have a subscription lose
// everything, both ways and for good, while their sockets stay open. Later
// connections work. It returns how many it silenced.
func (p *Proxy) SilenceSubscribers() int {
	conns := p.subscribers()
	for _, c := range conns {
		c.silent.Store(true)
	}
	return len(conns)
}

// CutSubscribers closes the connections that now have a subscription, and
// returns how many those were.
func (p *Proxy) CutSubscribers() int {
	conns := p.subscribers()
	for _, c := range conns {
		c.cut()
	}
	return len(conns)
}

func (p *Proxy) subscribers() []*conn {
	p.needRESP()
	return slices.DeleteFunc(p.connections(), func(c *conn) bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.subscriptions) == 0
	})
}

// A subscription's family is "" for a channel, "p" for a pattern and "s" for a
// shard channel, as in the names of the commands.
type subscription struct{ family, channel string }

type subscriptions map[subscription]struct{}

// update applies a confirmation from the server, such as ["ssubscribe", "news"].
func (s subscriptions) update(words []string) {
	if len(words) < 2 {
		return
	}
	if family, ok := strings.CutSuffix(words[0], "unsubscribe"); ok {
		delete(s, subscription{family, words[1]})
	} else {
		s[subscription{strings.TrimSuffix(words[0], "subscribe"), words[1]}] = struct{}{}
	}
}

// confirmations returns how many frames the server sends in answer to a request
// to subscribe or unsubscribe: one a channel, and at least one.
func (s subscriptions) confirmations(r Request) int {
	n := len(r) - 1
	if n == 0 {
		for sub := range s {
			if sub.family+"unsubscribe" == r.Name() {
				n++
			}
		}
	}
	return max(n, 1)
}

func isMessage(kind string) bool {
	return kind == "message" || kind == "pmessage" || kind == "smessage"
}

func changesSubscriptions(kind string) bool { return strings.HasSuffix(kind, "subscribe") }
