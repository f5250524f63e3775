//go:build chaos && linux

// Package plan is what the fault suite and its workers agree on.
package plan

import (
	"slices"
	"time"
)

const (
	// Lease is the watchdog's, and the longest that any hold asks for.
	Lease = 2 * time.Second
	// Beat is the period in which workers are busy and then rest. Doing so together
	// keeps the locks contended at a small cost in CPU.
	Beat = 400 * time.Millisecond
	// Patience bounds each wait for recovery. It is meant to be reached only
	// when something is broken, however loaded the machine is.
	Patience = 90 * time.Second
)

// A Topology is a kind of deployment.
type Topology string

// The topologies.
const (
	Standalone Topology = "standalone"
	Address    Topology = "address" // a primary and a replica, behind one address that moves
	Sentinel   Topology = "sentinel"
	Cluster    Topology = "cluster"
	Quorum     Topology = "quorum"
)

// Kinds returns the ways of locking that workers use on the topology.
func (t Topology) Kinds() []string {
	kinds := []string{"mutex", "scattered", "nested", "fenced", "read", "write", "all", "election", "transfer"}
	if t == Quorum {
		return kinds
	}
	return slices.Concat(kinds, []string{"fair", "semaphore"})
}

// Name is the lock that a kind uses. Each kind has one that is held for moments,
// and a slow one that is held across renewals.
func Name(kind string, slow bool) string {
	if kind == "read" || kind == "write" {
		kind = "rw"
	}
	if slow {
		return "slow-" + kind
	}
	return kind
}

// A Plan tells one worker what to do. It is the worker's argument, as JSON.
type Plan struct {
	Seed     uint64
	Topology Topology
	Addrs    []string          // of the servers, or of the sentinels
	Primary  string            // its name to the sentinels
	Proxies  map[string]string // what to dial in place of a server
	Replicas *int              // for WithReplicas; nil for the default
	PollOnly bool
	ValkeyGo bool          // it uses that client, and not go-redis
	Busy     float64       // the share of each Beat in which the quick locks are used
	Phase    time.Duration // of the Beat, the same for all workers of a deployment
	Journal  string
	Store    string // a server that no fault touches, for fenced writes and tickets
}
