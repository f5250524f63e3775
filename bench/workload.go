package main

import (
	"fmt"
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
	brief     string // the title in a table's cell
	latency   time.Duration
}

var links = []link{
	{"loopback", "loopback", "loopback", 0},
	{"1ms", "1 ms added", "+1 ms", time.Millisecond},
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
	shards     int // of a cluster
	// arrivals, if not zero, makes it an open loop: so many requests a second each start a
	// goroutine that runs one cycle. The goroutines above then only open the connections.
	arrivals int
}

func (w workload) workers() int { return w.clients * w.goroutines }

// pick chooses one of the names, the kth with a chance of about 1/k times the first's.
func (w workload) pick() int {
	return min(int(math.Pow(float64(w.names+1), rand.Float64())), w.names) - 1
}

const briefSection = 20 * time.Microsecond

var workloads = []workload{
	{id: "8x8", title: "mutex, 8 clients × 8 goroutines", topology: standalone, kind: plain, clients: 8, goroutines: 8, names: 1, section: briefSection},
	{id: "fenced", title: "Fenced, 8 × 8", topology: standalone, kind: fenced, clients: 8, goroutines: 8, names: 1, section: briefSection},
	{id: "lease", title: "Lease, 8 × 8", topology: standalone, kind: leased, clients: 8, goroutines: 8, names: 1, section: briefSection},
	{id: "maxhold", title: "MaxHold, 8 × 8", topology: standalone, kind: capped, clients: 8, goroutines: 8, names: 1, section: briefSection},
	{id: "semaphore", title: "semaphore of 4, 8 × 8", topology: standalone, kind: semaphore, clients: 8, goroutines: 8, names: 1, section: briefSection},
	{id: "readwrite", title: "90% reads, 8 × 8", topology: standalone, kind: readWrite, clients: 8, goroutines: 8, names: 1, section: briefSection, writeEvery: 10},
	{id: "readmostly", title: "99% reads, 8 × 8", topology: standalone, kind: readWrite, clients: 8, goroutines: 8, names: 1, section: briefSection, writeEvery: 100},
	{id: "1x64", title: "mutex, 1 × 64", topology: standalone, kind: plain, clients: 1, goroutines: 64, names: 1, section: briefSection},
	{id: "replica", title: "mutex, 8 × 8, with a replica", topology: replicated, kind: plain, clients: 8, goroutines: 8, names: 1, section: briefSection},
	{id: "quorum", title: "mutex, 8 × 8, on a quorum of three", topology: quorum, kind: plain, clients: 8, goroutines: 8, names: 1, section: briefSection},

	{id: "16x1", title: "mutex, 16 × 1", topology: standalone, kind: plain, clients: 16, goroutines: 1, names: 1, section: briefSection},
	{id: "fenced16x1", title: "Fenced, 16 × 1", topology: standalone, kind: fenced, clients: 16, goroutines: 1, names: 1, section: briefSection},
	{id: "fair", title: "Fair, 8 × 8", topology: standalone, kind: fair, clients: 8, goroutines: 8, names: 1, section: briefSection},
	{id: "slow", title: "5 ms section, 4 × 2", topology: standalone, kind: plain, clients: 4, goroutines: 2, names: 1, section: 5 * time.Millisecond},

	{id: "solo", title: "one goroutine", topology: standalone, kind: plain, clients: 1, goroutines: 1},
	{id: "names", title: "256 goroutines on different names", topology: standalone, kind: plain, clients: 1, goroutines: 256},
	{id: "cluster", title: "256 on different names, on a cluster of three", topology: cluster, kind: plain, clients: 1, goroutines: 256, shards: 3},
	{id: "zipf", title: "8 × 32 on 10,000 names by Zipf's law, 1 ms section", topology: standalone, kind: plain, clients: 8, goroutines: 32, names: 10_000, section: time.Millisecond},
}

// service is the load of a service that locks another name for each request. It runs on loopback.
var service = workload{id: "service", title: "5,000 arrivals a second on different names", topology: standalone, kind: plain, clients: 1, goroutines: 8, arrivals: 5000}

// scaling is one workload on clusters of several sizes. They run on loopback, in the same rounds.
var scaling = []workload{onShards(1), onShards(3), onShards(6)}

func onShards(n int) workload {
	title := fmt.Sprintf("256 on different names, on a cluster of %d", n)
	return workload{id: "shards", title: title, topology: cluster, kind: plain, clients: 1, goroutines: 256, shards: n}
}

// charted are the workloads in the chart.
var charted = []string{"8x8", "fenced", "readwrite", "16x1", "solo", "names"}
