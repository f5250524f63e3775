// Package goredis is the driver on go-redis.
package goredis

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/driver"
)

// New returns the driver on rdb. It does no I/O, and refuses a client that could
// give a lock two holders.
func New(rdb redis.UniversalClient) (driver.Driver, error) {
	c, err := newClient(rdb)
	switch {
	case err != nil:
		return nil, err
	case c.cluster != nil:
		return &cluster{rdb: c, nodes: make(map[string]*node)}, nil
	}
	return driver.Single(&node{rdb: c}, c.name), nil
}

// NewNode returns a node on a client that is known to reach one address.
func NewNode(rdb redis.UniversalClient) driver.Node { return &node{rdb: client{UniversalClient: rdb}} }

// SameServer reports whether two clients are known to reach the same deployment.
func SameServer(a, b redis.UniversalClient) bool {
	x, _ := a.(*redis.Client)
	y, _ := b.(*redis.Client)
	if x == nil || y == nil {
		cluster, _ := a.(*redis.ClusterClient)
		return cluster != nil && b == cluster
	}
	// Every Sentinel client has this word for an address.
	return x == y || x.Options().Addr == y.Options().Addr && x.Options().Addr != "FailoverClient"
}

// A cluster hands out its nodes' own clients. go-redis's cluster pipeline would
// send WAIT to any node, and make all shards wait for one.
type cluster struct {
	rdb        client
	hooksAgree atomic.Bool // the cluster client and its nodes send the same keys

	mu    sync.Mutex
	nodes map[string]*node // by address
}

func (c *cluster) Name() string    { return c.rdb.name() }
func (c *cluster) Clustered() bool { return true }
func (c *cluster) Reload()         { c.rdb.cluster.ReloadState(context.Background()) }

func (c *cluster) Primary(ctx context.Context, key string) (driver.Node, error) {
	rdb, err := c.rdb.cluster.MasterForKey(ctx, key)
	if err != nil {
		c.Reload()
		return nil, classify(err)
	}
	return c.node(rdb), nil
}

func (c *cluster) Primaries(ctx context.Context) ([]driver.Node, error) {
	var mu sync.Mutex
	var all []driver.Node
	err := c.rdb.cluster.ForEachMaster(ctx, func(_ context.Context, rdb *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, c.node(rdb))
		return nil
	})
	return all, classify(err)
}

func (c *cluster) node(rdb *redis.Client) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	addr := rdb.Options().Addr
	if c.nodes[addr] == nil || c.nodes[addr].rdb.plain != rdb {
		c.nodes[addr] = &node{rdb: client{UniversalClient: rdb, plain: rdb}, cluster: c}
	}
	return c.nodes[addr]
}
