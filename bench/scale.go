package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// A scaleTest measures redlatch alone, on loopback, at sizes that show how its cost grows.
type scaleTest struct {
	id, title string
	header    []string
	sizes     []int
	measure   func(s scale, n int) (row []string)
}

// millionLease is how many times longer a million locks' lease is, so that two cores keep up with their renewals.
const millionLease = 10

var holdingColumns = []string{
	"Lease", "Lost", "Goroutines added", "Heap each", "As renewals end", "Redis CPU each, a lease",
	"Longest script", "Time to lock", "Time to unlock",
}

var waitingColumns = []string{"Round trips/s", "Commands/s", "Redis CPU/s", "Subscriber connections", "Until all have had the lock"}

var scaleTests = []scaleTest{
	{"holds", "Locks held by one client for three leases", holdingColumns, []int{10_000, 100_000}, scale.holds},
	{"million", "A million locks held by one client for three leases", holdingColumns, []int{1_000_000},
		func(s scale, n int) []string { s.lease *= millionLease; return s.holds(n) }},
	{"overload", "Goroutines that retry a wait of 10 ms, on names of their own",
		[]string{"Grants/s without the limit", "With it", "Ratio", "Most heap", "A hold beside them"}, []int{2000}, scale.overload},
	{"waiters", "Goroutines waiting on one name", waitingColumns, []int{1, 1000, 10_000},
		func(s scale, n int) []string { return s.waiting(numbered(1), n) }},
	{"fairwaiters", "Goroutines waiting on one fair name", waitingColumns, []int{1000, 10_000},
		func(s scale, n int) []string { return s.waiting(numbered(1), n, redlatch.Fair()) }},
	{"waitednames", "Names waited on by one client", waitingColumns, []int{1000, 10_000},
		func(s scale, n int) []string { return s.waiting(numbered(n), n) }},
	{"recovery", "Locks held by one client when Redis restarts empty, or is flushed", recoveryColumns, []int{1000, 10_000, 100_000}, scale.recovering},
	{"guard", "Lone cycles with the restart guard on and off, under noeviction", guardCostColumns, []int{50_000},
		func(s scale, n int) []string { return s.guardCost("noeviction", n) }},
	{"guardlru", "Lone cycles with the restart guard on and off, under volatile-lru", guardCostColumns, []int{50_000},
		func(s scale, n int) []string { return s.guardCost("volatile-lru", n) }},
	{"results", "Names with a result of 1 MiB, which callers find at once", resultColumns, []int{1, 200},
		func(s scale, n int) []string { return s.findingResults(200, n) }},
	{"partitions", "Partitions on one server", sharingColumns, []int{1024, 10_240}, sharingOn(standalone, 32)},
	{"clusterpartitions", "Partitions on a cluster of three", sharingColumns, []int{1024, 10_240}, sharingOn(cluster, 32)},
	{"mostpartitions", "Partitions at their limits, on one server", sharingColumns, []int{16_384}, sharingOn(standalone, 256)},
}

func (test scaleTest) run(ctx context.Context, out io.Writer, lease time.Duration) error {
	rows := [][]string{append([]string{"Number"}, test.header...)}
	for _, n := range test.sizes {
		err := inScope(func(t testbed.TB) {
			ctx, cancel := context.WithTimeout(ctx, 4*millionLease*lease+5*time.Minute)
			defer cancel()
			s := scale{ctx, t, startDeployment(t, standalone, links[0]), lease}
			rows = append(rows, append([]string{count(float64(n))}, test.measure(s, n)...))
		})
		if err != nil {
			return fmt.Errorf("%s, %d: %w", test.id, n, err)
		}
	}
	printTable(out, test.title, rows)
	return nil
}

// A scale is the setting of one measurement.
type scale struct {
	ctx        context.Context
	t          testbed.TB
	deployment *deployment
	lease      time.Duration
}

// timeScripts returns a function that gives the time of the longest script from now on. That
// is wall time, so it includes any time that the server spent off the CPU.
func (s scale) timeScripts() (longest func() time.Duration) {
	const logFrom = 100 * time.Microsecond
	admin := s.deployment.servers[0].Admin()
	must(s.t, admin.ConfigSet(s.ctx, "slowlog-log-slower-than", fmt.Sprint(logFrom.Microseconds())).Err())
	must(s.t, admin.ConfigSet(s.ctx, "slowlog-max-len", "1000000").Err())
	must(s.t, admin.Do(s.ctx, "slowlog", "reset").Err())
	return func() time.Duration {
		slow, err := admin.SlowLogGet(s.ctx, -1).Result()
		must(s.t, err)
		longest := logFrom
		for _, call := range slow {
			if strings.HasPrefix(strings.ToLower(call.Args[0]), "eval") {
				longest = max(longest, call.Duration)
			}
		}
		return longest
	}
}

func (s scale) holds(n int) []string {
	longestScript := s.timeScripts()
	locks, names := s.client(redlatch.WithWatchdogLease(s.lease)), numbered(n)
	heap, goroutines, start := liveHeap(), runtime.NumGoroutine(), time.Now()
	holds := s.lock(locks, names)
	locking := time.Since(start)

	used := s.watch(3 * s.lease)
	// Renewals come in waves, as the locks were taken, and three leases end with the tail of one.
	renewing := liveHeap() - heap
	s.watch(s.lease / 20)
	heap, goroutines = liveHeap()-heap, runtime.NumGoroutine()-goroutines

	// Unlock fails both if the hold has ended and if Redis no longer has it.
	lost := make(chan struct{}, n)
	start = time.Now()
	s.each(n, func(i int) error {
		if err := holds[i].Unlock(); err != nil {
			lost <- struct{}{}
		}
		return nil
	})
	unlocking := time.Since(start)

	return []string{span(s.lease), fmt.Sprint(len(lost)), fmt.Sprint(goroutines), count(heap/float64(n)) + " B", count(renewing/float64(n)) + " B",
		span(used.cpu / time.Duration(3*n)), "≤ " + span(longestScript()), span(locking), span(unlocking)}
}

// waiting spreads n goroutines over names that another client holds, and tells
// what they send while they wait.
func (s scale) waiting(names []string, n int, opts ...redlatch.Option) []string {
	const settle, window = time.Second, 3 * time.Second
	// With this lease the holder sends nothing during the window.
	holds := s.lock(s.client(redlatch.WithWatchdogLease(time.Hour)), names)

	locks := s.client()
	var started sync.WaitGroup
	var waiters errgroup.Group
	started.Add(n)
	for i := range n {
		waiters.Go(func() error {
			started.Done()
			return locks.Mutex(names[i%len(names)], opts...).Do(s.ctx, func(context.Context) error { return nil })
		})
	}
	started.Wait()
	s.watch(settle)
	used := s.watch(window)
	subscribers, err := s.deployment.servers[0].Admin().Do(s.ctx, "client", "list", "type", "pubsub").Text()
	must(s.t, err)

	start := time.Now()
	s.each(len(holds), func(i int) error { return holds[i].Unlock() })
	must(s.t, waiters.Wait())
	return []string{fmt.Sprintf("%.1f", used.roundTrips/window.Seconds()), count(used.commands / window.Seconds()),
		span(used.cpu / (window / time.Second)), fmt.Sprint(strings.Count(subscribers, "\n")), span(time.Since(start))}
}

func (s scale) client(opts ...redlatch.ClientOption) *redlatch.Client {
	locks, err := redlatch.New(s.deployment.servers[0].Client(), opts...)
	must(s.t, err)
	s.t.Cleanup(func() { _ = locks.Close() })
	return locks
}

func (s scale) lock(locks *redlatch.Client, names []string) []*redlatch.Hold {
	holds := make([]*redlatch.Hold, len(names))
	s.each(len(names), func(i int) (err error) {
		holds[i], err = locks.Mutex(names[i]).Lock(s.ctx)
		return err
	})
	return holds
}

// each calls fn for 0 to n-1, from 256 goroutines.
func (s scale) each(n int, fn func(int) error) {
	var group errgroup.Group
	group.SetLimit(256)
	for i := range n {
		group.Go(func() error { return fn(i) })
	}
	must(s.t, group.Wait())
}

// watch returns what the server does in the next d.
func (s scale) watch(d time.Duration) usage {
	read := s.deployment.meter(s.t)
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
		must(s.t, context.Cause(s.ctx))
	}
	return read()
}

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("order:%d", i)
	}
	return names
}

func liveHeap() float64 {
	// The second collection empties the sync.Pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
