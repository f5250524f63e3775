package redlatchvalkey

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/redlatch/redlatch/internal/driver"
)

// shortestFeed is how many pings, a second apart, a feed lasts before it is replaced for its unwanted channels.
const shortestFeed = 3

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
	kick   chan struct{}

	mu     sync.Mutex
	orders []order

	// The rest belongs to run.
	feed   *feed
	wanted map[string]bool
	pings  int // since the feed was opened, or could last not be replaced
	waste  int // the sum of the unwanted channels at each of those pings
}

type push struct {
	driver.Push
	err error
}

// An order is a command, by the kind of its answer.
type order struct {
	kind     driver.PushKind
	channels []string
}

// Subscribe implements driver.Node.
func (n *node) Subscribe(ctx context.Context, sharded bool) (driver.Subscriber, error) {
	if sharded {
		// The script publishes to the shard wherever the server can.
		probe := driver.NewCommand("pubsub", "shardnumsub")
		n.Exchange(ctx, probe)
		sharded = probe.Err == nil || driver.DeniedByACL(probe.Err)
		if !sharded && !driver.Refused(probe.Err) {
			return nil, probe.Err
		}
	}
	s := &subscriber{
		node: n, sharded: sharded, addresses: addresses(n.client()),
		pushes: make(chan push, 64), kick: make(chan struct{}, 1), wanted: make(map[string]bool),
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
	s.orders = append(s.orders, order{kind, channels})
	select {
	case s.kick <- struct{}{}:
	default:
	}
	return nil
}

func (s *subscriber) takeOrders() []order {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders := s.orders
	s.orders = nil
	return orders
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

func (s *subscriber) openFeed() (*feed, error) {
	return openFeed(s.ctx, s.node.client(), s.sharded, func(channel, payload string) {
		s.deliver(push{Push: driver.Push{Kind: driver.Message, Channel: channel, Payload: payload}})
	})
}

// run carries out orders until the subscriber ends, and returns why it has.
func (s *subscriber) run() (err error) {
	s.feed, err = s.openFeed()
	for err == nil {
		select {
		case <-s.kick:
			err = s.carryOut(s.takeOrders())
		case <-s.feed.ctx.Done():
			err = context.Cause(s.feed.ctx)
		}
	}
	return err
}

// carryOut answers each order, with an error or for all its channels.
func (s *subscriber) carryOut(orders []order) error {
	var subscriptions [][]string
	for _, o := range orders {
		if o.kind == driver.Subscribed {
			subscriptions = append(subscriptions, o.channels)
		}
	}
	outcomes := s.feed.subscribe(subscriptions...)
	pinged := false
	for _, o := range orders {
		var err error
		switch o.kind {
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
		for _, channel := range o.channels {
			switch o.kind {
			case driver.Subscribed:
				s.wanted[channel] = true
			case driver.Unsubscribed:
				delete(s.wanted, channel)
			}
			s.deliver(push{Push: driver.Push{Kind: o.kind, Channel: channel}})
		}
	}
	if pinged {
		s.shed()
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
		return notAnAnswer("the subscriber connection has failed a check", s.feed.subscribe([]string{channel})[0])
	}
	return nil
}

// shed replaces the feed once its unwanted channels have cost about as much as subscribing to the wanted
// ones again. The old feed is closed last, so no message is lost, though one may arrive on both.
func (s *subscriber) shed() {
	s.pings++
	s.waste += len(s.feed.channels) - len(s.wanted)
	if s.pings < shortestFeed || s.waste == 0 || s.waste < len(s.wanted) {
		return
	}
	s.pings, s.waste = 0, 0
	next, err := s.openFeed()
	if err != nil {
		return // The old feed serves on while the server takes no new connection.
	}
	err = next.subscribe(slices.Collect(maps.Keys(s.wanted)))[0]
	// If the old feed has failed meanwhile, messages may be lost, and the subscriber must end with it.
	if err != nil || s.feed.ctx.Err() != nil {
		next.close()
		return
	}
	s.feed.close()
	s.feed = next
}
