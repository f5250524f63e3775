//go:build !floors

package topology

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// This file is about what the oldest go-redis does not have.

func withOnePool(o *redis.Options) { o.PipelinePoolSize = -1 }

func TestNewerClientsThatCouldGiveTwoHoldersAreRefusedHoweverTheyAreWrapped(t *testing.T) {
	t.Parallel()
	a, b := testbed.Start(t).Client(), testbed.Start(t).Client()
	refusesClient(t, new(redis.MultiDBClient), "two holders", a, b)
	refusesClient(t, new(redis.AutoPipeliner), "replicas", a, b)
	for name, wrap := range wrappers {
		if refusesClient(t, wrap(new(redis.MultiDBClient)), "two holders", a, b); name != "Hidden" {
			refusesClient(t, wrap(new(redis.AutoPipeliner)), "replicas", a, b)
		}
	}
}

// Its pipelines are those of the client that it wraps.
func TestHiddenAutoPipelinerExcludes(t *testing.T) {
	t.Parallel()
	s := testbed.StartReplicated(t).Primary
	piped, err := s.Client().AutoPipeline()
	locktest.Must(t, err)
	defer piped.Close()
	excludes(t, locktest.New(t, wrappers["Hidden"](piped)), locktest.New(t, s.Client()))
}

func TestHoldOutlivesAPoolThatBlockingCommandsHaveUsedUp(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	rdb := s.Client(func(o *redis.Options) { o.PoolSize = 3 })
	h := locktest.Lock(t, t.Context(), locktest.New(t, rdb, shortLease).Mutex("x"))
	block(t, s, rdb, 3)
	outlast(t, h)
	unlock(t, h)
}
