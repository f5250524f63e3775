package goredis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/driver"
)

// A node is one address.
type node struct {
	rdb     client
	cluster *cluster // nil unless it is a node of one
}

// A countedArg stands in for a script's last argument. go-redis sends a command
// again after a network error and does not say so, but it encodes it each time.
type countedArg struct {
	text   string
	writes atomic.Int32
}

// String is what a hook shows. redisotel puts it in a span as it is, though it encodes the other arguments.
func (a *countedArg) String() string { return driver.ValidText(a.text) }

func (a *countedArg) MarshalBinary() ([]byte, error) {
	a.writes.Add(1)
	return []byte(a.text), nil
}

func newScript(ctx context.Context, args ...any) *redis.Cmd {
	cmd := redis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return cmd
}

// Exchange implements driver.Node.
func (n *node) Exchange(ctx context.Context, commands ...*driver.Command) {
	sent, counts := make([]redis.Cmder, len(commands)), make([]countedArg, len(commands))
	for i, c := range commands {
		if !c.Script {
			sent[i] = redis.NewCmd(ctx, slices.Clone(c.Args)...)
			continue
		}
		last := len(c.Args) - 1
		counts[i].text, c.Args[last] = c.Args[last].(string), &counts[i]
		sent[i] = newScript(ctx, c.Args...)
	}
	n.rdb.pipeline(ctx, sent...)
	for i, c := range commands {
		value, err := sent[i].(*redis.Cmd).Result()
		if errors.Is(err, redis.Nil) && c.Script {
			// No script replies with nothing, so this is a Sentinel's reply to the client's own question.
			err = fmt.Errorf("no Sentinel knows the primary's name: %w", err)
		} else if errors.Is(err, redis.Nil) {
			err = nil
		}
		c.Value, c.Err, c.Writes = value, classify(err), int(counts[i].writes.Load())
	}
}

// Admit implements driver.Node. It refuses a cluster client that changes keys, as a
// hook that prefixes them does. Calls go to its nodes' own clients, which skip its
// hooks, and so would lock another key than a plain client with the same hook.
// Sending them under the changed key is no cure, since earlier releases do not.
func (n *node) Admit(ctx context.Context, key string) error {
	if n.cluster == nil || n.cluster.hooksAgree.Load() {
		return nil
	}
	echo := func() *redis.Cmd { return newScript(ctx, "eval", "return KEYS[1]", 1, key) }
	direct, single, piped := echo(), echo(), echo()
	n.rdb.pipeline(ctx, direct)
	if direct.Err() != nil {
		return classify(direct.Err())
	}
	_ = n.cluster.rdb.Process(ctx, single)
	n.cluster.rdb.pipeline(ctx, piped)
	// The key as the node sent it is allowed, so one that is forbidden is another.
	if err := cmp.Or(single.Err(), piped.Err()); err != nil && !driver.Forbidden(err) {
		return classify(err)
	}
	if single.Val() != direct.Val() || piped.Val() != direct.Val() {
		return driver.Lasting("%w: give the locks a cluster client without it, and they keep the keys that they have had; "+
			"WithPrefix renames them, so it must not be added while other clients go without", driver.ErrChangesKeys)
	}
	n.cluster.hooksAgree.Store(true)
	return nil
}

// Database implements driver.Node. A wrapper may hide the client's options, and OnConnect may
// select another database than they name. Then a connection has to be believed.
func (n *node) Database(ctx context.Context) (int, error) {
	if rdb := n.rdb.plain; rdb != nil && rdb.Options().OnConnect == nil {
		return rdb.Options().DB, nil
	}
	return driver.AskDatabase(ctx, n)
}

// readOnlyScript is answered as a replica answers a write.
const readOnlyScript = `return redis.error_reply("READONLY You can't write against a read only replica.")`

// Redial implements driver.Node. go-redis drops the connection of a pipeline whose
// first reply is READONLY, and does so again for each of its retries.
func (n *node) Redial(ctx context.Context, key string) {
	if n.cluster != nil {
		n.cluster.rdb.cluster.ReloadState(ctx)
	}
	n.rdb.pipeline(ctx, redis.NewCmd(ctx, "eval", readOnlyScript, 1, key))
}

// Scan implements driver.Node.
func (n *node) Scan(ctx context.Context, cursor uint64, pattern string, count int64) ([]string, uint64, error) {
	keys, next, err := n.rdb.ScanType(ctx, cursor, pattern, count, "hash").Result()
	return keys, next, classify(err)
}
