package main

import (
	"context"
	"net"

	"github.com/redis/go-redis/v9"
)

// endpoints are all that a contender's process knows of a deployment.
type endpoints struct {
	topology topology
	addrs    []string
	route    map[string]string // where to connect for each server's address
}

// dial takes the link. A cluster tells clients its nodes' own addresses, so
// giving them the relays' addresses would not be enough.
func (e endpoints) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	to, known := e.route[addr]
	if !known {
		// The only node of a cluster has met no other, and so gives no host in its address.
		_, port, _ := net.SplitHostPort(addr)
		to = e.route[net.JoinHostPort("127.0.0.1", port)]
	}
	return new(net.Dialer).DialContext(ctx, network, to)
}

// connect returns a go-redis client for each independent node. A poolSize of 0
// is go-redis's default.
func (e endpoints) connect(poolSize int) nodes {
	if e.topology == cluster {
		return nodes{redis.NewClusterClient(&redis.ClusterOptions{Addrs: e.addrs, Dialer: e.dial, PoolSize: poolSize})}
	}
	var n nodes
	for _, addr := range e.addrs {
		n = append(n, redis.NewClient(&redis.Options{Addr: addr, Dialer: e.dial, PoolSize: poolSize}))
	}
	return n
}

type nodes []redis.UniversalClient

func (n nodes) close() {
	for _, node := range n {
		_ = node.Close()
	}
}
