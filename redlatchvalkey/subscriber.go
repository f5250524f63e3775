package redlatchvalkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/driver"
)

var errSlotMoved = errors.New("the server has ended a subscription, since its slot has moved")

// A subscriber makes a stream of answers, in order, out of valkey-go's calls that wait for theirs.
type subscriber struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	conn    valkey.DedicatedClient
	sharded bool
	pushes  chan push
	kick    chan struct{}

	mu     sync.Mutex
	orders []order
	// leaving counts, for each channel, the unsubscriptions that are yet to be confirmed.
	leaving map[string]int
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
		if sharded = probe.Err == nil || driver.DeniedByACL(probe.Err); !sharded && !driver.Refused(probe.Err) {
			return nil, probe.Err
		}
	}
	s := &subscriber{sharded: sharded, pushes: make(chan push, 64), kick: make(chan struct{}, 1), leaving: make(map[string]int)}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	s.conn, _ = n.client().Dedicate()
	ended := s.conn.SetPubSubHooks(valkey.PubSubHooks{
		OnMessage: func(m valkey.PubSubMessage) {
			s.deliver(push{Push: driver.Push{Kind: driver.Message, Channel: m.Channel, Payload: m.Message}})
		},
		OnSubscription: s.onSubscription,
	})
	go s.run(ended)
	return s, nil
}

func (s *subscriber) deliver(p push) {
	select {
	case s.pushes <- p:
	case <-s.ctx.Done():
	}
}

// onSubscription gives up the connection if the server drops a channel of its own accord, since
// that news could overtake the answer to the subscription.
func (s *subscriber) onSubscription(change valkey.PubSubSubscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch left := s.leaving[change.Channel]; {
	case change.Kind != "sunsubscribe":
	case left == 0:
		s.fail(errSlotMoved)
	case left == 1:
		delete(s.leaving, change.Channel)
	default:
		s.leaving[change.Channel]--
	}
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
	for _, channel := range channels {
		if kind == driver.Unsubscribed && s.sharded {
			s.leaving[channel]++
		}
	}
	select {
	case s.kick <- struct{}{}:
	default:
	}
	return nil
}

func (s *subscriber) Receive() (driver.Push, error) {
	select {
	case p := <-s.pushes:
		return p.Push, p.err
	case <-s.ctx.Done():
		return driver.Push{}, context.Cause(s.ctx)
	}
}

func (s *subscriber) run(ended <-chan error) {
	defer s.conn.Close()
	for {
		select {
		case <-s.kick:
			s.mu.Lock()
			orders := s.orders
			s.orders = nil
			s.mu.Unlock()
			s.send(orders)
		case err := <-ended:
			s.fail(fmt.Errorf("the subscriber connection has ended: %v", err)) //nolint:errorlint // It must not pass for an answer.
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// send carries out orders, and answers each with an error or for all its channels.
func (s *subscriber) send(orders []order) {
	// valkey-go follows an unsubscription with a PING, and panics if the server turns that away, as one
	// does that cannot save. So a PING of ours goes first. It also stands for those that were ordered.
	var pong error
	if slices.ContainsFunc(orders, func(o order) bool { return o.kind != driver.Subscribed }) {
		pong = s.conn.Do(s.ctx, s.conn.B().Ping().Build()).Error()
	}
	if reply, refused := valkey.IsValkeyErr(pong); pong != nil && (!refused || driver.Passing(driver.ErrorReply(reply.Error()))) {
		s.fail(fmt.Errorf("the subscriber connection has failed a PING: %v", pong)) //nolint:errorlint // It must not pass for an answer.
		return
	}

	var commands []valkey.Completed
	ends := make([]int, len(orders))
	for i, o := range orders {
		commands = append(commands, s.commandsFor(o)...)
		ends[i] = len(commands)
	}
	results, start := s.conn.DoMulti(s.ctx, commands...), 0
	for i, o := range orders {
		var err error
		if o.kind == driver.Pong {
			err = pong
		}
		for _, result := range results[start:ends[i]] {
			err = cmp.Or(err, result.Error())
		}
		if reply, refused := valkey.IsValkeyErr(err); refused {
			s.deliver(push{err: driver.ErrorReply(reply.Error())})
		} else if err != nil {
			s.fail(err)
			return
		}
		for j := 0; j < len(o.channels) && err == nil; j++ {
			s.deliver(push{Push: driver.Push{Kind: o.kind, Channel: o.channels[j]}})
		}
		start = ends[i]
	}
}

func (s *subscriber) commandsFor(o order) (commands []valkey.Completed) {
	b := s.conn.B()
	switch {
	case o.kind == driver.Pong:
		return nil
	case !s.sharded && o.kind == driver.Subscribed:
		return append(commands, b.Subscribe().Channel(o.channels...).Build())
	case !s.sharded:
		return append(commands, b.Unsubscribe().Channel(o.channels...).Build())
	}
	// valkey-go panics at one command for channels in different slots.
	for _, channel := range o.channels {
		if o.kind == driver.Subscribed {
			commands = append(commands, b.Ssubscribe().Channel(channel).Build())
		} else {
			commands = append(commands, b.Sunsubscribe().Channel(channel).Build())
		}
	}
	return commands
}
