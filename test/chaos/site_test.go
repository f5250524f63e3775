//go:build chaos && linux

package chaos

import (
	"hash/crc64"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// Of a site's workers, the first few reach the servers through proxies.
const workerCount, proxiedCount = 4, 2

// A site is one deployment and its workers.
type site struct {
	*rand.Rand
	t        *testing.T
	topology plan.Topology

	servers  []*testbed.Server // those that hold locks
	pair     *testbed.Replicated
	sentinel *testbed.Sentinel
	cluster  *testbed.Cluster
	store    *testbed.Server
	workers  []*worker

	cutOff    []*worker // those whose checks the present faults may hold up
	amnesties []history.Amnesty
	upheavals int // as in the store
	tally     tally
	total     *tally // of all sites
	counted   map[*worker]int
}

func newSite(t *testing.T, topology plan.Topology, binary string, total *tally) *site {
	stream := crc64.Checksum([]byte(t.Name()), crc64.MakeTable(crc64.ISO))
	s := &site{
		Rand: rand.New(rand.NewPCG(*seed, stream)), t: t, topology: topology,
		store: testbed.Start(t), total: total, counted: map[*worker]int{},
	}
	p := plan.Plan{Topology: topology, Store: s.store.Addr, Busy: *busy, Phase: s.upTo(plan.Beat)}
	switch topology {
	case plan.Standalone:
		s.servers = []*testbed.Server{testbed.Start(t)}
	case plan.Address:
		s.pair = testbed.StartReplicated(t)
		s.servers = []*testbed.Server{s.pair.Primary, s.pair.Replica}
	case plan.Quorum:
		s.servers = []*testbed.Server{testbed.Start(t), testbed.Start(t), testbed.Start(t)}
	case plan.Cluster:
		s.cluster = testbed.StartCluster(t, 1)
		s.servers = s.cluster.Servers
	case plan.Sentinel:
		s.sentinel = testbed.StartSentinel(t)
		s.servers = []*testbed.Server{s.sentinel.Primary, s.sentinel.Replica}
	}
	for _, server := range s.servers {
		p.Addrs = append(p.Addrs, server.Addr)
	}
	if s.sentinel != nil {
		p.Addrs, p.Primary = s.sentinel.Addrs, s.sentinel.Name
	}
	s.noteUpheaval(false)
	for i := range workerCount {
		p.Replicas = nil
		if i%2 == 1 && s.replicated() {
			one := 1
			p.Replicas = &one
		}
		s.workers = append(s.workers, s.newWorker(binary, p, i < proxiedCount))
	}
	return s
}

func (s *site) replicated() bool { return s.pair != nil || s.sentinel != nil || s.cluster != nil }

func (s *site) start() {
	for _, w := range s.workers {
		s.kill(w)
		s.spawn(w)
	}
	s.recover()
}

// endure strikes with f, often on top of a second fault, and waits for the site to recover.
func (s *site) endure(f fault) {
	other := pick(s, trafficFaults)
	switch {
	case f.loss != "" && s.IntN(3) == 0:
		s.strike(pick(s, isolations), f)
	case s.IntN(2) == 0 && !other.is(f):
		s.strike(other, f)
	default:
		s.strike(f)
	}
	s.recover()
	s.checkExpiries()
}

func (s *site) strike(faults ...fault) {
	for _, f := range faults {
		if f.prepare != nil {
			f.prepare(s)
		}
	}
	s.noteUpheaval(slices.ContainsFunc(faults, fault.upheaval))
	must(s.t, s.store.Admin().Set(s.t.Context(), plan.Restless, 1, 0).Err())
	s.cutOff = nil
	var heals []func()
	for _, f := range faults {
		from := history.Now()
		s.t.Logf("%v %s", from, f.name)
		heals = append(heals, f.inject(s))
		if f.loss != "" {
			s.excuse(f.loss, from)
		}
		s.tally.addFault(f)
		s.total.addFault(f)
	}
	time.Sleep(s.upTo(plan.Lease / 2))
	for _, heal := range slices.Backward(heals) {
		heal()
	}
}

// recover waits until the replicas are in sync and every worker is getting locks.
func (s *site) recover() {
	must(s.t, s.store.Admin().Del(s.t.Context(), plan.Restless).Err())
	if s.replicated() {
		for _, server := range s.servers {
			testbed.Eventually(s.t, plan.Patience, "replication on "+server.Addr, func() bool {
				info := server.Admin().Info(s.t.Context(), "replication").Val()
				return strings.Contains(info, "state=online") || strings.Contains(info, "master_link_status:up")
			})
		}
	}
	// A waiter that last asked before its primary had a replica trusts a grant by
	// message, and it asks once a second. A failover before that is outside the promise.
	time.Sleep(1100 * time.Millisecond)
	before := map[*worker]int{}
	for _, w := range s.workers {
		before[w] = w.journal.Len()
	}
	s.await("to get locks again", func(w *worker) bool { return w.journal.Len() > before[w]+50 })
	s.noteUpheaval(false)
	s.count()
}

// noteUpheaval tells the workers whether one is under way.
func (s *site) noteUpheaval(underWay bool) {
	if underWay != (s.upheavals%2 == 1) {
		s.upheavals++
	}
	must(s.t, s.store.Admin().Set(s.t.Context(), plan.Upheavals, s.upheavals, 0).Err())
}

// count adds the new acquisitions to the tallies.
func (s *site) count() {
	for _, w := range s.workers {
		// The last few records may be half written while the worker runs.
		holds := w.journal.Holds()
		if !w.drained.Load() {
			holds = holds[:max(len(holds)-50, s.counted[w])]
		}
		s.tally.addHolds(holds[s.counted[w]:])
		s.total.addHolds(holds[s.counted[w]:])
		s.counted[w] = len(holds)
	}
}

func (s *site) holds() (all []history.Hold) {
	for _, w := range s.workers {
		all = append(all, w.journal.Holds()...)
	}
	return all
}

func (s *site) reclaims() (n int) {
	for _, w := range s.workers {
		n += int(w.journal.Reclaims.Load())
	}
	return n
}

func (s *site) upTo(d time.Duration) time.Duration { return time.Duration(s.Int64N(int64(d))) }

func pick[T any](s *site, from []T) T { return from[s.IntN(len(from))] }
