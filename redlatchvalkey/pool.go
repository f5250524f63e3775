package redlatchvalkey

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/primary"
)

// This file gets past the connections in valkey-go's pool, which does not say how many it has.

// mostDrained is twice valkey-go's default BlockingPoolSize.
const mostDrained = 2048

var errNoNewConnection = errors.New("the valkey-go client keeps handing out old connections")

// A sample is what one connection has said.
type sample struct {
	id       int64 // zero if the server has not answered HELLO
	accepted int64 // how many connections the server has had, or zero if it has not said
	about    *driver.Command
}

// follows reports whether the connection may have been opened after the earlier sample was taken.
// One that the application has left inside a MULTI has not.
func (s sample) follows(earlier sample) bool {
	rose := func(before, now int64) bool { return now == 0 || before != 0 && now > before }
	return rose(earlier.id, s.id) && rose(earlier.accepted, s.accepted) && s.about.Value != "QUEUED"
}

// drain closes pooled connections until valkey-go opens new ones, and returns the answer of a new one to
// CLIENT INFO. An old connection can look new if another client has just connected, so two in a row must.
func (n *node) drain(ctx context.Context) (*driver.Command, error) {
	last, inARow := n.sample(ctx), 0
	for range mostDrained {
		err := last.about.Err
		unreachable := err != nil && !driver.FromServer(err) && !driver.HungUp(err)
		if inARow == 2 || unreachable {
			return last.about, nil
		}
		n.dropConnection(ctx)
		next := n.sample(ctx)
		if next.follows(last) {
			inARow++
		} else {
			inARow = 0
		}
		last = next
	}
	return nil, errNoNewConnection
}

func (n *node) sample(ctx context.Context) sample {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	client, s := n.client(), sample{about: driver.NewClientInfo()}
	blocking := func(words ...string) valkey.Completed { return client.B().Arbitrary(words...).Blocking() }
	results := client.DoMulti(ctx, blocking("hello"), blocking("info", "stats"), blocking(s.about.Words()...))
	s.id = connectionID(results[0])
	stats, _ := results[1].ToString()
	s.accepted, _ = strconv.ParseInt(primary.Info(stats).Field("total_connections_received"), 10, 64)
	n.record(ctx, s.about, results[2])
	return s
}

// dropConnection ends the pooled connection that would be used next. valkey-go closes one on which
// a command gets no answer, as the second QUIT does.
func (n *node) dropConnection(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	client := n.client()
	client.DoMulti(ctx, client.B().Arbitrary("quit").Blocking(), client.B().Arbitrary("quit").Blocking())
}
