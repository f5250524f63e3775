package redlatchvalkey

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/errs"
)

const (
	// silence is how long an exchange may take, beyond the time that WAIT is given.
	silence = 5 * time.Second
	// stale is how many pooled connections are tried when the server has gone.
	stale = 3
)

var errSplit = errors.New("the valkey-go client, or a wrapper of it, has sent one pipeline over two connections")

// Exchange implements driver.Node. It sends the commands again for as long as the fault may be that of one pooled connection.
func (n *node) Exchange(ctx context.Context, commands ...*driver.Command) {
	for range stale {
		n.send(ctx, commands)
		err := commands[0].Err
		if !driver.HungUp(err) && !errors.Is(err, errSplit) || ctx.Err() != nil {
			return
		}
	}
}

// send makes one round trip.
//
// Every command is marked as blocking. valkey-go then takes one connection from its pool for all of them,
// so that WAIT does not hold up the application, and suspends that connection's ConnLifetime.
func (n *node) send(ctx context.Context, commands []*driver.Command) {
	// If a connection's lifetime does end, valkey-go sends the rest of a pipeline on another one, where INFO
	// and WAIT say nothing of the scripts. That can happen behind a wrapper that rebuilds commands without
	// their mark, and in valkey-go 1.0.60 to a new connection. HELLO before and after them shows it.
	waits := slices.ContainsFunc(commands, func(c *driver.Command) bool { return c.Args[0] == "wait" })
	checksConnection := len(commands) > 1 && n.wrapped || waits

	client, limit := n.client(), silence
	built := make([]valkey.Completed, 0, len(commands)+2)
	if checksConnection {
		built = append(built, client.B().Arbitrary("hello").Blocking())
	}
	first := len(built)
	for _, c := range commands {
		built = append(built, client.B().Arbitrary(c.Words()...).Blocking())
		if c.Args[0] == "wait" {
			ms := c.Args[2].(int64)
			limit += time.Duration(ms) * time.Millisecond
		}
	}
	if checksConnection {
		built = append(built, client.B().Arbitrary("hello").Blocking())
	}

	// With a deadline, valkey-go reads the replies on this goroutine.
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	results := client.DoMulti(bounded, built...)
	split := false
	if checksConnection {
		before, after := connectionID(results[0]), connectionID(results[len(results)-1])
		split = before != 0 && after != 0 && before != after
	}

	unfit := false
	for i, c := range commands {
		n.record(bounded, c, results[first+i])
		if split {
			c.Value, c.Err = nil, errSplit
		}
		// The address may lead to a better server by now, or the application has left the connection inside a MULTI.
		unfit = unfit || driver.Passing(c.Err) || c.Value == "QUEUED"
	}
	if unfit {
		n.dropConnection(ctx)
	}
}

// connectionID reads the answer to HELLO, which every user may send in every state of the server. It
// returns zero if there was none.
func connectionID(hello valkey.ValkeyResult) int64 {
	fields, _ := hello.AsMap()
	field := fields["id"]
	id, _ := field.ToInt64()
	return id
}

// sendDedicated sends c on a dedicated connection, which it then closes.
func (n *node) sendDedicated(ctx context.Context, c *driver.Command) {
	conn := dedicate(n.client())
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	n.record(ctx, c, conn.DoMulti(ctx, conn.B().Arbitrary(c.Words()...).Build())[0])
}

// dedicate returns a connection that must be closed, and is never given back. valkey-go would unsubscribe it
// first, and panics on a goroutine of its own if the server refuses that, as one does that is busy or cannot save.
func dedicate(client valkey.Client) valkey.DedicatedClient {
	conn, _ := client.Dedicate()
	return conn
}

// record gives c its result.
func (n *node) record(ctx context.Context, c *driver.Command, result valkey.ValkeyResult) {
	value, err := decode(result)
	c.Value, c.Err = value, n.classify(ctx, err)
	if !neverConnected(c.Err) {
		c.Writes++
	}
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
		pong := client.Do(ctx, client.B().Ping().Build())
		if !errors.Is(pong.Error(), valkey.ErrClosing) {
			return err
		}
	}
	return driver.Rule(err, whole.Mode() != valkey.ClientModeSentinel)
}
