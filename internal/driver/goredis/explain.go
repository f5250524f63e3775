package goredis

import (
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/driver"
)

const poolAdvice = "the Redis client's pool has no free connection: raise its PoolSize, or give the locks a client of their own"

// classify marks the one error of go-redis's own that no waiting can cure, and names the setting behind others. It also
// drops the arguments that a server repeats of a command that it does not know, since those of AUTH are a password.
func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, redis.ErrClosed):
		return driver.Rule(err, true)
	case driver.Refused(err):
		return driver.WithoutArguments(err)
	case driver.ReadTimedOut(err):
		return fmt.Errorf("no answer within the Redis client's ReadTimeout: %w", err)
	case errors.Is(err, redis.ErrPoolTimeout), errors.Is(err, redis.ErrPoolExhausted):
		return fmt.Errorf("%s (%w)", poolAdvice, err)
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
