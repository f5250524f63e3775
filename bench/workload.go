package main

import (
	"math"
	"math/rand/v2"
	"time"
)

// A kind is the lock that a workload asks for. A library that has no such lock
// runs its plain one.
type kind string

const (
	plain     kind = "lock"
	fenced    kind = "fenced"
	fair      kind = "fair"
	leased    kind = "lease"
	capped    kind = "maxhold"
	readWrite kind = "readwrite"
	semaphore kind = "semaphore"
)

// permits is a semaphore's limit.
const permits = 4

type topology string

const (
	standalone topology = "standalone"
	replicated topology = "replicated"
	quorum     topology = "quorum"
	cluster    topology = "cluster"
)

// A link is the way from the clients to the servers.
type link struct {
	id, title string
	latency   time.Duration
}

var links = []link{
	{"loopback", "loopback", 0},
	{"1ms", "1 ms added", time.Millisecond},
}

// A workload is goroutines that lock, stay for section, and unlock, without pause.
type workload struct {
	id, title  string
	topology   topology
	kind       kind
	clients    int
	goroutines int // of each client
	// names is how many they choose from, by Zipf's law. With zero each has its own.
	names      int
	section    time.Duration
	writeEvery int // of so many read-write cycles, one is a write
}

func (w workload) workers() int { return w.clients * w.goroutines }

// pick chooses one of the names, the kth with a chance of about 1/k times the first's.
func (w workload) pick() int {
	return min(int(math.Pow(float64(w.names+1), rand.Float64())), w.names) - 1
}

const briefSection = 20 * time.Microsecond

var workloads = []workload{
	{"8x8", "mutex, 8 clients × 8 goroutines", standalone, plain, 8, 8, 1, briefSection, 0},
	{"fenced", "Fenced, 8 × 8", standalone, fenced, 8, 8, 1, briefSection, 0},
	{"lease", "Lease, 8 × 8", standalone, leased, 8, 8, 1, briefSection, 0},
	{"maxhold", "MaxHold, 8 × 8", standalone, capped, 8, 8, 1, briefSection, 0},
	{"semaphore", "semaphore of 4, 8 × 8", standalone, semaphore, 8, 8, 1, briefSection, 0},
	{"readwrite", "90% reads, 8 × 8", standalone, readWrite, 8, 8, 1, briefSection, 10},
	{"readmostly", "99% reads, 8 × 8", standalone, readWrite, 8, 8, 1, briefSection, 100},
	{"1x64", "mutex, 1 × 64", standalone, plain, 1, 64, 1, briefSection, 0},
	{"replica", "mutex, 8 × 8, with a replica", replicated, plain, 8, 8, 1, briefSection, 0},
	{"quorum", "mutex, 8 × 8, on a quorum of three", quorum, plain, 8, 8, 1, briefSection, 0},

	{"16x1", "mutex, 16 × 1", standalone, plain, 16, 1, 1, briefSection, 0},
	{"fenced16x1", "Fenced, 16 × 1", standalone, fenced, 16, 1, 1, briefSection, 0},
	{"fair", "Fair, 8 × 8", standalone, fair, 8, 8, 1, briefSection, 0},
	{"slow", "5 ms section, 4 × 2", standalone, plain, 4, 2, 1, 5 * time.Millisecond, 0},

	{"solo", "one goroutine", standalone, plain, 1, 1, 0, 0, 0},
	{"names", "256 goroutines on different names", standalone, plain, 1, 256, 0, 0, 0},
	{"cluster", "256 on different names, on a cluster of three", cluster, plain, 1, 256, 0, 0, 0},
	{"zipf", "8 × 32 on 10,000 names by Zipf's law, 1 ms section", standalone, plain, 8, 32, 10_000, time.Millisecond, 0},
}

// charted are the workloads in the chart.
var charted = []string{"8x8", "fenced", "readwrite", "16x1", "solo", "names"}
