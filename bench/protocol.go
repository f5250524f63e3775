package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// This file has the lines that the benchmark exchanges with a contender's process, which is this
// program, another build of it, or interop's Bench.java. Times are in nanoseconds.
//
// The benchmark sends a job as one line. The process answers "begin" before the measured window and
// "end" after it. Each time it keeps up the load and waits for an empty line, which comes when
// the servers' counters have been read. Then it sends its tally:
//
//	elapsed TIME
//	cycles N                     for each worker
//	wait TIME N                  N waits have been that long
//	spent TIME ALLOCATIONS BYTES if the process can tell
//	failure TEXT                 if a call has failed
//	overlaps N                   always the last
//
// The process exits when its input ends.

func writeJob(out io.Writer, j job) error {
	var routes []string
	for _, addr := range j.servers.addrs {
		routes = append(routes, addr+"="+j.servers.route[addr])
	}
	_, err := fmt.Fprintln(out, j.setting, j.topology, strings.Join(routes, ","), j.kind, j.clients, j.goroutines, j.names, j.name,
		j.writeEvery, permits, int64(j.section), int64(j.warmUp), int64(j.duration), int64(grace), int64(j.retry), j.arrivals)
	return err
}

func parseJob(line string) (j job, err error) {
	var routes string
	var constant int64 // Only Bench.java needs to be told permits and grace.
	_, err = fmt.Sscan(line, &j.setting, &j.topology, &routes, &j.kind, &j.clients, &j.goroutines, &j.names, &j.name,
		&j.writeEvery, &constant, &j.section, &j.warmUp, &j.duration, &constant, &j.retry, &j.arrivals)
	if err != nil {
		return j, fmt.Errorf("job %q: %w", line, err)
	}
	j.servers = endpoints{topology: j.topology, route: map[string]string{}}
	for route := range strings.SplitSeq(routes, ",") {
		addr, via, _ := strings.Cut(route, "=")
		j.servers.addrs = append(j.servers.addrs, addr)
		j.servers.route[addr] = via
	}
	return j, nil
}

func writeTally(to io.Writer, t tally) error {
	out := bufio.NewWriter(to)
	fmt.Fprintln(out, "elapsed", int64(t.elapsed))
	for _, n := range t.cycles {
		fmt.Fprintln(out, "cycles", n)
	}
	for d, n := range t.waits.all() {
		fmt.Fprintln(out, "wait", int64(d), n)
	}
	fmt.Fprintln(out, "spent", int64(t.spent.cpu), t.spent.allocations, t.spent.bytes)
	if t.failure != nil {
		fmt.Fprintln(out, "failure", strings.ReplaceAll(t.failure.Error(), "\n", " "))
	}
	fmt.Fprintln(out, "overlaps", t.overlaps)
	return out.Flush()
}

// readAnswer follows a process through j, until its tally is complete.
func readAnswer(in *bufio.Reader, out io.Writer, j job) (tally, error) {
	t := tally{waits: new(histogram)}
	for {
		line, err := in.ReadString('\n')
		if err != nil {
			return t, fmt.Errorf("its process ended or hung: %w", err)
		}
		var n int
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch word {
		case "begin":
			j.begin()
			_, err = fmt.Fprintln(out)
		case "end":
			j.end()
			_, err = fmt.Fprintln(out)
		case "elapsed":
			_, err = fmt.Sscan(rest, &t.elapsed)
		case "cycles":
			_, err = fmt.Sscan(rest, &n)
			t.cycles = append(t.cycles, n)
		case "wait":
			var d time.Duration
			_, err = fmt.Sscan(rest, &d, &n)
			t.waits.add(d, n)
		case "spent":
			_, err = fmt.Sscan(rest, &t.spent.cpu, &t.spent.allocations, &t.spent.bytes)
		case "failure":
			t.failure = errors.New(rest)
		case "overlaps":
			_, err = fmt.Sscan(rest, &t.overlaps)
			return t, err
		default:
			err = errors.New("no such word")
		}
		if err != nil {
			return t, fmt.Errorf("its process said %q: %w", line, err)
		}
	}
}
