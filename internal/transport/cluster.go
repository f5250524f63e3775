package transport

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	rerouteDelay = 20 * time.Millisecond
	maxFailures  = 3
)

type clusterClient interface {
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// Clustered reports whether the Sender's client is a cluster client.
func (s *Sender) Clustered() bool { return s.cluster != nil }

// Primary returns a client for the server that holds key. It may block.
func (s *Sender) Primary(ctx context.Context, key string) (redis.UniversalClient, error) {
	if s.cluster == nil {
		return s.rdb, nil
	}
	node, err := s.cluster.MasterForKey(ctx, key)
	if err != nil {
		s.Reload()
		return nil, err
	}
	return node, nil
}

// Reload has a cluster client read the slot map again, in the background.
func (s *Sender) Reload() {
	if s.cluster != nil {
		s.cluster.ReloadState(context.Background())
	}
}

// route deals calls out to a lane for each shard. go-redis's own cluster
// pipeline would send WAIT to any node, and make all shards wait for one.
func (s *Sender) route(ctx context.Context, calls []*Call) {
	routed := make(map[*server][]*Call)
	for i, c := range calls {
		node, err := s.cluster.MasterForKey(ctx, c.Keys[0])
		if err != nil {
			s.Reload()
			for _, c := range calls[i:] {
				c.finish(Result{Err: err})
			}
			break
		}
		shard := s.shard(node)
		routed[shard] = append(routed[shard], c)
	}
	for shard, calls := range routed {
		shard.push(calls...)
	}
}

func (s *Sender) shard(node *redis.Client) *server {
	s.mu.Lock()
	defer s.mu.Unlock()
	addr := node.Options().Addr
	if s.shards[addr] == nil || s.shards[addr].rdb != node {
		s.shards[addr] = newServer(s, node)
	}
	return s.shards[addr]
}

// fail ends c with err, unless the cluster may do better in a moment.
func (s *Sender) fail(c *Call, err error) {
	if s.cluster == nil || c.finished.Load() {
		c.finish(Result{Err: err})
		return
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	again := moved || asked || redis.IsTryAgainError(err)
	if !again && (passing(err) || !fromServer(err)) {
		c.failures++
		again = c.failures <= maxFailures
	}
	if !again {
		c.finish(Result{Err: err})
		return
	}
	s.Reload()
	time.AfterFunc(rerouteDelay, func() {
		if time.Now().Before(c.deadline) {
			s.front.push(c)
		} else {
			c.expire(false)
		}
	})
}
