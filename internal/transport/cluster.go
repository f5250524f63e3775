package transport

import (
	"cmp"
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	rerouteDelay = 20 * time.Millisecond
	maxFailures  = 3
)

// Clustered reports whether the Sender's client is a cluster client.
func (s *Sender) Clustered() bool { return s.rdb.cluster != nil }

// A Publisher is where the messages about a key are published.
type Publisher struct {
	Redis   redis.UniversalClient
	Sharded bool // they go to sharded channels, if the server has those
	// Reign changes when calls reach another server, which subscribers must follow.
	Reign string
}

// Publisher returns the server that holds key. It may block.
func (s *Sender) Publisher(ctx context.Context, key string) (Publisher, error) {
	e, err := s.endpointFor(ctx, key)
	if err != nil {
		return Publisher{}, err
	}
	o := e.outlook()
	return Publisher{Redis: &e.rdb, Sharded: o.sharded, Reign: o.facts.Reign}, nil
}

// Reload has a cluster client read the slot map again, in the background.
func (s *Sender) Reload() {
	if s.Clustered() {
		s.rdb.cluster.ReloadState(context.Background())
	}
}

// route deals calls out to a lane for each shard. go-redis's own cluster
// pipeline would send WAIT to any node, and make all shards wait for one.
func (s *Sender) route(ctx context.Context, calls []*Call) {
	routed := make(map[*endpoint][]*Call)
	for i, c := range calls {
		shard, err := s.endpointFor(ctx, c.Keys[0])
		if err != nil {
			for _, c := range calls[i:] {
				c.finish(Result{Err: s.judgeLogin(err)})
			}
			break
		}
		routed[shard] = append(routed[shard], c)
	}
	for shard, calls := range routed {
		shard.push(calls...)
	}
}

func (s *Sender) endpointFor(ctx context.Context, key string) (*endpoint, error) {
	if !s.Clustered() {
		return s.endpoints[""], nil
	}
	node, err := s.rdb.cluster.MasterForKey(ctx, key)
	if err != nil {
		s.Reload()
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	addr := node.Options().Addr
	if s.endpoints[addr] == nil || s.endpoints[addr].rdb.plain != node {
		s.endpoints[addr] = newEndpoint(s, client{UniversalClient: node, plain: node})
	}
	return s.endpoints[addr], nil
}

// fail ends c with err, unless the cluster may do better in a moment.
func (s *Sender) fail(c *Call, err error) {
	if !s.Clustered() || c.finished.Load() {
		c.finish(Result{Err: err})
		return
	}
	_, moved := redis.IsMovedError(err)
	_, asked := redis.IsAskError(err)
	again := moved || asked || redis.IsTryAgainError(err)
	if !again && (Passing(err) || !FromServer(err)) && !Permanent(err) {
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

// checkHooks refuses a cluster client that changes keys, as a hook that prefixes
// them does. Calls go to its nodes' own clients, which skip its hooks, and so
// would lock another key than a plain client with the same hook. Sending them
// under the changed key is no cure, since earlier releases do not.
func (s *Sender) checkHooks(ctx context.Context, node client, key string) error {
	if !s.Clustered() || s.hooksAgree.Load() {
		return nil
	}
	echo := func() *redis.Cmd {
		cmd := redis.NewCmd(ctx, "eval", "return KEYS[1]", 1, key)
		cmd.SetFirstKeyPos(3)
		return cmd
	}
	direct, single, piped := echo(), echo(), echo()
	if node.send(ctx, direct); direct.Err() != nil {
		return direct.Err()
	}
	_ = s.rdb.Process(ctx, single)
	s.rdb.send(ctx, piped)
	// The key as the node sent it is allowed, so one that is forbidden is another.
	if err := cmp.Or(single.Err(), piped.Err()); err != nil && !Forbidden(err) {
		return err
	}
	if single.Val() != direct.Val() || piped.Val() != direct.Val() {
		return Lasting("a hook or wrapper of the cluster client changes keys, and locks would bypass it: " +
			"give the locks a cluster client without it, and they keep the keys that they have had; " +
			"WithPrefix renames them, so it must not be added while other clients go without")
	}
	s.hooksAgree.Store(true)
	return nil
}
