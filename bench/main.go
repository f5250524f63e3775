// Bench measures redlatch beside other Redis locks, and beside limits that no lock can pass, on
// servers that it starts on loopback. It prints Markdown, and fails if any lock let two holders in
// or a call to redlatch or to a limit failed. It needs a Unix.
//
// Each contender has a process of its own, and only one of them runs at a time. The servers
// and the relay that adds latency belong to the benchmark's process.
//
//	make bench
//	make bench BENCHFLAGS='-workloads scale'
//	make bench BENCHFLAGS='-workloads 8x8 -links 1ms -contenders redlatch -cpuprofile cpu.prof'
//
// To see what a change does, build the benchmark before making it:
//
//	go build -C bench -o /tmp/before .
//	make bench BENCHFLAGS='-contenders redlatch -against /tmp/before'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

type config struct {
	workloads, links, contenders string
	rounds                       int
	duration, retry, lease       time.Duration
	classpath, against, svg      string
	cpuProfile, memProfile       string
}

func main() {
	log.SetFlags(0)
	serveIfAsked()
	var c config
	flag.StringVar(&c.workloads, "workloads", usualWorkloads, "comma-separated `list` of "+choices(workloadNames()))
	flag.StringVar(&c.links, "links", "", "comma-separated `list` of "+choices(linkNames())+", for the throughput workloads (default all)")
	flag.StringVar(&c.contenders, "contenders", "", "comma-separated `list` such as redlatch,redsync/tuned,limit (default all, but rueidislock and Redisson only tuned)")
	flag.IntVar(&c.rounds, "rounds", 9, "runs of each contender, of which the median counts; a peer that is clearly not the best has three")
	flag.DurationVar(&c.duration, "duration", 250*time.Millisecond, "measured time of each run, which also caps the longest wait; the service's is three times this")
	flag.DurationVar(&c.retry, "retry", 250*time.Microsecond, "mean pause between the attempts of a tuned redsync or redislock, for each goroutine and server")
	flag.DurationVar(&c.lease, "lease", 15*time.Second, "watchdog lease in the scale tests; the shorter, the more renewals a second")
	flag.StringVar(&c.classpath, "redisson", "", "Java `classpath` of the program in interop; adds Redisson as a peer")
	flag.StringVar(&c.against, "against", "", "another build of this `program`, whose redlatch runs in the same rounds")
	flag.StringVar(&c.svg, "svg", "", "write the chart to this `file`")
	flag.StringVar(&c.cpuProfile, "cpuprofile", "", "write each Go contender's CPU profile to a `file`: cpu.prof gives cpu.redlatch-defaults.prof")
	flag.StringVar(&c.memProfile, "memprofile", "", "write each Go contender's allocations to a `file`, named likewise; this slows the contenders")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Fatalf("bench: unexpected argument %q", flag.Arg(0))
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := inScope(func(t testbed.TB) { c.run(ctx, t, os.Stdout) })
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func (c config) run(ctx context.Context, t testbed.TB, out io.Writer) {
	if c.rounds < 1 || c.duration <= 0 || c.retry <= 0 || c.lease <= 0 {
		t.Fatalf("-rounds, -duration, -retry and -lease must be positive")
	}
	wantWorkload := choose(t, "-workloads", c.workloads, workloadNames())
	wantLink := choose(t, "-links", c.links, linkNames())
	p := plan{contenders: c.chooseContenders(t), rounds: c.rounds, duration: c.duration, retry: c.retry}
	t.Cleanup(func() { _ = closeProcesses(p.contenders) })
	must(t, inScope(func(t testbed.TB) {
		fmt.Fprintf(out, "Server %s, %s, %s/%s, %d CPUs. Medians of %d runs of %v. Tuned pollers pause %v for each goroutine. The holds' lease is %v.\n",
			testbed.Start(t).Version, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), c.rounds, c.duration, c.retry, c.lease)
		fmt.Fprintln(out, "Costs are for one cycle. A ratio is the median of the rounds' ratios, with its quartiles. † marks a peer that runs its plain lock instead.")
	}))

	compare := func(l link, together ...workload) (comparisons []comparison) {
		if !wantWorkload(together[0].id) {
			return nil
		}
		must(t, inScope(func(t testbed.TB) { comparisons = p.compare(ctx, t, l, together...) }))
		for _, h := range comparisons {
			printComparison(out, h)
		}
		return comparisons
	}
	var throughput []comparison
	for _, w := range workloads {
		for _, l := range links {
			if wantLink(l.id) {
				throughput = append(throughput, compare(l, w)...)
			}
		}
	}
	served, scaled := compare(links[0], service), compare(links[0], scaling...)
	all := slices.Concat(throughput, served, scaled)
	printSummary(out, throughput)
	printService(out, served)
	printScaling(out, scaled)
	printBuilds(out, all)
	must(t, errors.Join(closeProcesses(p.contenders), faults(all)))
	if c.svg != "" {
		must(t, os.WriteFile(c.svg, chart(throughput), 0o644))
	}
	for _, test := range scaleTests {
		if wantWorkload(test.id) {
			must(t, test.run(ctx, out, c.lease))
		}
	}
}

func closeProcesses(contenders []contender) error {
	var errs []error
	for _, c := range contenders {
		err := c.process.close()
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", c.id(), err))
		}
	}
	return errors.Join(errs...)
}

// faults tells what makes the figures worthless.
func faults(comparisons []comparison) error {
	var errs []error
	for _, h := range comparisons {
		for _, e := range h.entries {
			where := fmt.Sprintf("%s in %s on %s", e.id(), h.workload.id, h.link.id)
			if e.overlaps > 0 {
				errs = append(errs, fmt.Errorf("%s let two holders in %d times", where, e.overlaps))
			}
			if e.role != peer && len(e.failures) > 0 {
				errs = append(errs, fmt.Errorf("%s: %w", where, e.failures[0]))
			}
		}
	}
	return errors.Join(errs...)
}
