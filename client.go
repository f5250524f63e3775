package redlatch

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/driver/goredis"
	"github.com/redlatch/redlatch/internal/store/quorum"
)

// A Client makes locks on one Redis deployment, or on a quorum of them. It is
// safe for concurrent use, and a process needs only one.
type Client struct{ client *client.Client }

// New returns a Client on a server, a Sentinel group or a cluster. It does no
// I/O, and never closes rdb.
func New(rdb redis.UniversalClient, opts ...ClientOption) (*Client, error) {
	return onGoRedis([]redis.UniversalClient{rdb}, false, opts)
}

// NewQuorum returns a Client whose locks are held on a majority of independent
// servers, by the Redlock algorithm. It offers mutexes, read-write locks and
// elections. Semaphores, latches, [Once], [Fair] and [WithDeadlockDetection] are [ErrInvalid].
func NewQuorum(nodes []redis.UniversalClient, opts ...ClientOption) (*Client, error) {
	for i, node := range nodes {
		if j := slices.IndexFunc(nodes[:i], func(other redis.UniversalClient) bool { return goredis.SameServer(node, other) }); j >= 0 {
			return nil, invalid("nodes %d and %d of the quorum are the same server", j+1, i+1)
		}
	}
	return onGoRedis(nodes, true, opts)
}

func onGoRedis(nodes []redis.UniversalClient, isQuorum bool, opts []ClientOption) (*Client, error) {
	drivers := make([]driver.Driver, len(nodes))
	for i, rdb := range nodes {
		d, err := goredis.New(rdb)
		if err != nil {
			return nil, invalid("%v", err)
		}
		drivers[i] = d
	}
	return newClient(drivers, isQuorum, opts)
}

func newClient(drivers []driver.Driver, isQuorum bool, opts []ClientOption) (*Client, error) {
	if len(drivers) == 0 || len(drivers) > quorum.MaxNodes {
		return nil, invalid("a quorum needs 1 to %d nodes, not %d", quorum.MaxNodes, len(drivers))
	}
	cfg, err := newConfig(opts, isQuorum)
	if err != nil {
		return nil, err
	}
	return &Client{client.New(drivers, cfg, client.RealPlatform(cfg))}, nil
}

// Close ends all waits with [ErrClosed], and all holds with an error that
// matches both [ErrLost] and ErrClosed. It releases nothing under running work:
// a key goes when its hold is unlocked, which still works, or when it expires.
//
// Close takes at most half a second, and leaves the Redis client open. To let running
// work finish first, use [Client.Shutdown].
func (c *Client) Close() error {
	c.client.Close()
	return nil
}

// Shutdown closes the Client once its work is done. It ends all waits and refuses new holds with
// [ErrClosed], except for running work: a context that descends from one of the Client's live holds
// can go on locking. Shutdown renews the holds until all are unlocked or lost, waits for their
// releases, and then calls [Client.Close].
//
// If ctx ends first it closes all the same, and returns ctx's error. With a ctx from one of
// the Client's live holds it is [ErrDeadlock], and changes nothing.
func (c *Client) Shutdown(ctx context.Context) error { return export(c.client.Shutdown(ctx)) }

// key returns the Redis key of the lock with the given name.
func (c *Client) key(name string) (string, error) {
	key, err := c.client.Key(name)
	return key, export(err)
}
