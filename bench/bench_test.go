package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// The tests' binary is also the contenders' program.
func TestMain(m *testing.M) {
	serveIfAsked()
	// The race detector would keep each contender's process for a second after its exit.
	_ = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	m.Run()
}

// fake runs a job on a lock that needs no server.
func fake(k kind, duration time.Duration, c client) tally {
	w := workload{kind: k, clients: 1, goroutines: 2 * permits, names: 1, section: time.Millisecond, writeEvery: 10}
	c.shares = true
	return runJob(job{workload: w, name: "x", duration: duration, begin: func() {}, end: func() {}}, []client{c})
}

// lockWith returns a client whose unlock does nothing.
func lockWith(lock func(ctx context.Context, name string) error) client {
	c, _ := openNoLock(job{})
	c.lock = func(ctx context.Context, name string, _ bool) (held, error) { return nil, lock(ctx, name) }
	return c
}

func TestALockThatExcludesNobodyIsCaught(t *testing.T) {
	t.Parallel()
	for _, k := range []kind{plain, readWrite, semaphore} {
		got := fake(k, time.Second, lockWith(func(context.Context, string) error { return nil }))
		if faults([]comparison{{entries: []*entry{{overlaps: got.overlaps}}}}) == nil {
			t.Errorf("%s: no fault, with %d overlaps", k, got.overlaps)
		}
	}
}

func TestReadersTogetherAreNoOverlap(t *testing.T) {
	t.Parallel()
	c, err := openRWMutex(job{})
	must(t, err)
	got := fake(readWrite, time.Second, c)
	if s := newScore(got, usage{}); got.overlaps != 0 || got.failure != nil || s.rate == 0 {
		t.Errorf("%d overlaps, failure %v, %g cycles/s", got.overlaps, got.failure, s.rate)
	}
}

func TestAWaitThatNeverEndsCounts(t *testing.T) {
	t.Parallel()
	got := fake(plain, time.Second, lockWith(func(ctx context.Context, name string) error {
		if name == "x:0" {
			<-ctx.Done()
		}
		return ctx.Err()
	}))
	if s := newScore(got, usage{}); s.rate != 0 || s.longest < got.elapsed/2 || s.longest > got.elapsed || got.failure != nil {
		t.Errorf("%+v in %v, failure %v", s, got.elapsed, got.failure)
	}
}

func TestAHungLockDoesNotHangTheRun(t *testing.T) {
	t.Parallel()
	got := fake(plain, time.Millisecond, lockWith(func(context.Context, string) error {
		<-t.Context().Done()
		return nil
	}))
	if !errors.Is(got.failure, errHung) {
		t.Errorf("failure = %v, want %v", got.failure, errHung)
	}
}

func TestNamesAreChosenByZipfsLaw(t *testing.T) {
	t.Parallel()
	// By that law each tenfold range of ranks is chosen equally often.
	var byDigits [6]int
	for range 40_000 {
		byDigits[len(strconv.Itoa(workload{names: 9999}.pick()+1))]++
	}
	if slices.Min(byDigits[1:5]) < 9000 || byDigits[5] > 0 {
		t.Errorf("ranks by their number of digits: %v", byDigits)
	}
}

// It is not parallel, because it counts the whole process's allocations.
func TestACycleAllocatesNothingInTheHarness(t *testing.T) {
	j := job{workload: workload{names: 1}, name: "x"}
	c, err := openChannels(j)
	must(t, err)
	w, r := &worker{jobState: &jobState{job: j, ctx: t.Context(), epoch: time.Now()}, client: c}, &resource{name: j.lockName(0)}
	w.opened.Store(1)
	if n := testing.AllocsPerRun(100, func() { w.cycle(t.Context(), r, false) }); n != 0 || w.cycles.Load() == 0 {
		t.Errorf("%g allocations in each of %d cycles", n, w.cycles.Load())
	}
}

func TestAHistogramIsWithinOnePercent(t *testing.T) {
	t.Parallel()
	for _, d := range []time.Duration{0, 1, 255, 256, 257, 511, 512, 123_456, time.Hour, math.MaxInt64} {
		var h histogram
		h.add(d, 1)
		if got := h.percentile(50); got > d || d-got > d/100 {
			t.Errorf("%d came back as %d", d, got)
		}
	}
}

func TestScoreOfATallyFromAnotherProcess(t *testing.T) {
	t.Parallel()
	sent := tally{elapsed: 2 * time.Second, cycles: []int{100, 100, 0, 0}, waits: new(histogram),
		spent: spending{2 * time.Millisecond, 600, 8000}, overlaps: 3, failure: errors.New("two\nlines")}
	for d := range time.Duration(200) {
		sent.waits.add(d+1, 1)
	}
	var pipe bytes.Buffer
	must(t, writeTally(&pipe, sent))
	read, err := readAnswer(bufio.NewReader(&pipe), io.Discard, job{})
	must(t, err)
	if read.overlaps != 3 || fmt.Sprint(read.failure) != "two lines" {
		t.Errorf("%d overlaps, failure %q", read.overlaps, read.failure)
	}
	// The servers' figures cover twice the window.
	got := newScore(read, usage{cpu: 2 * time.Millisecond, busiest: 800 * time.Microsecond, commands: 2000, roundTrips: 800, elapsed: 4 * time.Second})
	want := score{rate: 100, p50: 100, p99: 198, longest: 200, jain: 0.5, clientCPU: 10 * time.Microsecond, allocations: 3, garbage: 40,
		redisCPU: 5 * time.Microsecond, busiestCPU: 2 * time.Microsecond, commands: 5, roundTrips: 2}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func ran(r role, library, setting string, rates ...float64) *entry {
	e := &entry{contender: contender{library: library, setting: setting, role: r}}
	for _, rate := range rates {
		e.runs = append(e.runs, score{rate: rate})
	}
	return e
}

func TestRatiosAreTakenRoundByRoundAndOnlyAPeerIsTheBestPeer(t *testing.T) {
	t.Parallel()
	entries := []*entry{
		ran(ourBuild, ours, defaults, 9000, 3000, 2000), ran(otherBuild, ours, "against", 9000, 9000, 9000),
		ran(peer, "a", defaults, 1, 99999, 2), ran(peer, "a", tuned, 3000, 2000, 500), ran(peer, redisson, tuned, 700),
		ran(limit, "limit", "channel", 10_000, 10_000, 10_000),
	}
	var out bytes.Buffer
	printSummary(&out, []comparison{{workload{title: "w", kind: plain}, links[1], entries}})
	want := "| w | +1 ms | 3,000 | a, tuned: 2,000 | **3.00×** (1.50–4.00) | a Go channel: 10,000 | **0.30×** (0.20–0.90) | – | 700 |"
	if !strings.Contains(out.String(), want) {
		t.Errorf("no row %q in:\n%s", want, &out)
	}
}

func TestOnlyAPeerThatAlwaysLagsIsRetired(t *testing.T) {
	t.Parallel()
	h := comparison{entries: []*entry{
		ran(ourBuild, ours, defaults, 1, 1, 1), ran(limit, "limit", "blpop", 1, 1, 1),
		ran(peer, "best", tuned, 100, 100, 100), ran(peer, "erratic", tuned, 50, 99, 50), ran(peer, "slow", tuned, 80, 80, 80),
	}}
	h.retireSlowPeers()
	for _, e := range h.entries {
		if e.retired != (e.library == "slow") {
			t.Errorf("%s: retired = %v", e.library, e.retired)
		}
	}
}

func TestEachWorkloadHasOneLimit(t *testing.T) {
	t.Parallel()
	for _, w := range slices.Concat(workloads, scaling, []workload{service}) {
		entering := slices.DeleteFunc(slices.Clone(limits), func(c contender) bool { return !c.enters(w) })
		// The limit of one goroutine is a peer.
		if want := min(w.workers()-1, 1); len(entering) != want {
			t.Errorf("%s has %d limits, want %d", w.id, len(entering), want)
		}
	}
}

func TestTheLimitsOnRedisLeaveNoLockBehind(t *testing.T) {
	t.Parallel()
	s := startDeployment(t, standalone, links[0])
	for name, open := range map[string]func(job) (client, error){"token": openToken, "batcher": openBatcher} {
		j := job{workload: workload{clients: 1, goroutines: 4}, servers: s.endpoints, name: name, duration: 20 * time.Millisecond, begin: func() {}, end: func() {}}
		c, err := open(j)
		must(t, err)
		defer c.close()
		must(t, runJob(j, []client{c}).failure)
	}
	admin := s.servers[0].Admin()
	if tokens, locks := admin.LLen(t.Context(), "token").Val(), admin.Keys(t.Context(), "batcher*").Val(); tokens != 1 || len(locks) > 0 {
		t.Errorf("%d tokens and the locks %v are left", tokens, locks)
	}
}

func TestMeterCountsRoundTripsAndCommands(t *testing.T) {
	t.Parallel()
	for _, l := range links {
		s := startDeployment(t, standalone, l)
		rdb := s.connect(0)[0]
		defer rdb.Close()
		must(t, rdb.Ping(t.Context()).Err())
		read, start := s.meter(t), time.Now()
		for range 50 {
			must(t, rdb.Eval(t.Context(), "return redis.call('exists', KEYS[1])", []string{"x"}).Err())
		}
		if took := time.Since(start); took < 50*l.latency {
			t.Errorf("%s: 50 round trips took only %v", l.id, took)
		}
		if u := read(); math.Abs(u.roundTrips-50) > 1 || u.commands != 100 {
			t.Errorf("%s: %+v, want 50 round trips and 100 commands", l.id, u)
		}
	}
}

func TestARunPrintsTablesAndDrawsTheChart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := config{workloads: "solo,quorum", links: "1ms", rounds: 1, duration: 20 * time.Millisecond, retry: time.Millisecond, lease: time.Second,
		against: os.Args[0], svg: filepath.Join(dir, "chart.svg")}
	var out bytes.Buffer
	c.run(t.Context(), t, &out)
	for _, want := range []string{"| rueidislock, tuned |", "| limit: a Go channel |", "| mutex, 8 × 8, on a quorum of three | +1 ms |", "| redlatch, against |"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	data, err := os.ReadFile(c.svg)
	must(t, err)
	var svg struct {
		Bars []struct{} `xml:"rect"`
	}
	if err := xml.Unmarshal(data, &svg); err != nil || len(svg.Bars) != 5 {
		t.Errorf("the chart has %d bars for 5 libraries: %v", len(svg.Bars), err)
	}
}

func TestAContendersProcessWritesItsProfiles(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := config{workloads: "service", contenders: "limit", rounds: 1, duration: 5 * time.Millisecond, retry: time.Millisecond, lease: time.Second,
		cpuProfile: filepath.Join(dir, "cpu.prof"), memProfile: filepath.Join(dir, "mem.prof")}
	var out bytes.Buffer
	c.run(t.Context(), t, &out)
	if want := "| the load alone |"; !strings.Contains(out.String(), want) {
		t.Errorf("no %q in:\n%s", want, &out)
	}
	for _, name := range []string{"cpu.limit-nolock.prof", "mem.limit-nolock.prof"} {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if len(data) == 0 {
			t.Errorf("%s is empty: %v", name, err)
		}
	}
}

func TestAnUnknownChoiceIsRefused(t *testing.T) {
	t.Parallel()
	err := inScope(func(t testbed.TB) { choose(t, "-links", "loopback,2ms", linkNames()) })
	if want := `-links: "2ms" is not one of loopback, 1ms`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
