// Package connect turns the command's connection settings into clients.
package connect

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
)

// Config holds the settings that all commands share.
type Config struct {
	URLs   []string // several make a quorum
	Prefix string

	// These are for URLs that have none. Without a password of their own, Sentinels get the primary's.
	User                       string
	Password, SentinelPassword Password

	CAFile, CertFile, KeyFile string

	Replicas       *int // nil leaves it to the library
	ReplicaTimeout time.Duration
	RestartGuard   *time.Duration // nil leaves it to the library, and zero turns the guard off
}

// A Target is what one URL names.
type Target struct {
	Label    string // names it to the user, without credentials
	Topology Topology
	Redis    redis.UniversalClient

	// These are for explaining errors.
	tls   bool
	login func() (user, password string)
}

// A Conn is a lock client and the Redis clients under it.
type Conn struct {
	Locks   *redlatch.Client
	Targets []Target

	prefix string
}

// Open makes the clients and does no network I/O, so any error is one in c or opts.
func (c Config) Open(opts ...redlatch.ClientOption) (_ *Conn, err error) {
	conn := &Conn{prefix: c.Prefix}
	defer func() {
		if err != nil {
			conn.Close()
		}
	}()
	credentials, err := c.credentials()
	if err != nil {
		return nil, err
	}
	var nodes []redis.UniversalClient
	for _, url := range c.URLs {
		target, err := newTarget(url, credentials)
		if err != nil {
			return nil, fmt.Errorf("--redis: %w", err)
		}
		repeated := slices.ContainsFunc(conn.Targets, func(t Target) bool { return strings.EqualFold(t.Label, target.Label) })
		conn.Targets, nodes = append(conn.Targets, target), append(nodes, target.Redis)
		if repeated {
			return nil, fmt.Errorf("--redis: %s is given twice, and a quorum needs independent servers", target.Label)
		}
	}

	opts = append(opts, redlatch.WithPrefix(c.Prefix))
	if c.Replicas != nil {
		opts = append(opts, redlatch.WithReplicas(*c.Replicas, c.ReplicaTimeout))
	}
	if c.RestartGuard != nil {
		opts = append(opts, redlatch.WithRestartGuard(*c.RestartGuard))
	}
	if conn.IsQuorum() {
		conn.Locks, err = redlatch.NewQuorum(nodes, opts...)
	} else {
		conn.Locks, err = redlatch.New(nodes[0], opts...)
	}
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// IsQuorum reports whether the targets are the nodes of a quorum.
func (c *Conn) IsQuorum() bool { return len(c.Targets) > 1 }

// Close closes every client.
func (c *Conn) Close() {
	if c.Locks != nil {
		_ = c.Locks.Close()
	}
	for _, target := range c.Targets {
		_ = target.Redis.Close()
	}
}
