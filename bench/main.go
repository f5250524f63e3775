// Bench measures redlatch beside other Redis locks, on servers that it starts
// on loopback. It prints Markdown, and fails if any lock let two holders in or
// a call to redlatch failed.
//
//	make bench
//	make bench BENCHFLAGS='-workloads 8x8 -links 1ms -contenders redlatch -cpuprofile cpu.prof'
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
	"runtime/pprof"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

type config struct {
	workloads, links, contenders string
	rounds                       int
	duration, retry, lease       time.Duration
	classpath, svg, cpuProfile   string
}

func main() {
	log.SetFlags(0)
	var c config
	flag.StringVar(&c.workloads, "workloads", "", "comma-separated `list` of "+choices(workloadNames())+" (default all)")
	flag.StringVar(&c.links, "links", "", "comma-separated `list` of "+choices(linkNames())+" (default all)")
	flag.StringVar(&c.contenders, "contenders", "", "comma-separated `list` such as redlatch,redsync/tuned (default all)")
	flag.IntVar(&c.rounds, "rounds", 5, "runs of each contender, of which the median counts")
	flag.DurationVar(&c.duration, "duration", 400*time.Millisecond, "measured time of each run, which also caps the longest wait")
	flag.DurationVar(&c.retry, "retry", 250*time.Microsecond, "mean pause between the attempts of a tuned redsync or redislock, for each goroutine and server")
	flag.DurationVar(&c.lease, "lease", 15*time.Second, "watchdog lease in the holds workload; the shorter, the more renewals a second")
	flag.StringVar(&c.classpath, "redisson", "", "Java `classpath` of the program in interop; adds Redisson as a peer")
	flag.StringVar(&c.svg, "svg", "", "write the chart to this `file`")
	flag.StringVar(&c.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`; it includes the relay that adds latency")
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
	contenders := c.chooseContenders(t)
	if c.cpuProfile != "" {
		file, err := os.Create(c.cpuProfile)
		must(t, err)
		must(t, pprof.StartCPUProfile(file))
		defer file.Close()
		defer pprof.StopCPUProfile()
	}
	must(t, inScope(func(t testbed.TB) {
		fmt.Fprintf(out, "Server %s, %s, %s/%s, %d CPUs. Medians of %d runs of %v. Tuned pollers pause %v for each goroutine. The holds' lease is %v.\n",
			testbed.Start(t).Version, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), c.rounds, c.duration, c.retry, c.lease)
	}))

	var comparisons []comparison
	for i, w := range workloads {
		for k, l := range links {
			if wantWorkload[i] && wantLink[k] {
				must(t, inScope(func(t testbed.TB) {
					comparisons = append(comparisons, runComparison(ctx, t, w, l, contenders, c.rounds, c.duration))
				}))
				printComparison(out, comparisons[len(comparisons)-1])
			}
		}
	}
	printRatios(out, comparisons)
	must(t, faults(comparisons))
	if c.svg != "" {
		must(t, os.WriteFile(c.svg, chart(comparisons), 0o644))
	}
	for i, test := range scaleTests {
		if wantWorkload[len(workloads)+i] {
			must(t, test.run(ctx, out, c.lease))
		}
	}
}

func (c config) chooseContenders(t testbed.TB) []contender {
	all := goContenders(c.retry)
	if c.classpath != "" {
		all = append(all, redissonContenders(startJVM(t, c.classpath))...)
	}
	var names [][]string
	for _, one := range all {
		names = append(names, []string{one.library, one.id()})
	}
	var chosen []contender
	for i, wanted := range choose(t, "-contenders", c.contenders, names) {
		if wanted {
			chosen = append(chosen, all[i])
		}
	}
	return chosen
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
			if isOurs(e.library) && len(e.failures) > 0 {
				errs = append(errs, fmt.Errorf("%s: %w", where, e.failures[0]))
			}
		}
	}
	return errors.Join(errs...)
}

// workloadNames gives each workload, and then each scale test, its group and its id.
func workloadNames() (names [][]string) {
	for _, w := range workloads {
		names = append(names, []string{"throughput", w.id})
	}
	for _, test := range scaleTests {
		names = append(names, []string{"scale", test.id})
	}
	return names
}

func linkNames() (names [][]string) {
	for _, l := range links {
		names = append(names, []string{l.id})
	}
	return names
}

// choose tells, for items that go by the given names, which of them a flag's list has.
func choose(t testbed.TB, flagName, list string, names [][]string) []bool {
	wanted := make([]bool, len(names))
	for word := range strings.SplitSeq(list, ",") {
		if list != "" && !slices.Contains(slices.Concat(names...), word) {
			t.Fatalf("%s: %q is not one of %s", flagName, word, choices(names))
		}
		for i := range names {
			wanted[i] = wanted[i] || list == "" || slices.Contains(names[i], word)
		}
	}
	return wanted
}

func choices(names [][]string) string {
	var words []string
	for _, word := range slices.Concat(names...) {
		if !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return strings.Join(words, ", ")
}
