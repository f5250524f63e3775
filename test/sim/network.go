package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/pubsub"
)

// A packetKind is one of the things that travel.
type packetKind uint8

const (
	request      packetKind = iota
	response                // to a request
	message                 // to a subscriber
	subscription            // a subscriber's request, or the answer to it
	impulse                 // a caller's next move, which only the exhaustive search delays
)

// A packet is something on its way.
type packet struct {
	kind packetKind
	to   *client // nil if it is for a server
	// awaitedBy is the client whose call it holds up if it is late, if any.
	awaitedBy *client
	// describe tells it from every other packet.
	describe func() string
	arrive   func()
	// lose and resend, where they are set, say what happens instead of arrive. resend leaves
	// the first copy on its way.
	lose, resend func()
}

// A medium decides when packets arrive, and what befalls them.
type medium interface {
	carry(p *packet)
	// pick returns a number below n.
	pick(n int) int
}

// An address is where clients find a primary.
type address struct {
	name    string
	primary *server
}

// A link is one client's driver.Driver, and its only driver.Node, for one address.
type link struct {
	client  *client
	medium  medium
	address *address
	// pool is the idle connections. Each is bound to the server that it first reached.
	pool []*server
	// listening are the client's subscriptions here.
	listening []*linkSubscription
	// knows is the first server to answer after the client has come to know a marker here.
	knows *server
}

var errConnection = errors.New("the connection broke")

func (l *link) Name() string    { return l.address.name }
func (l *link) Clustered() bool { return false }
func (l *link) Reload()         {}

func (l *link) Primary(context.Context, string) (driver.Node, error) { return l, nil }
func (l *link) Primaries(context.Context) ([]driver.Node, error)     { return []driver.Node{l}, nil }
func (l *link) Admit(context.Context, string) error                  { return nil }
func (l *link) Database(context.Context) (int, error)                { return 0, nil }
func (l *link) Congestion() string                                   { return "" }
func (l *link) ReadTimeout() time.Duration                           { return 0 }

func (l *link) Scan(context.Context, uint64, string, int64) ([]string, uint64, error) {
	return nil, 0, errors.ErrUnsupported
}

// Subscribe is not used, since the link is its own hub.
func (l *link) Subscribe(context.Context, bool) (driver.Subscriber, error) {
	return nil, errors.ErrUnsupported
}

// Redial drops only one connection, since a real client does not promise to drop them all.
func (l *link) Redial(context.Context, string) {
	if len(l.pool) > 0 {
		l.connection()
	}
}

func (l *link) connection() *server {
	if len(l.pool) == 0 {
		return l.address.primary
	}
	i := l.medium.pick(len(l.pool))
	s := l.pool[i]
	l.pool = slices.Delete(l.pool, i, i+1)
	return s
}

// An exchange is one call of Exchange.
type exchange struct {
	*link
	commands [][]string
	writes   int
	replies  []reply // nil after an error
	wake     func()
}

func (l *link) Exchange(_ context.Context, commands ...*driver.Command) {
	x := &exchange{link: l, wake: l.client.waker()}
	for _, c := range commands {
		args := make([]string, len(c.Args))
		for i, arg := range c.Args {
			if args[i], _ = arg.(string); args[i] == "" {
				args[i] = fmt.Sprint(arg)
			}
		}
		x.commands = append(x.commands, args)
	}
	x.write()
	l.client.loop.block()
	for i, c := range commands {
		if c.Writes, c.Err = x.writes, errConnection; x.replies != nil {
			c.Value, c.Err = x.replies[i].value, x.replies[i].err
		}
	}
}

// write sends the commands on some connection.
func (x *exchange) write() {
	s := x.connection()
	x.writes++
	describe := func() string {
		return fmt.Sprint(x.client.name, " to ", s.name, ", copy ", x.writes, ":", words(x.commands))
	}
	x.medium.carry(&packet{
		kind: request, describe: describe, lose: x.fail, awaitedBy: x.client,
		arrive: func() {
			if s.down {
				x.fail()
			} else {
				x.client.checker.reached(x, s)
				feeds := s.feeds
				s.serve(x.commands, func(replies []reply) { x.respond(s, feeds, replies) })
			}
		},
		resend: func() {
			// The client has given the connection up, but what it wrote there still arrives.
			x.medium.carry(&packet{kind: request, describe: func() string { return "stray " + describe() }, arrive: func() {
				if !s.down {
					s.serve(x.commands, func([]reply) {})
				}
			}})
			x.write()
		},
	})
}

// probes reports whether the exchange runs the marker's script, and whether it only makes sure of a marker that is known.
func (x *exchange) probes() (byScript, known bool) {
	for _, args := range x.commands {
		last := args[len(args)-1]
		byScript, known = byScript || last == "full" || last == "quick", known || args[0] == "get" || last == "quick"
	}
	return byScript, known
}

// noteAnswer records what an answer has shown the client, for the faults and the checker.
func (x *exchange) noteAnswer(s *server, feeds []*feed) {
	if _, known := x.probes(); !known {
		return
	}
	if x.knows == nil {
		x.knows = s
	}
	for _, f := range feeds {
		f.seenBy[x.client] = true
	}
}

func (x *exchange) respond(s *server, feeds []*feed, replies []reply) {
	x.medium.carry(&packet{
		kind: response, to: x.client, lose: x.fail, resend: x.write, awaitedBy: x.client,
		describe: func() string {
			return fmt.Sprint(s.name, " to ", x.client.name, ", copy ", x.writes, ":", words(x.commands), ": ", replies[0])
		},
		arrive: func() {
			x.noteAnswer(s, feeds)
			if x.replies = replies; !driver.ReadOnly(replies[0].err) {
				x.pool = append(x.pool, s)
			}
			x.wake()
		},
	})
}

func (x *exchange) fail() {
	x.medium.carry(&packet{kind: response, to: x.client, awaitedBy: x.client, arrive: x.wake, describe: func() string {
		return fmt.Sprint("error to ", x.client.name, ", copy ", x.writes, ":", words(x.commands))
	}})
}

// A linkSubscription is one listener's channels, on whichever server it last reached.
type linkSubscription struct {
	listener
	hears   pubsub.Listener
	server  *server // nil while it is not subscribed
	told    bool    // the listener has been told that it is live
	broken  bool    // it has broken since, and the listener has not been told
	stopped bool
}

// Listen makes the link a store's hub.
func (l *link) Listen(_ string, channels []string, hears pubsub.Listener) (stop func()) {
	sub := &linkSubscription{hears: hears}
	sub.listener = listener{channels: channels, send: func(channel, payload string) {
		l.medium.carry(&packet{
			kind: message, to: l.client, lose: func() {},
			describe: func() string { return fmt.Sprint("message to ", l.client.name, " ", channel, " ", payload) },
			arrive: func() {
				sub.tellOfBreak()
				hears.Message(channel, payload)
			},
		})
	}}
	l.listening = append(l.listening, sub)
	l.subscribe(sub)
	return func() {
		sub.stopped = true
		sub.leave()
		l.listening = slices.DeleteFunc(l.listening, func(other *linkSubscription) bool { return other == sub })
	}
}

// tellOfBreak does as a hub, which says that a connection has broken before it passes on anything from the next.
func (sub *linkSubscription) tellOfBreak() {
	if sub.broken && sub.told && !sub.stopped {
		sub.told = false
		sub.hears.Live(false)
	}
	sub.broken = false
}

func (sub *linkSubscription) leave() {
	if s := sub.server; s != nil {
		s.listeners = slices.DeleteFunc(s.listeners, func(other *listener) bool { return other == &sub.listener })
	}
	sub.server = nil
}

func (l *link) subscribe(sub *linkSubscription) {
	describe := func() string { return fmt.Sprint(l.client.name, " subscribes ", sub.stopped) }
	l.medium.carry(&packet{kind: subscription, describe: describe, arrive: func() {
		if sub.leave(); !sub.stopped {
			sub.server = l.address.primary
			sub.server.listeners = append(sub.server.listeners, &sub.listener)
			l.tell(sub)
		}
	}})
}

// tell lets the listener know how its subscription stands by the time it hears.
func (l *link) tell(sub *linkSubscription) {
	describe := func() string { return fmt.Sprint(l.client.name, " is subscribed ", sub.stopped) }
	l.medium.carry(&packet{kind: subscription, to: l.client, describe: describe, arrive: func() {
		sub.tellOfBreak()
		if live := sub.server != nil; live != sub.told && !sub.stopped {
			sub.told = live
			sub.hears.Live(live)
		}
	}})
}

// resubscribe breaks the link's subscriptions, and makes them again after a while.
func (l *link) resubscribe(after time.Duration) {
	for _, sub := range l.listening {
		sub.leave()
		sub.broken = true
		l.tell(sub)
		l.client.loop.after(after, func() { l.subscribe(sub) })
	}
}
