package main

import (
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// fake runs a job on a lock that needs no server.
func fake(k kind, duration time.Duration, lock func(ctx context.Context, name string, read bool) (func() error, error)) tally {
	w := workload{kind: k, clients: 1, goroutines: 2 * permits, names: 1, section: time.Millisecond, writeEvery: 10}
	j := job{workload: w, name: "x", duration: duration, begin: func() {}, end: func() {}}
	return runWorkers(j, []client{{lock: lock, shares: true}})
}

func nothing() error { return nil }

func TestALockThatExcludesNobodyIsCaught(t *testing.T) {
	t.Parallel()
	for _, k := range []kind{plain, readWrite, semaphore} {
		got := fake(k, time.Second, func(context.Context, string, bool) (func() error, error) { return nothing, nil })
		if faults([]comparison{{entries: []*entry{{overlaps: got.overlaps}}}}) == nil {
			t.Errorf("%s: no fault, with %d overlaps", k, got.overlaps)
		}
	}
}

func TestReadersTogetherAreNoOverlap(t *testing.T) {
	t.Parallel()
	var mu sync.RWMutex
	got := fake(readWrite, time.Second, func(_ context.Context, _ string, read bool) (func() error, error) {
		var l sync.Locker = &mu
		if read {
			l = mu.RLocker()
		}
		l.Lock()
		return func() error {
			l.Unlock()
			return nil
		}, nil
	})
	if s := newScore(got, usage{}); got.overlaps != 0 || got.failure != nil || s.rate == 0 {
		t.Errorf("%d overlaps, failure %v, %g cycles/s", got.overlaps, got.failure, s.rate)
	}
}

func TestAWaitThatNeverEndsCounts(t *testing.T) {
	t.Parallel()
	got := fake(plain, time.Second, func(ctx context.Context, name string, _ bool) (func() error, error) {
		if name == "x:0" {
			<-ctx.Done()
		}
		return nothing, ctx.Err()
	})
	if s := newScore(got, usage{}); s.rate != 0 || s.longest < got.elapsed/2 || s.longest > got.elapsed || got.failure != nil {
		t.Errorf("%+v in %v, failure %v", s, got.elapsed, got.failure)
	}
}

func TestAHungLockDoesNotHangTheRun(t *testing.T) {
	t.Parallel()
	got := fake(plain, time.Millisecond, func(context.Context, string, bool) (func() error, error) {
		<-t.Context().Done()
		return nothing, nil
	})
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

func TestScore(t *testing.T) {
	t.Parallel()
	var waits []time.Duration
	for d := time.Duration(200); d > 0; d-- {
		waits = append(waits, d)
	}
	got := newScore(tally{elapsed: 2 * time.Second, cycles: []int{100, 100, 0, 0}, waits: waits}, usage{time.Millisecond, 1000, 400})
	want := score{rate: 100, p50: 100, p99: 198, longest: 200, jain: 0.5, cpu: 5 * time.Microsecond, commands: 5, roundTrips: 2}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestRatioIsToTheBestPeersMedian(t *testing.T) {
	t.Parallel()
	runs := func(library, setting string, rates ...float64) *entry {
		e := &entry{contender: contender{library: library, setting: setting}}
		for _, rate := range rates {
			e.runs = append(e.runs, score{rate: rate})
		}
		return e
	}
	entries := []*entry{runs(ours, defaults, 9000, 3000, 1), runs("a", defaults, 1, 99999, 2), runs("a", tuned, 1000, 2000, 1500), runs("redisson", tuned, 700)}
	w := workload{title: "w", kind: plain}
	var out bytes.Buffer
	printRatios(&out, []comparison{{w, links[0], entries}, {w, links[1], entries}})
	for _, want := range []string{
		"| w | loopback | 3,000 | a, tuned: 1,500 | 2.00× | 700 |",
		"| w | 1 ms added | 3,000 | a, tuned: 1,500 | 2.00× | 700 |",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no row %q in:\n%s", want, &out)
		}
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
	c := config{workloads: "solo,semaphore,quorum", links: "1ms", rounds: 1, duration: 20 * time.Millisecond,
		retry: time.Millisecond, lease: time.Second, svg: filepath.Join(t.TempDir(), "chart.svg")}
	var out bytes.Buffer
	c.run(t.Context(), t, &out)
	for _, want := range []string{"| rueidislock, tuned |", "| redislock, defaults (plain lock) |", "| mutex, 8 × 8, on a quorum of three | 1 ms added |"} {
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

func TestAnUnknownChoiceIsRefused(t *testing.T) {
	t.Parallel()
	err := inScope(func(t testbed.TB) { choose(t, "-links", "loopback,2ms", linkNames()) })
	if want := `-links: "2ms" is not one of loopback, 1ms`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
