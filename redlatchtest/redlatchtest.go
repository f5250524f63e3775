// Package redlatchtest helps to test code that uses redlatch, with no Redis
// installed. Its locks are the real ones, scripts and all, on an embedded
// server (miniredis). That server has no replicas, eviction or cluster.
package redlatchtest

import (
	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
)

// TB is the part of testing.TB that [New] uses.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// New returns a Client on an embedded server of its own. Both are closed when
// the test ends.
func New(t TB, opts ...redlatch.ClientOption) *redlatch.Client {
	t.Helper()
	server, err := StartServer(0)
	if err != nil {
		t.Fatalf("redlatchtest: %v", err)
	}
	t.Cleanup(server.Close)

	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { _ = rdb.Close() })

	locks, err := redlatch.New(rdb, opts...)
	if err != nil {
		t.Fatalf("redlatchtest: %v", err)
	}
	t.Cleanup(func() { _ = locks.Close() })
	return locks
}
