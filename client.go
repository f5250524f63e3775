package redlatch

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/driver/goredis"
	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/history"
	"github.com/redlatch/redlatch/internal/pubsub"
	"github.com/redlatch/redlatch/internal/route"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/internal/store/quorum"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const (
	closeTimeout = 500 * time.Millisecond
	// troubleEvery is the least time between two log lines about an outage.
	troubleEvery = 30 * time.Second
)

// A Client makes locks on one Redis deployment, or on a quorum of them. It is
// safe for concurrent use, and a process needs only one.
type Client struct {
	config
	life context.Context // ends on Close
	stop context.CancelFunc
	// waits ends on Shutdown too.
	waits     context.Context
	stopWaits context.CancelFunc

	clock   *sched.Real
	engine  *engine.Engine
	store   store.Store
	nodes   []*redisstore.Store // one, unless it is a quorum
	quorum  bool
	writers []*history.Writer // one for each node
	owners  *redisstore.Owners

	// busy counts the calls that may yet have something to take back from Redis.
	busy       atomic.Int64
	troubledAt atomic.Int64 // the core.Instant at which an outage was last logged, or zero
}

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
		var err error
		if drivers[i], err = goredis.New(rdb); err != nil {
			return nil, invalid("%v", err)
		}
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
	c := &Client{config: cfg, clock: sched.New(), quorum: isQuorum, owners: redisstore.NewOwners(cfg.pid, cfg.host, cfg.prefix, cfg.servers.Guard.On)}
	c.life, c.stop = context.WithCancel(context.Background())
	c.waits, c.stopWaits = context.WithCancel(c.life)
	var voters []quorum.Node
	for i, d := range drivers {
		router := route.New(d, c.clock, cfg.servers)
		settings := redisstore.Config{Index: i}
		if !cfg.pollOnly {
			settings.Hub = pubsub.NewHub(c.life, router)
		}
		node := redisstore.New(router, settings)
		c.nodes, voters = append(c.nodes, node), append(voters, node)
		c.writers = append(c.writers, history.NewWriter(node, cfg.prefix))
	}
	if c.store = c.nodes[0]; isQuorum {
		c.store = quorum.New(voters, c.clock)
	}
	c.engine = engine.New(core.Config{
		WatchdogLease: cfg.watchdogLease, Quorum: isQuorum, PermanentTokens: cfg.permanentTokens, Guarded: cfg.servers.Guard.On,
		NewOwner: c.owners.Next, Jitter: jitter,
	}, c.store, c.clock, c.owners.Mailbox(), func(key string, f core.Failure) { c.noteTrouble(errorOf(c.name(key), f)) })
	return c, nil
}

func jitter(upTo time.Duration) time.Duration { return rand.N(upTo + 1) }

// Close ends all waits with [ErrClosed], and all holds with an error that
// matches both [ErrLost] and ErrClosed. It releases nothing under running work:
// a key goes when its hold is unlocked, which still works, or when it expires.
//
// Close takes at most half a second, and leaves the Redis client open. To let running
// work finish first, use [Client.Shutdown].
func (c *Client) Close() error {
	c.stop()
	c.engine.Close()
	for _, node := range c.nodes {
		node.Close()
	}
	// A process often exits next, so let the waiters withdraw from Redis first.
	for start := time.Now(); !c.settled() && time.Since(start) < closeTimeout; {
		time.Sleep(time.Millisecond)
	}
	c.clock.Close()
	return nil
}

func (c *Client) settled() bool {
	return c.busy.Load() == 0 && !c.recording() && !slices.ContainsFunc(c.nodes, func(n *redisstore.Store) bool { return !n.Settled() })
}

// recording reports whether anything is yet to be added to the history.
func (c *Client) recording() bool {
	return slices.ContainsFunc(c.writers, func(w *history.Writer) bool { return !w.Idle() })
}

func (c *Client) isClosed() bool { return c.life.Err() != nil }

// key returns the Redis key of the lock with the given name.
func (c *Client) key(name string) (string, error) {
	if name == "" || len(name) > maxName {
		return "", failure(name, ErrInvalid, "a name must have 1 to %d bytes, not %d", maxName, len(name))
	}
	key := c.prefix + name
	if err := redisstore.CheckKey(key); err != nil {
		return "", failure(name, ErrInvalid, "%w", err)
	}
	return key, nil
}

// name is the reverse of key.
func (c *Client) name(key string) string { return strings.TrimPrefix(redisstore.LockOf(key), c.prefix) }

func (c *Client) log() *slog.Logger { return c.servers.Logger }

func (c *Client) usable(ctx context.Context, name string) error { return c.stopped(ctx, name, nil) }

// stopped returns the error for a call that Close or ctx has ended, if one has.
// last is what was in the call's way, if that is known.
func (c *Client) stopped(ctx context.Context, name string, last error) error {
	switch {
	case c.isClosed():
		return closed(name)
	case ctx.Err() != nil:
		return interrupted(ctx, name, last)
	}
	return nil
}

// noteTrouble logs an outage that a call is waiting out.
func (c *Client) noteTrouble(err error) {
	if !outage(err) {
		return
	}
	now, last := c.engine.Now()+1, c.troubledAt.Load()
	if (last == 0 || now.Sub(core.Instant(last)) >= troubleEvery) && c.troubledAt.CompareAndSwap(last, int64(now)) {
		c.log().Warn("redlatch: waiting through an outage", "cause", err)
	}
}
