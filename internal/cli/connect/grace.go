package connect

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/guard"
)

// graceName begins the names that are inspected only for their servers' sake. Nothing locks them.
const graceName = "redlatch-grace"

// Grace returns for how much longer some lock would not be granted, because its server has restarted
// or is new. It changes nothing, so it does not see a restart that no client has met yet. With an
// error, the result is that of the primaries that have answered.
func (c *Conn) Grace(ctx context.Context) (time.Duration, error) {
	names, err := c.nameOnEachPrimary(ctx)
	if err != nil {
		return 0, err
	}
	graces, failures := make([]time.Duration, len(names)), make([]error, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		wg.Go(func() {
			status, err := c.Locks.Inspect(ctx, name)
			graces[i], failures[i] = status.Grace, err
		})
	}
	wg.Wait()
	return slices.Max(graces), errors.Join(failures...)
}

// nameOnEachPrimary returns at least one name.
func (c *Conn) nameOnEachPrimary(ctx context.Context) ([]string, error) {
	cluster, ok := c.Targets[0].Redis.(*redis.ClusterClient)
	if !ok {
		return []string{graceName}, nil
	}
	var mu sync.Mutex
	unfound := make(map[*redis.Client]bool)
	err := cluster.ForEachMaster(ctx, func(_ context.Context, primary *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		unfound[primary] = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for n := 0; ; n++ {
		// These hash tags are the markers', so they reach every primary that can have a lock.
		name := graceName + "{" + strconv.Itoa(n) + "}"
		owner, err := cluster.MasterForKey(ctx, c.prefix+name)
		if err != nil {
			return nil, err
		}
		if n == 0 || unfound[owner] {
			names = append(names, name)
			delete(unfound, owner)
		}
		_, hasNext := guard.ClusterKey(c.prefix, n+1)
		if len(unfound) == 0 || !hasNext {
			return names, nil
		}
	}
}
