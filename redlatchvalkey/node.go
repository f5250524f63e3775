package redlatchvalkey

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/driver"
)

// A node is one address, or the primary of a Sentinel group.
type node struct {
	// current is replaced on a cluster, where valkey-go closes its client for an address that leaves, and
	// makes another if it comes back.
	current atomic.Pointer[valkey.Client]
	cluster *cluster // nil unless it is a node of one
	// wrapped is true if the application's client is not valkey-go's own, so that it may change commands.
	wrapped bool
	// keysAgree is true once a wrapper has been seen to treat a key alike on each way to the server.
	keysAgree atomic.Bool
}

func newNode(client valkey.Client, of *cluster) *node {
	n := &node{cluster: of, wrapped: isWrapper(client) || of != nil && isWrapper(of.client)}
	n.current.Store(&client)
	return n
}

func (n *node) client() valkey.Client { return *n.current.Load() }

func addresses(client valkey.Client) string {
	return strings.Join(slices.Sorted(maps.Keys(client.Nodes())), " ")
}

// Redial implements driver.Node.
func (n *node) Redial(ctx context.Context, key string) {
	if n.cluster != nil {
		n.cluster.Reload()
	} else {
		follow(ctx, n.client(), key)
	}
	_, _ = n.drain(ctx) // The next exchange shows whether it has helped.
}

// Database implements driver.Node. valkey-go does not show its SelectDB, and the application may have sent
// SELECT on any connection that it has used. So only a new one is believed.
func (n *node) Database(ctx context.Context) (int, error) {
	info, err := n.drain(ctx)
	if err != nil {
		return 0, err
	}
	return driver.DatabaseIn(info)
}

// follow lets the client meet a redirection for key, or without a key for the whole server, and reports whether
// it has reached the primary. The first line marks the script as one that may write, without which a replica
// would run it. Redis 6.2 takes that line for a syntax error, which it finds only once the key is in place.
func follow(ctx context.Context, client valkey.Client, key string) (reached bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	script := client.B().Arbitrary("eval", "#!lua\nreturn 1")
	if key == "" {
		script = script.Args("0")
	} else {
		script = script.Args("1").Keys(key)
	}
	err := answerOf(client.Do(ctx, script.Build()))
	return err == nil || driver.FromServer(err) && !driver.Passing(err) && !driver.Permanent(err)
}

// Scan implements driver.Node.
func (n *node) Scan(ctx context.Context, cursor uint64, pattern string, count int64) ([]string, uint64, error) {
	return driver.ScanThrough(ctx, n, cursor, pattern, count)
}

// Congestion implements driver.Node. valkey-go does not show the state of its pool.
func (*node) Congestion() string { return "" }

// ReadTimeout implements driver.Node. No setting of the client's cuts a WAIT short.
func (*node) ReadTimeout() time.Duration { return 0 }
