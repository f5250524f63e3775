// Package driver is what the library needs of a Redis client, and what that
// client's errors mean. It has no lock logic.
package driver

import (
	"context"
	"fmt"
	"time"
)

// A Driver reaches one server, one Sentinel group or one cluster.
type Driver interface {
	// Name is the address, for error messages.
	Name() string
	// Clustered reports whether keys are spread over several primaries.
	Clustered() bool
	// Primary returns the node that holds key. It may block only on a cluster. Nodes
	// can be compared: an address has one for as long as its client lives.
	Primary(ctx context.Context, key string) (Node, error)
	// Primaries returns every node that holds keys.
	Primaries(ctx context.Context) ([]Node, error)
	// Reload has a cluster's slot map read again, in the background.
	Reload()
}

// Single returns the Driver on one server or one Sentinel group. name gives its address.
func Single(node Node, name func() string) Driver { return &single{node, name} }

type single struct {
	node Node
	name func() string
}

func (s *single) Name() string                                  { return s.name() }
func (*single) Clustered() bool                                 { return false }
func (*single) Reload()                                         {}
func (s *single) Primary(context.Context, string) (Node, error) { return s.node, nil }
func (s *single) Primaries(context.Context) ([]Node, error)     { return []Node{s.node}, nil }

// A Node is one address. Two connections to it can reach two servers.
type Node interface {
	// Exchange writes commands on one connection, and gives each its result.
	Exchange(ctx context.Context, commands ...*Command)
	// Admit returns an error if commands on key must not be sent through the node.
	Admit(ctx context.Context, key string) error
	// Database returns the database that a new connection is in.
	Database(ctx context.Context) (int, error)
	// Redial drops the connections that would be used next, since the address may
	// lead to a better server by now. key is one that the user may name.
	Redial(ctx context.Context, key string)
	// Scan makes one step of SCAN over the hashes that match pattern.
	Scan(ctx context.Context, cursor uint64, pattern string, count int64) (keys []string, next uint64, err error)
	// Subscribe returns a subscriber connection that lasts until ctx ends, for sharded channels or plain ones.
	Subscribe(ctx context.Context, sharded bool) (Subscriber, error)

	// Congestion says why calls are held up inside the client, or is empty.
	Congestion() string
	// ReadTimeout is how long the client waits for a reply, or zero if that is unknown.
	ReadTimeout() time.Duration
}

// A Command is one command of an exchange.
type Command struct {
	// Args may be shared with other commands, unless it is a script.
	Args []any
	// Script is true for EVAL and EVALSHA. Their last argument is a string.
	Script bool

	// Value is the reply: an int64, a string, a []any, a map[any]any or nil.
	Value any
	Err   error
	// Writes is how often a script was written to a connection. A client may send a
	// command again after a network error, and the first copy may have run.
	Writes int
}

// NewCommand returns a command that is not a script.
func NewCommand(args ...any) *Command { return &Command{Args: args} }

// Text returns a reply that is a string, and otherwise "".
func (c *Command) Text() string {
	text, _ := c.Value.(string)
	return text
}

// A Subscriber is one subscriber connection. After an error that is not
// FromServer it must not be used again.
type Subscriber interface {
	Subscribe(channels ...string) error
	Unsubscribe(channels ...string) error
	Ping() error
	// Receive waits for what the server sends next.
	Receive() (Push, error)
}

// A Push is something that a server sends to a subscriber.
type Push struct {
	Kind             PushKind
	Channel, Payload string
}

// A PushKind says what a Push is. The zero value is to be ignored.
type PushKind uint8

// The kinds of Push.
const (
	Message PushKind = iota + 1
	Subscribed
	Unsubscribed
	Pong
)

// Words returns the command's arguments as Redis gets them.
func (c *Command) Words() []string {
	words := make([]string, len(c.Args))
	for i, arg := range c.Args {
		if text, ok := arg.(string); ok {
			words[i] = text
		} else {
			words[i] = fmt.Sprint(arg)
		}
	}
	return words
}
