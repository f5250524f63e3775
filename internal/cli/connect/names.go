package connect

import (
	"context"
	"iter"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/route"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file finds names for completion, which has nobody to tell of a failure and offers what it has by then.

// Held yields the names of the locks that are held and that begin with start.
func (c *Conn) Held(ctx context.Context, start string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for status, err := range c.Locks.List(ctx, route.EscapeGlob(start)+"*") {
			if err != nil {
				return
			}
			wanted := yield(status.Name)
			if !wanted {
				return
			}
		}
	}
}

// Remembered yields the names that begin with start and have the outcome of a Once stored. An outcome
// may be past its time, and a name may come twice.
func (c *Conn) Remembered(ctx context.Context, start string) iter.Seq[string] {
	pattern := route.EscapeGlob(c.prefix+start) + redisstore.SideKeys
	return func(yield func(string) bool) {
		for _, primary := range c.primaries(ctx) {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				var keys []string
				keys, cursor = primary.Scan(ctx, cursor, pattern, route.ScanStep).Val() // A failure gives the last cursor, 0.
				for _, sideKey := range keys {
					key, ok := redisstore.LockOfOutcome(sideKey)
					if !ok {
						continue
					}
					wanted := yield(strings.TrimPrefix(key, c.prefix))
					if !wanted {
						return
					}
				}
			}
		}
	}
}

func (c *Conn) primaries(ctx context.Context) (primaries []redis.UniversalClient) {
	cluster, ok := c.Targets[0].Redis.(*redis.ClusterClient)
	if !ok {
		return []redis.UniversalClient{c.Targets[0].Redis}
	}
	var mu sync.Mutex
	_ = cluster.ForEachMaster(ctx, func(_ context.Context, primary *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		primaries = append(primaries, primary)
		return nil
	})
	return primaries
}
