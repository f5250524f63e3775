package redlatchvalkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/driver"
)

var (
	errSlotMoved     = errors.New("the server has ended a subscription, since its slot has moved")
	errInTransaction = errors.New("the application has left the connection inside a MULTI")
)

// A subscriberConn is one connection, whose subscriptions only grow. It is closed when its context ends.
type subscriberConn struct {
	ctx      context.Context
	end      context.CancelCauseFunc
	client   valkey.DedicatedClient
	sharded  bool
	channels map[string]bool // those that the server has confirmed
}

func openConn(ctx context.Context, client valkey.Client, sharded bool, onMessage func(channel, payload string)) (*subscriberConn, error) {
	c := &subscriberConn{client: dedicate(client), sharded: sharded, channels: make(map[string]bool)}
	c.ctx, c.end = context.WithCancelCause(ctx)
	ended := c.client.SetPubSubHooks(valkey.PubSubHooks{
		OnMessage: func(m valkey.PubSubMessage) { onMessage(m.Channel, m.Message) },
		OnSubscription: func(change valkey.PubSubSubscription) {
			// The whole connection is given up, since this news could overtake the answer to the subscription.
			if change.Kind == "sunsubscribe" {
				c.end(errSlotMoved)
			}
		},
	})
	go func() {
		defer c.client.Close()
		select {
		case err := <-ended:
			c.end(notAnAnswer("the subscriber connection has ended", cmp.Or(err, valkey.ErrClosing)))
		case <-c.ctx.Done():
		}
	}()

	// valkey-go panics if a subscription is queued in a transaction. Only an answer to HELLO shows that there
	// is none. A server without HELLO speaks RESP2, where subscriptions have a connection of their own.
	hello := c.client.Do(c.ctx, c.client.B().Arbitrary("hello").Build())
	err := answerOf(hello)
	text, _ := hello.ToString()
	if text == "QUEUED" {
		err = errInTransaction
	}
	if err != nil && !driver.Refused(err) {
		c.close()
		return nil, notAnAnswer("the subscriber connection cannot be used", err)
	}
	return c, nil
}

func (c *subscriberConn) close() { c.end(nil) }

// subscribe sends all groups of channels in one round trip, and returns the outcome of each.
func (c *subscriberConn) subscribe(groups ...[]string) []error {
	var commands []valkey.Completed
	for _, channels := range groups {
		for _, channel := range channels {
			commands = append(commands, c.commandFor(channel))
		}
	}
	results, outcomes := c.client.DoMulti(c.ctx, commands...), make([]error, len(groups))
	for i, channels := range groups {
		for j, channel := range channels {
			err := answerOf(results[j])
			if err == nil {
				c.channels[channel] = true
			}
			outcomes[i] = cmp.Or(outcomes[i], err)
		}
		results = results[len(channels):]
	}
	return outcomes
}

// commandFor names only one channel, since valkey-go panics at a command for several slots. The command is
// pinned, since valkey-go would recycle it once it is answered, and panic on sending it again with one that was not.
func (c *subscriberConn) commandFor(channel string) valkey.Completed {
	if c.sharded {
		return c.client.B().Ssubscribe().Channel(channel).Build().Pin()
	}
	return c.client.B().Subscribe().Channel(channel).Build().Pin()
}

// answerOf returns a result's error, in the form that package driver can judge.
func answerOf(result valkey.ValkeyResult) error {
	reply, refused := valkey.IsValkeyErr(result.Error())
	if refused {
		return driver.ErrorReply(reply.Error())
	}
	return result.Error()
}

// notAnAnswer keeps only the text of err, so that it cannot pass for the server's answer to a request.
func notAnAnswer(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %v", what, err) //nolint:errorlint // The doc comment says why.
}
