//go:build chaos && linux

// Package plan is what the fault suite and its workers agree on.
package plan

import (
	"fmt"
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

// LatchName is the key of a latch's count. With an id of "*" it matches those, and none of their side keys.
func LatchName(id string) string { return LatchPrefix + id + ".count" }

const (
	// LatchPrefix begins every key of a latch.
	LatchPrefix = "latch."
	// Upheavals is a number in the store. It grows by one before a loss of data or a failover, and again
	// after the recovery, so it is odd while a latch's count may be lost.
	Upheavals = "upheavals"
	// LatchWaits is a hash in the store, which counts the waits that were judged by LatchWait.
	LatchWaits = "latch-waits"
	// ShutDown is the line on stdin that has a worker stop by Client.Shutdown.
	ShutDown = "shut down\n"
)

const (
	// Partitions is the name of those that the workers share, and PartitionCount divides evenly among no fleet of theirs.
	Partitions     = "shards"
	PartitionCount = 7
	// PartitionPrefix begins the name of each lock that they are made of.
	PartitionPrefix = Partitions + ":partition:"
	// Restless is a key in the store. While it exists, the members of the partitions come and go.
	Restless = "restless"
)

// The ways in which a latch ends.
const (
	LatchCounted = "counted down"
	LatchDeleted = "deleted"
)

// LatchWait describes a wait by how its latch ended, and whether it reported a loss.
func LatchWait(ending string, lost bool) string { return fmt.Sprintf("%s, lost %t", ending, lost) }

// A Plan tells one worker what to do. It is the worker's argument, as JSON.
type Plan struct {
	Seed         uint64
	Topology     Topology
	Addrs        []string          // of the servers, or of the sentinels
	Primary      string            // its name to the sentinels
	Proxies      map[string]string // what to dial in place of a server
	Replicas     *int              // for WithReplicas; nil for the default
	RestartGuard *time.Duration    // for WithRestartGuard; nil for the default
	PollOnly     bool
	ValkeyGo     bool          // it uses that client, and not go-redis
	Busy         float64       // the share of each Beat in which the quick locks are used
	Phase        time.Duration // of the Beat, the same for all workers of a deployment
	Journal      string
	Store        string // a server that no fault touches, for fenced writes, tickets and invitations to latches
}
