// Package redlatchtest helps to test code that uses redlatch, with no Redis
// installed. Its locks are the real ones, scripts and all, on an embedded
// server (miniredis). That server has no replicas, eviction or cluster.
//
// [New] and [Embed] use no port, and work inside a testing/synctest bubble, where
// leases run out by the bubble's clock.
package redlatchtest

import (
	"github.com/redlatch/redlatch"
)

// TB is the part of testing.TB that [New] and [Embed] use.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// New returns a Client on an embedded server of its own. Both are closed when
// the test ends.
func New(t TB, opts ...redlatch.ClientOption) *redlatch.Client {
	t.Helper()
	return Embed(t, opts...).Client()
}
