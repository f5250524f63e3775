package redlatch

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/quorum"
	"github.com/redlatch/redlatch/internal/transport"
	"github.com/redlatch/redlatch/internal/turnstile"
	"github.com/redlatch/redlatch/internal/wakeup"
	"github.com/redlatch/redlatch/internal/watchdog"
)

const (
	closeTimeout = 500 * time.Millisecond
	// patience is how long a single attempt on a quorum waits for a slow node
	// whose answer matters.
	patience = 250 * time.Millisecond
	// troubleEvery is the least time between two log lines about an outage.
	troubleEvery = 30 * time.Second
)

// A Client makes locks on one Redis deployment, or on a quorum of them. It is
// safe for concurrent use, and a process needs only one.
type Client struct {
	config
	life context.Context // ends on Close
	stop context.CancelFunc

	store   protocol.Store
	quorum  bool
	nodes   []*protocol.Node
	senders []*transport.Sender
	hubs    []*wakeup.Hub // none with WithPollOnly

	owners   *protocol.Owners
	watchdog *watchdog.Watchdog
	lines    turnstile.Lines[lineKey, bid, gift]
	asking   atomic.Int64 // acquisitions under way
	yielded  atomic.Pointer[yield]

	troubledAt atomic.Pointer[time.Time] // when an outage was last logged
}

// New returns a Client on a server, a Sentinel group or a cluster. It does no
// I/O, and never closes rdb.
func New(rdb redis.UniversalClient, opts ...ClientOption) (*Client, error) {
	return newClient([]redis.UniversalClient{rdb}, false, opts)
}

// NewQuorum returns a Client whose locks are held on a majority of independent
// servers, by the Redlock algorithm. It offers mutexes, read-write locks and
// elections; semaphores, latches and [Fair] are [ErrInvalid].
func NewQuorum(nodes []redis.UniversalClient, opts ...ClientOption) (*Client, error) {
	if len(nodes) == 0 || len(nodes) > quorum.MaxNodes {
		return nil, invalid("a quorum needs 1 to %d nodes, not %d", quorum.MaxNodes, len(nodes))
	}
	for i, node := range nodes {
		if j := slices.IndexFunc(nodes[:i], func(other redis.UniversalClient) bool { return sameServer(node, other) }); j >= 0 {
			return nil, invalid("nodes %d and %d of the quorum are the same server", j+1, i+1)
		}
	}
	return newClient(nodes, true, opts)
}

func sameServer(a, b redis.UniversalClient) bool {
	x, _ := a.(*redis.Client)
	y, _ := b.(*redis.Client)
	if x == nil || y == nil {
		cluster, _ := a.(*redis.ClusterClient)
		return cluster != nil && b == cluster
	}
	// Every Sentinel client has this word for an address.
	return x == y || x.Options().Addr == y.Options().Addr && x.Options().Addr != "FailoverClient"
}

func newClient(nodes []redis.UniversalClient, isQuorum bool, opts []ClientOption) (*Client, error) {
	cfg, err := newConfig(opts, isQuorum)
	if err != nil {
		return nil, err
	}
	c := &Client{config: cfg, quorum: isQuorum, owners: protocol.NewOwners(), watchdog: watchdog.New(cfg.watchdogLease)}
	for _, rdb := range nodes {
		sender, err := transport.New(rdb, cfg.transport)
		if err != nil {
			return nil, invalid("%v", err)
		}
		c.senders = append(c.senders, sender)
	}
	c.life, c.stop = context.WithCancel(context.Background())
	for i, sender := range c.senders {
		c.nodes = append(c.nodes, protocol.NewNode(c.life, sender, i))
		if !cfg.pollOnly {
			c.hubs = append(c.hubs, wakeup.NewHub(c.life, sender))
		}
	}
	if c.store = c.nodes[0]; isQuorum {
		c.store = quorum.New(c.nodes, cfg.restartGuard)
	}
	return c, nil
}

// Close ends all waits with [ErrClosed], and all holds with an error that
// matches both [ErrLost] and ErrClosed. It releases nothing under running work:
// a key goes when its hold is unlocked, which still works, or when it expires.
//
// Close takes at most half a second, and leaves the Redis client open.
func (c *Client) Close() error {
	c.stop()
	c.watchdog.Stop()
	// A process often exits next, so let the waiters withdraw from Redis first.
	for start := time.Now(); !c.settled() && time.Since(start) < closeTimeout; {
		time.Sleep(time.Millisecond)
	}
	return nil
}

func (c *Client) settled() bool {
	return c.asking.Load() == 0 && !slices.ContainsFunc(c.nodes, func(n *protocol.Node) bool { return !n.Settled() })
}

func (c *Client) isClosed() bool { return c.life.Err() != nil }

// key returns the Redis key of the lock with the given name.
func (c *Client) key(name string) (string, error) {
	if name == "" || len(name) > maxName {
		return "", failure(name, ErrInvalid, "a name must have 1 to %d bytes, not %d", maxName, len(name))
	}
	key := c.prefix + name
	if err := protocol.CheckKey(key); err != nil {
		return "", failure(name, ErrInvalid, "%w", err)
	}
	return key, nil
}

// start sends op, and returns where its reply will come.
func (c *Client) start(op protocol.Op) <-chan protocol.Reply {
	replies := make(chan protocol.Reply, 1)
	c.store.Do(op, func(r protocol.Reply) { replies <- r })
	return replies
}

// call sends op and waits for its reply, which must be OK.
func (c *Client) call(ctx context.Context, name string, op protocol.Op) (protocol.Reply, error) {
	if err := c.usable(ctx, name); err != nil {
		return protocol.Reply{}, err
	}
	return c.receive(ctx, name, c.start(op))
}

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

func (c *Client) receive(ctx context.Context, name string, replies <-chan protocol.Reply) (protocol.Reply, error) {
	select {
	case r := <-replies:
		if r.Outcome != protocol.OK {
			return r, refusal(name, r)
		}
		return r, nil
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return protocol.Reply{}, c.stopped(ctx, name, refusal(name, c.unanswered()))
}

// unanswered stands in for a reply that has not come.
func (c *Client) unanswered() protocol.Reply {
	if c.quorum {
		return noAnswer
	}
	return protocol.Reply{Outcome: protocol.Failed, Err: c.senders[0].Silence()}
}

// noteTrouble logs an outage that a call is waiting out.
func (c *Client) noteTrouble(err error) {
	if !outage(err) {
		return
	}
	now := time.Now()
	if last := c.troubledAt.Load(); (last == nil || now.Sub(*last) >= troubleEvery) && c.troubledAt.CompareAndSwap(last, &now) {
		c.transport.Logger.Warn("redlatch: waiting through an outage", "cause", err)
	}
}
