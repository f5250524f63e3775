//go:build floors

package topology

import "github.com/redis/go-redis/v9"

// withOnePool has nothing to do in a go-redis that has no other.
func withOnePool(*redis.Options) {}
