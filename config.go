package redlatch

import (
	"log/slog"
	"os"
	"time"

	"github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/primary"
)

// A ClientOption configures a [Client].
type ClientOption func(*config)

type config struct {
	*client.Config
	observers *observers
	err       error
}

// WithWatchdogLease sets the lease of locks taken without [Lease] or [Watchdog]. It is renewed
// every third, and is how long a crashed holder blocks others. The default is 30 s.
func WithWatchdogLease(d time.Duration) ClientOption {
	return func(c *config) { c.WatchdogLease = d }
}

// WithPrefix puts s before every name to make its key. By default the key is
// the name, as in Redisson.
func WithPrefix(s string) ClientOption {
	return func(c *config) { c.Prefix = s }
}

// WithReplicas requires n replicas to acknowledge each grant and renewal within
// timeout, which must be below the Redis client's ReadTimeout. Zero turns
// acknowledgement off. By default every replica that is keeping up must acknowledge
// within a second, and at least one if the primary has had any. Where a server does not
// describe its replicas, this option is the only way to have them waited for.
func WithReplicas(n int, timeout time.Duration) ClientOption {
	return func(c *config) {
		if n < 0 || n > 0 && timeout < time.Millisecond {
			c.err = invalid("WithReplicas(%d, %v) needs a count of 0 or more and a timeout of 1ms or more", n, timeout)
		}
		c.Servers.Replicas, c.Servers.ReplicaTimeout = n, max(timeout, 0)
	}
}

// WithRestartGuard has the Client wait for d before it counts a grant from a server that has lost
// data: after a restart, a flush or an eviction, and on a new server. If all clients have it, leases
// of up to d are safe even when their holders cannot reach Redis.
//
// Without it the Client waits for 1.5 s after a restart, or for a watchdog lease if any client knew the
// earlier process, and for 0.75 s after a flush or an eviction. That is enough for holders that can reach
// Redis. A d of zero turns the guard off: the Client then neither waits, nor reclaims, nor checks.
func WithRestartGuard(d time.Duration) ClientOption {
	return func(c *config) { c.Servers.Guard.On, c.Servers.Guard.Wait = d != 0, d }
}

// WithPermanentTokens keeps fencing counters for ever, as sharing them with
// Redisson requires. By default an idle counter expires.
func WithPermanentTokens() ClientOption {
	return func(c *config) { c.PermanentTokens = true }
}

// WithPollOnly makes waiters poll and never subscribe. They do so by themselves
// where the server refuses pub/sub.
func WithPollOnly() ClientOption {
	return func(c *config) { c.PollOnly = true }
}

// WithDeadlockDetection ends a cycle of callers that each hold a mutex or a write and wait for the
// next one's, or for their turn to re-enter. Within about three seconds the call that began last
// fails with [ErrDeadlock]. All in the cycle need the option, and must lock with their holds'
// contexts. It costs nothing until a wait is a second old.
//
// It is not the default, since a goroutine may wait under a hold that does not wait for it.
// Give such a goroutine a context from [Detach].
func WithDeadlockDetection() ClientOption {
	return func(c *config) { c.DetectDeadlocks = true }
}

// WithHistory has the Client add its grants, releases and losses to [Client.History], in the
// background. Nested holds are left out. A failure to record never fails a lock.
func WithHistory() ClientOption {
	return func(c *config) { c.History = true }
}

// WithOperator names the person or the service that uses the Client, in up to 256 bytes,
// for [Record.By].
func WithOperator(name string) ClientOption {
	return func(c *config) { c.Operator = name }
}

// WithLogger has the Client log lost and reclaimed locks, failed releases, holds that were dropped
// without Unlock, waits for a server that has lost data, and what a server makes it do without.
// By default it is silent.
func WithLogger(l *slog.Logger) ClientOption {
	return func(c *config) { c.Servers.Logger = l }
}

// WithObserver has the Client report to o. If it is given several times, each Observer hears, in that order.
func WithObserver(o Observer) ClientOption {
	return func(c *config) {
		if o != nil {
			c.observers.all = append(c.observers.all, o)
		}
	}
}

func newConfig(opts []ClientOption, quorum bool) (client.Config, error) {
	c := config{observers: &observers{}, Config: &client.Config{
		WatchdogLease: 30 * time.Second,
		Quorum:        quorum,
		Export:        export,
		Servers:       primary.Config{Replicas: primary.AutoReplicas, ReplicaTimeout: time.Second, Guard: guard.Config{On: true}},
	}}
	c.Host, _ = os.Hostname() // It is only for people to read.
	c.PID = os.Getpid()
	for _, opt := range opts {
		if opt == nil {
			return *c.Config, invalid("a ClientOption is nil")
		}
		opt(&c)
	}
	c.Servers.Guard.Prefix, c.Servers.Guard.Lease = c.Prefix, c.WatchdogLease
	if c.Servers.Logger == nil {
		c.Servers.Logger = slog.New(slog.DiscardHandler)
	}
	c.observers.log = c.Servers.Logger
	c.Observer = c.observers.asOne()
	if err := checkLease("WithWatchdogLease", c.WatchdogLease); err != nil {
		return *c.Config, invalid("%v", err)
	}
	switch {
	case len(c.Prefix) > client.MaxName:
		return *c.Config, invalid("WithPrefix takes at most %d bytes, not %d", client.MaxName, len(c.Prefix))
	case len(c.Operator) > maxLabel:
		return *c.Config, invalid("WithOperator takes at most %d bytes, not %d", maxLabel, len(c.Operator))
	case c.Servers.Guard.Wait != 0 && checkLease("", c.Servers.Guard.Wait) != nil:
		return *c.Config, invalid("WithRestartGuard(%v) must be 0, or between 10ms and 30 days", c.Servers.Guard.Wait)
	case c.DetectDeadlocks && quorum:
		return *c.Config, invalid("a quorum cannot detect deadlocks, since its nodes would disagree on who holds and who waits")
	}
	return *c.Config, c.err
}
