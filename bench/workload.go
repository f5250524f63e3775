package main

import "time"

// A kind is the lock that a workload asks for. A library that has no such lock
// runs its plain one.
type kind string

const (
	plain     kind = "lock"
	fenced    kind = "fenced"
	fair      kind = "fair"
	readWrite kind = "readwrite"
)

// writeEvery is how many read-write cycles hold one write.
const writeEvery = 10

type topology string

const (
	standalone topology = "standalone"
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
	oneName    bool
	section    time.Duration
	targets    map[string]float64 // by link: the least ratio to the best peer
}

func (w workload) workers() int { return w.clients * w.goroutines }

const briefSection = 20 * time.Microsecond

var workloads = []workload{
	{"solo", "one goroutine", standalone, plain, 1, 1, false, 0, targets(0.9, 0.97)},
	{"names", "256 goroutines, all different names", standalone, plain, 1, 256, false, 0, targets(2, 1.2)},
	{"1x64", "one name, 1 client × 64 goroutines", standalone, plain, 1, 64, true, briefSection, targets(6, 25)},
	{"8x8", "one name, 8 clients × 8 goroutines", standalone, plain, 8, 8, true, briefSection, targets(5, 30)},
	{"16x1", "one name, 16 clients × 1 goroutine", standalone, plain, 16, 1, true, briefSection, targets(1, 1.7)},

	{"slow", "5 ms section, one name, 4 × 2", standalone, plain, 4, 2, true, 5 * time.Millisecond, nil},
	{"fenced", "fenced, one name, 8 × 8", standalone, fenced, 8, 8, true, briefSection, nil},
	{"fair", "fair, one name, 8 × 8", standalone, fair, 8, 8, true, briefSection, nil},
	{"readwrite", "nine reads to a write, one name, 8 × 8", standalone, readWrite, 8, 8, true, briefSection, nil},
	{"quorum", "quorum of three, one name, 8 × 8", quorum, plain, 8, 8, true, briefSection, nil},
	{"cluster", "cluster of three, 256 different names", cluster, plain, 1, 256, false, 0, nil},
}

func targets(loopback, delayed float64) map[string]float64 {
	return map[string]float64{links[0].id: loopback, links[1].id: delayed}
}

// What a workload with targets must also meet on one name.
const (
	leastJain     = 0.95
	mostWaitShare = 0.1 // of redsync's longest wait
)
