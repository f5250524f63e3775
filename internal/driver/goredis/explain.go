package goredis

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/driver"
)

const (
	greetingWait  = 100 * time.Millisecond
	greetingEvery = time.Second
	poolAdvice    = "the Redis client's pool has no free connection: raise its PoolSize, or give the locks a client of their own"
)

// classify marks the one error of go-redis's own that no waiting can cure.
func classify(err error) error {
	if errors.Is(err, redis.ErrClosed) {
		return driver.Rule(err, true)
	}
	return err
}

// Explain implements driver.Node.
func (n *node) Explain(ctx context.Context, err error) error {
	switch {
	case driver.Ruled(err):
	case driver.HungUp(err):
		if said := n.readGreeting(ctx); said != "" {
			return fmt.Errorf("the server turns connections away: %q (%w)", said, err)
		}
		return fmt.Errorf("the server, or a proxy before it, closed the connection: %w", err)
	case driver.ReadTimedOut(err):
		return fmt.Errorf("no answer within the Redis client's ReadTimeout: %w", err)
	case errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted):
		return fmt.Errorf("%s (%w)", poolAdvice, err)
	case driver.Moved(err) && n.cluster == nil:
		return fmt.Errorf("the server is one node of a cluster, which needs a cluster client: %w", err)
	}
	return err
}

// Congestion implements driver.Node.
func (n *node) Congestion() string {
	if rdb := n.rdb.plain; rdb != nil {
		if stats := rdb.PoolStats(); stats.IdleConns == 0 && int(stats.TotalConns) >= rdb.Options().PoolSize {
			return poolAdvice
		}
	}
	return ""
}

// ReadTimeout implements driver.Node.
func (n *node) ReadTimeout() time.Duration {
	if n.rdb.plain == nil {
		return 0
	}
	return max(n.rdb.plain.Options().ReadTimeout, 0)
}

// A greeting is what a server last said to a new connection before it was asked.
type greeting struct {
	mu     sync.Mutex
	readAt time.Time
	text   string
}

// readGreeting returns the error with which the server meets a new connection, as
// it does at maxclients and in protected mode. go-redis takes that for a refusal
// of HELLO, writes on, and reports only that the connection broke.
func (n *node) readGreeting(ctx context.Context) string {
	g := &n.greeting
	g.mu.Lock()
	defer g.mu.Unlock()
	if n.rdb.plain == nil || time.Since(g.readAt) < greetingEvery {
		return g.text
	}
	g.readAt, g.text = time.Now(), ""

	ctx, cancel := context.WithTimeout(ctx, greetingEvery)
	defer cancel()
	options := n.rdb.plain.Options()
	conn, err := options.Dialer(ctx, options.Network, options.Addr)
	if err != nil {
		return ""
	}
	defer conn.Close()
	if conn.SetReadDeadline(time.Now().Add(greetingWait)) != nil {
		return ""
	}
	line, _ := bufio.NewReader(io.LimitReader(conn, 120)).ReadString('\n') // It is empty after an error.
	if text, refused := strings.CutPrefix(line, "-"); refused {
		g.text = strings.TrimSpace(text)
	}
	return g.text
}
