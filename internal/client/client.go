// Package client is everything that a redlatch.Client does, on arguments that have been checked. It
// puts the engine and the stores together, and carries out each call. It blocks and starts goroutines
// only through a sched.Scheduler, so the simulator runs it as it ships.
package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/deadlock"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/history"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/primary"
	"github.com/redlatch/redlatch/internal/pubsub"
	"github.com/redlatch/redlatch/internal/route"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/internal/store/quorum"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

const (
	// MaxName is the length of the longest name, in bytes.
	MaxName = 1024

	closeTimeout = 500 * time.Millisecond
	// troubleEvery is the least time between two log lines about an outage.
	troubleEvery = 30 * time.Second
)

// Config is what a client's options come to.
type Config struct {
	WatchdogLease time.Duration
	Prefix        string
	Host          string
	PID           int
	Operator      string

	Quorum, PermanentTokens, PollOnly, DetectDeadlocks, History bool

	Servers  primary.Config
	Observer hold.Observer
	// Export is as in hold.Env.
	Export func(error) error
}

// A Platform is what the simulator puts its own in the place of.
type Platform struct {
	Sched  sched.Scheduler
	Owners *redisstore.Owners
	Jitter func(upTo time.Duration) time.Duration
	NewHub func(life context.Context, router *route.Router) redisstore.Hub
	// Wrap, if set, returns what the engine is to use for the store.
	Wrap func(store.Store) store.Store
}

// RealPlatform returns that of the Go runtime.
func RealPlatform(cfg Config) Platform {
	return Platform{
		Sched:  sched.New(),
		Owners: redisstore.NewOwners(cfg.PID, cfg.Host, cfg.Prefix, cfg.Servers.Guard.On),
		Jitter: func(upTo time.Duration) time.Duration { return rand.N(upTo + 1) },
		NewHub: func(life context.Context, router *route.Router) redisstore.Hub { return pubsub.NewHub(life, router) },
	}
}

// A Client makes locks on one deployment, or on a quorum. It is safe for concurrent use.
type Client struct {
	hold.Env
	config Config
	stop   context.CancelFunc
	// waits ends on Shutdown, and with Life.
	waits     context.Context
	stopWaits context.CancelFunc

	store    store.Store
	nodes    []*redisstore.Store // one, unless it is a quorum
	writers  []*history.Writer   // one for each node
	owners   *redisstore.Owners
	detector *deadlock.Detector // nil unless it is wanted

	calls      sched.Counter // those that may yet have something to take back from Redis
	troubledAt atomic.Int64  // the core.Instant at which an outage was last logged, or zero
}

// New returns a Client on drivers. It does no I/O.
func New(drivers []driver.Driver, cfg Config, p Platform) *Client {
	c := &Client{config: cfg, owners: p.Owners}
	c.Env = hold.Env{Client: c, Sched: p.Sched, Prefix: cfg.Prefix, Export: cfg.Export, Log: cfg.Servers.Logger, Observer: cfg.Observer}
	c.Life, c.stop = context.WithCancel(context.Background())
	c.waits, c.stopWaits = context.WithCancel(c.Life)
	var voters []quorum.Node
	for i, d := range drivers {
		router, settings := route.New(d, p.Sched, cfg.Servers), redisstore.Config{Index: i}
		if !cfg.PollOnly {
			settings.Hub = p.NewHub(c.Life, router)
		}
		node := redisstore.New(router, settings)
		c.nodes, voters, c.writers = append(c.nodes, node), append(voters, node), append(c.writers, history.NewWriter(node, cfg.Prefix))
	}
	c.store = c.nodes[0]
	if cfg.Quorum {
		c.store = quorum.New(voters, p.Sched)
	}
	if p.Wrap != nil {
		c.store = p.Wrap(c.store)
	}
	if cfg.History {
		c.Record = func(e history.Entry, at time.Time) { c.record(redisstore.Holds, e, at) }
	}
	if cfg.DetectDeadlocks {
		c.detector = deadlock.New(&c.Env, c.nodes[0], c.owners.ReportKey())
	}
	c.Engine = engine.New(core.Config{
		WatchdogLease: cfg.WatchdogLease, Quorum: cfg.Quorum, PermanentTokens: cfg.PermanentTokens, Guarded: cfg.Servers.Guard.On,
		NewOwner: c.owners.Next, Jitter: p.Jitter,
	}, c.store, p.Sched, c.owners.Mailbox(), func(key string, f core.Failure) { c.noteTrouble(fault.Of(c.Name(key), f)) })
	return c
}

// Key returns the Redis key of the lock with the given name.
func (c *Client) Key(name string) (string, error) {
	if name == "" || len(name) > MaxName {
		return "", fault.New(name, fault.ErrInvalid, "a name must have 1 to %d bytes, not %d", MaxName, len(name))
	}
	key := c.Prefix + name
	if err := redisstore.CheckKey(key); err != nil {
		return "", fault.New(name, fault.ErrInvalid, "%w", err)
	}
	return key, nil
}

// Quorum reports whether the Client's locks are held on a majority of its nodes.
func (c *Client) Quorum() bool { return c.config.Quorum }

// WaitInside has the Client tell, in each queue that it joins, that it runs inside the holds of these owners.
func (c *Client) WaitInside(owners []string) { c.nodes[0].WaitInside(owners) } // A quorum has no queues.

// Close ends all waits and holds.
func (c *Client) Close() {
	c.stop()
	c.Engine.Close()
	for _, node := range c.nodes {
		node.Close()
	}
	// A process often exits next, so let the waiters withdraw from Redis first.
	patience, stop := c.timeout(closeTimeout)
	defer stop()
	c.Sched.Wait(c.calls.Zero(), patience, nil)
	for _, node := range c.nodes {
		c.Sched.Wait(node.Settled(), patience, nil)
	}
	c.awaitHistory(patience, nil)
	c.Sched.Close()
}

// Shutdown closes the Client once its holds have ended and their releases have been answered, or ctx has ended.
func (c *Client) Shutdown(ctx context.Context) error {
	if h := hold.Under(ctx, &c.Env); h != nil {
		return fault.New(h.Name(), fault.ErrDeadlock, "Shutdown would wait for the hold that it is called under")
	}
	defer c.Close()
	c.stopWaits()
	c.Sched.Wait(c.Engine.Drain(), ctx.Done(), nil)
	if left := c.Engine.Len(); ctx.Err() != nil && left > 0 {
		return fmt.Errorf("redlatch: closed with %d locks still held: %w", left, ctx.Err())
	}
	for _, node := range c.nodes {
		for progress := node.Releasing(); progress != nil && c.Life.Err() == nil; progress = node.Releasing() {
			if ctx.Err() != nil {
				return fmt.Errorf("redlatch: closed before Redis had answered every release: %w", ctx.Err())
			}
			c.Sched.Wait(progress, ctx.Done(), c.Life.Done())
		}
	}
	return nil
}

// timeout returns a channel that is closed after d.
func (c *Client) timeout(d time.Duration) (over <-chan struct{}, stop func()) {
	ch := make(chan struct{})
	timer := c.Sched.After(d, func() { close(ch) })
	return ch, func() { timer.Stop() }
}

// awaitHistory waits until nothing is left to be added to the history, or either channel is closed.
func (c *Client) awaitHistory(stop, abort <-chan struct{}) {
	for _, w := range c.writers {
		c.Sched.Wait(w.Idle(), stop, abort)
	}
}

// record adds e, which happened at a time by this process's clock, to the history. It returns at once.
func (c *Client) record(log redisstore.LogKind, e history.Entry, at time.Time) {
	e.ID, e.Operator = c.owners.Next(store.Traits{}), c.config.Operator
	for _, w := range c.writers {
		w.Write(log, e, at)
	}
}

// noteTrouble logs an outage that a call is waiting out.
func (c *Client) noteTrouble(err error) {
	now, last := c.Engine.Now()+1, c.troubledAt.Load()
	if !fault.Outage(err) || last != 0 && now.Sub(core.Instant(last)) < troubleEvery {
		return
	}
	first := c.troubledAt.CompareAndSwap(last, int64(now))
	if first {
		c.Log.Warn("redlatch: waiting through an outage", "cause", c.Export(err))
	}
}
