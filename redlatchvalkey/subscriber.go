package redlatchvalkey

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/redlatch/redlatch/internal/driver"
)

// minPings is how many pings, a second apart, a connection lasts before it is replaced for its unwanted channels.
const minPings = 3

var errMoved = errors.New("the client has moved to another server")

// A subscriber makes a stream of answers, in order, out of valkey-go's calls that wait for theirs.
//
// It never sends UNSUBSCRIBE. valkey-go follows that with a PING, and panics on a goroutine of its own if
// the server refuses either, as one does that is busy or cannot save. So an unwanted channel stays
// subscribed for a while, and goes when the connection is replaced by one that has only the others.
type subscriber struct {
	node      *node
	sharded   bool
	addresses string // the node's, when the subscriber was made

	ctx    context.Context
	fail   context.CancelCauseFunc
	pushes chan push
	wake   chan struct{}

	mu       sync.Mutex
	requests []request

	// The rest belongs to run.
	conn   *subscriberConn
	wanted map[string]bool
	pings  int // since the connection was opened, or could last not be replaced
	waste  int // the sum of the unwanted channels at each of those pings
}

type push struct {
	driver.Push
	err error
}

// A request is a command, by the kind of its answer.
type request struct {
	kind     driver.PushKind
	channels []string
}

// Subscribe implements driver.Node.
func (n *node) Subscribe(ctx context.Context, sharded bool) (driver.Subscriber, error) {
	s := &subscriber{
		node: n, sharded: sharded, addresses: addresses(n.client()),
		pushes: make(chan push, 64), wake: make(chan struct{}, 1), wanted: make(map[string]bool),
	}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	go func() { s.fail(s.run()) }()
	return s, nil
}

func (s *subscriber) Subscribe(channels ...string) error { return s.add(driver.Subscribed, channels) }
func (s *subscriber) Unsubscribe(channels ...string) error {
	return s.add(driver.Unsubscribed, channels)
}
func (s *subscriber) Ping() error { return s.add(driver.Pong, []string{""}) }

func (s *subscriber) add(kind driver.PushKind, channels []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request{kind, channels})
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return nil
}

func (s *subscriber) takeRequests() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

func (s *subscriber) Receive() (driver.Push, error) {
	select {
	case p := <-s.pushes:
		return p.Push, p.err
	case <-s.ctx.Done():
		return driver.Push{}, context.Cause(s.ctx)
	}
}

func (s *subscriber) deliver(p push) {
	select {
	case s.pushes <- p:
	case <-s.ctx.Done():
	}
}

func (s *subscriber) openConn() (*subscriberConn, error) {
	return openConn(s.ctx, s.node.client(), s.sharded, func(channel, payload string) {
		s.deliver(push{Push: driver.Push{Kind: driver.Message, Channel: channel, Payload: payload}})
	})
}

// run carries out requests until the subscriber ends, and returns why it has.
func (s *subscriber) run() (err error) {
	s.conn, err = s.openConn()
	for err == nil {
		select {
		case <-s.wake:
			err = s.serve(s.takeRequests())
		case <-s.conn.ctx.Done():
			err = context.Cause(s.conn.ctx)
		}
	}
	return err
}

// serve answers each request, with an error or for all its channels.
func (s *subscriber) serve(requests []request) error {
	var subscriptions [][]string
	for _, r := range requests {
		if r.kind == driver.Subscribed {
			subscriptions = append(subscriptions, r.channels)
		}
	}
	outcomes := s.conn.subscribe(subscriptions...)
	pinged := false
	for _, r := range requests {
		var err error
		switch r.kind {
		case driver.Subscribed:
			err, outcomes = outcomes[0], outcomes[1:]
		case driver.Pong:
			err, pinged = s.ping(), true
		}
		if driver.FromServer(err) {
			s.deliver(push{err: err})
			continue
		}
		if err != nil {
			return err
		}
		for _, channel := range r.channels {
			switch r.kind {
			case driver.Subscribed:
				s.wanted[channel] = true
			case driver.Unsubscribed:
				delete(s.wanted, channel)
			}
			s.deliver(push{Push: driver.Push{Kind: r.kind, Channel: channel}})
		}
	}
	if pinged {
		s.replaceIfWasteful()
	}
	return nil
}

// ping finds out whether messages still arrive. It subscribes to a channel again, since under RESP2
// valkey-go would send PING on another connection than the one that has the subscriptions.
func (s *subscriber) ping() error {
	// A dedicated connection stays on the former primary when the client follows a failover.
	if addresses(s.node.client()) != s.addresses {
		return errMoved
	}
	for channel := range s.wanted {
		return notAnAnswer("the subscriber connection has failed a check", s.conn.subscribe([]string{channel})[0])
	}
	return nil
}

// replaceIfWasteful replaces the connection once its unwanted channels have cost about as much as subscribing
// to the wanted ones again. The old connection is closed last, so no message is lost, though one may arrive on both.
func (s *subscriber) replaceIfWasteful() {
	s.pings++
	s.waste += len(s.conn.channels) - len(s.wanted)
	if s.pings < minPings || s.waste == 0 || s.waste < len(s.wanted) {
		return
	}
	s.pings, s.waste = 0, 0
	next, err := s.openConn()
	if err != nil {
		return // The old connection serves on while the server takes no new connection.
	}
	err = next.subscribe(slices.Collect(maps.Keys(s.wanted)))[0]
	// If the old connection has failed meanwhile, messages may be lost, and the subscriber must end with it.
	if err != nil || s.conn.ctx.Err() != nil {
		next.close()
		return
	}
	s.conn.close()
	s.conn = next
}
