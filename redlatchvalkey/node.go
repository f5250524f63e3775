package redlatchvalkey

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/errs"
)

const (
	// silence is how long an exchange may take, beyond the time that WAIT is given.
	silence = 5 * time.Second
	// stale is how many pooled connections are tried, or dropped, when the server has gone or moved.
	stale = 3
)

// A node is one address, or the primary of a Sentinel group.
type node struct {
	// current is replaced on a cluster, where valkey-go closes its client for an address that leaves, and
	// makes another if it comes back.
	current atomic.Pointer[valkey.Client]
	cluster *cluster // nil unless it is a node of one
}

func newNode(client valkey.Client, of *cluster) *node {
	n := &node{cluster: of}
	n.current.Store(&client)
	return n
}

func (n *node) client() valkey.Client { return *n.current.Load() }

// single is the driver on one server or one Sentinel group.
type single struct{ *node }

func (s *single) Name() string  { return addresses(s.client()) }
func (*single) Clustered() bool { return false }
func (*single) Reload()         {}

func (s *single) Primary(context.Context, string) (driver.Node, error) { return s.node, nil }
func (s *single) Primaries(context.Context) ([]driver.Node, error) {
	return []driver.Node{s.node}, nil
}

func addresses(client valkey.Client) string {
	return strings.Join(slices.Sorted(maps.Keys(client.Nodes())), " ")
}

// Exchange implements driver.Node. It takes a dedicated connection. On the client's shared ones,
// WAIT would hold up the application, and the rest of an exchange can go on over another
// connection when ConnLifetime ends, so that INFO and WAIT would say nothing of the scripts.
func (n *node) Exchange(ctx context.Context, commands ...*driver.Command) {
	for range stale {
		n.exchange(ctx, commands)
		if !driver.HungUp(commands[0].Err) || ctx.Err() != nil {
			return
		}
	}
}

func (n *node) exchange(ctx context.Context, commands []*driver.Command) {
	conn, release := n.client().Dedicate()
	built, limit := make([]valkey.Completed, len(commands)), silence
	for i, c := range commands {
		if command := conn.B().Arbitrary(c.Words()...); c.Args[0] == "wait" {
			ms := c.Args[2].(int64)
			built[i], limit = command.Blocking(), limit+time.Duration(ms)*time.Millisecond
		} else {
			built[i] = command.Build()
		}
	}
	// With a deadline, valkey-go reads the replies on this goroutine.
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	drop := false
	for i, result := range conn.DoMulti(ctx, built...) {
		c := commands[i]
		c.Value, c.Err = decode(result)
		if c.Err = n.classify(ctx, c.Err); !neverConnected(c.Err) {
			c.Writes++
		}
		// The application may have left the connection inside a MULTI.
		drop = drop || result.NonValkeyError() != nil || driver.Passing(c.Err) || c.Value == "QUEUED"
	}
	if drop {
		conn.Close()
	}
	release()
}

func decode(result valkey.ValkeyResult) (any, error) {
	value, err := result.ToAny()
	if valkey.IsValkeyNil(err) {
		return nil, nil
	}
	if fields, ok := value.(map[string]any); ok {
		converted := make(map[any]any, len(fields))
		for key, field := range fields {
			converted[key] = field
		}
		return converted, nil
	}
	return value, err
}

func neverConnected(err error) bool {
	op, ok := errs.As[*net.OpError](err)
	return ok && op.Op == "dial"
}

// classify gives an error the form that package driver can judge.
func (n *node) classify(ctx context.Context, err error) error {
	if reply, ok := errs.As[*valkey.ValkeyError](err); ok {
		return driver.ErrorReply(reply.Error())
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer in time") // It must not pass for the end of the caller's context.
	}
	if !errors.Is(err, valkey.ErrClosing) {
		return err
	}
	// valkey-go also closes its connections to a server that has left, or is no longer the primary.
	whole := n.client()
	if n.cluster != nil {
		whole = n.cluster.client
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, client := range whole.Nodes() {
		if !errors.Is(client.Do(ctx, client.B().Ping().Build()).Error(), valkey.ErrClosing) {
			return err
		}
	}
	return driver.Rule(err, whole.Mode() != valkey.ClientModeSentinel)
}

// Admit implements driver.Node. Calls go to the clients of a cluster's nodes, which a wrapper may
// leave as they are. If it changes keys, they would then lock others than a plain client in the same wrapper.
func (n *node) Admit(ctx context.Context, key string) error {
	if n.cluster == nil || n.cluster.keysAgree.Load() {
		return nil
	}
	const echo = "return KEYS[1]"
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	direct, whole := driver.NewCommand("eval", echo, 1, key), n.cluster.client
	if n.Exchange(ctx, direct); direct.Err != nil {
		return direct.Err
	}
	wrapped, err := whole.Do(ctx, whole.B().Arbitrary("eval", echo, "1").Keys(key).Build()).ToString()
	// The key as the node sent it is allowed, so one that is forbidden is another.
	if err = n.classify(ctx, err); err != nil && !driver.Forbidden(err) {
		return err
	} else if wrapped != direct.Text() {
		return driver.Lasting("%w: give the locks a client without it", driver.ErrChangesKeys)
	}
	n.cluster.keysAgree.Store(true)
	return nil
}

// Redial implements driver.Node.
func (n *node) Redial(ctx context.Context, key string) {
	if n.cluster != nil {
		n.cluster.Reload()
	} else {
		follow(ctx, n.client(), key)
	}
	n.dropConnections()
}

// dropConnections closes the dedicated connections that would be used next.
func (n *node) dropConnections() {
	for range stale {
		conn, _ := n.client().Dedicate()
		conn.Close()
	}
}

// Database implements driver.Node. valkey-go does not show its SelectDB, and the application may have sent
// SELECT on a shared connection or on a dedicated one. Where the two differ, a new connection decides.
func (n *node) Database(ctx context.Context) (int, error) {
	dedicated, err := driver.AskDatabase(ctx, n)
	if err != nil {
		return 0, err
	}
	bounded, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	client, info := n.client(), driver.NewClientInfo()
	info.Value, info.Err = decode(client.Do(bounded, client.B().Arbitrary(info.Words()...).Build()))
	if shared, err := driver.DatabaseIn(info); err == nil && shared == dedicated {
		return dedicated, nil
	}
	n.dropConnections()
	return driver.AskDatabase(ctx, n)
}

// follow lets the client meet a redirection for key, which it does not on a dedicated connection.
// The first line marks the script as one that may write, without which a replica would run it.
func follow(ctx context.Context, client valkey.Client, key string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	client.Do(ctx, client.B().Arbitrary("eval", "#!lua\nreturn 1", "1").Keys(key).Build())
}

// Scan implements driver.Node.
func (n *node) Scan(ctx context.Context, cursor uint64, pattern string, count int64) ([]string, uint64, error) {
	return driver.ScanThrough(ctx, n, cursor, pattern, count)
}

// Explain implements driver.Node.
func (n *node) Explain(_ context.Context, err error) error {
	switch {
	case driver.Ruled(err):
	case driver.HungUp(err):
		return fmt.Errorf("the server, or a proxy before it, closed the connection: %w", err)
	case driver.Moved(err) && n.cluster == nil:
		return fmt.Errorf("the server is one node of a cluster, which needs a cluster client: %w", err)
	}
	return err
}

// Congestion implements driver.Node. valkey-go does not show the state of its pool.
func (*node) Congestion() string { return "" }

// ReadTimeout implements driver.Node. No setting of the client's cuts a WAIT short.
func (*node) ReadTimeout() time.Duration { return 0 }
