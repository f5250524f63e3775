package main

import (
	"fmt"
	"io"
	"slices"
)

// A column shows the median of one figure.
type column struct {
	title  string
	figure figure
	format func(float64) string
	goOnly bool // Bench.java does not report it
}

var (
	rateColumn        = column{"Cycles/s", cycleRate, count, false}
	p99Column         = column{"Wait: p99", p99Wait, nanoseconds, false}
	jainColumn        = column{"Jain", jainIndex, decimal, false}
	clientCPUColumn   = column{"Client CPU", clientCPU, nanoseconds, true}
	allocationsColumn = column{"Allocations", allocations, func(n float64) string { return fmt.Sprintf("%.1f", n) }, true}
	garbageColumn     = column{"Garbage", garbage, kilobytes, true}
	redisCPUColumn    = column{"Redis CPU", redisCPU, nanoseconds, false}
	commandsColumn    = column{"Commands", commands, decimal, false}
	roundTripsColumn  = column{"Round trips", roundTrips, decimal, false}
)

func titles(columns ...column) (row []string) {
	for _, c := range columns {
		row = append(row, c.title)
	}
	return row
}

// cells takes a nil entry for a contender that has not run.
func cells(e *entry, columns ...column) (row []string) {
	for _, c := range columns {
		if e == nil || c.goOnly && e.library == redisson {
			row = append(row, missing)
		} else {
			row = append(row, c.format(e.median(c.figure)))
		}
	}
	return row
}

// ratioCell gives the median of the rounds' ratios, and their quartiles.
func ratioCell(a, b *entry, f figure) string {
	if a == nil || b == nil {
		return missing
	}
	r := ratioOf(a, b, f)
	return fmt.Sprintf("**%.2f×** (%.2f–%.2f)", r.median, r.low, r.high)
}

func (h comparison) rivalCell(e *entry) string {
	if e == nil {
		return missing
	}
	return e.label(h.workload) + ": " + count(e.rate())
}

// printComparison prints every contender's figures. Costs are for one cycle.
func printComparison(out io.Writer, h comparison) {
	columns := []column{
		{"Wait: p50", medianWait, nanoseconds, false}, p99Column, {"Longest", longestWait, nanoseconds, false}, jainColumn,
		clientCPUColumn, allocationsColumn, garbageColumn, redisCPUColumn, commandsColumn, roundTripsColumn,
	}
	rows := [][]string{slices.Concat([]string{"Contender", "Rounds", "Cycles/s", "Quartiles"}, titles(columns...), []string{"Overlaps"})}
	for _, e := range h.entries {
		label, rates := e.label(h.workload), e.spread(cycleRate)
		if e.role == limit {
			label = "limit: " + label
		}
		rows = append(rows, slices.Concat([]string{label, fmt.Sprint(len(e.runs)), count(rates.median), count(rates.low) + "–" + count(rates.high)},
			cells(e, columns...), []string{fmt.Sprint(e.overlaps)}))
	}
	printTable(out, h.workload.title+"; "+h.link.title, rows)
	for _, e := range h.entries {
		if len(e.failures) > 0 {
			fmt.Fprintf(out, "\n%s had a failure in %d of %d runs. The first: %q\n", e.id(), len(e.failures), len(e.runs), e.failures[0])
		}
	}
}

// printSummary prints the main table of docs/performance.md.
func printSummary(out io.Writer, comparisons []comparison) {
	costs := []column{p99Column, jainColumn, redisCPUColumn, commandsColumn}
	rows := [][]string{append([]string{"Workload", "Link", "Cycles/s", "Best peer", "Ratio", "Limit", "Of the limit",
		"On valkey-go", "Redisson", "Garbage", "Peer's garbage"}, titles(costs...)...)}
	above := ""
	for _, h := range comparisons {
		us, rival, bound := h.best(ours), h.bestPeer(), h.limit()
		if us == nil {
			continue
		}
		title := h.workload.title
		if title == above {
			title = ""
		}
		above = h.workload.title
		rows = append(rows, slices.Concat(
			[]string{title, h.link.brief, count(us.rate()), h.rivalCell(rival), ratioCell(us, rival, cycleRate), h.rivalCell(bound), ratioCell(us, bound, cycleRate)},
			cells(h.best(oursOnValkeyGo), rateColumn), cells(h.best(redisson), rateColumn),
			cells(us, garbageColumn), cells(rival, garbageColumn), cells(us, costs...)))
	}
	printTable(out, "Beside the best peer and the limit", rows)
}

// printService prints the costs of one arrival. The rate is the same for all who keep up.
func printService(out io.Writer, comparisons []comparison) {
	columns := []column{
		{"Served/s", cycleRate, count, false}, clientCPUColumn, {"Latency: p50", medianWait, nanoseconds, false}, {"p99", p99Wait, nanoseconds, false},
		allocationsColumn, garbageColumn, redisCPUColumn,
	}
	for _, h := range comparisons {
		rows := [][]string{slices.Concat([]string{"Contender"}, titles(columns...), []string{"redlatch's CPU to this", "redlatch's p99 to this"})}
		for _, e := range h.entries {
			us := h.best(ours)
			if us == e {
				us = nil
			}
			rows = append(rows, slices.Concat([]string{e.label(h.workload)}, cells(e, columns...), []string{ratioCell(us, e, clientCPU), ratioCell(us, e, p99Wait)}))
		}
		printTable(out, "A service: "+h.workload.title, rows)
	}
}

// printScaling takes comparisons that have run in the same rounds, with the smallest cluster first.
func printScaling(out io.Writer, comparisons []comparison) {
	costs := []column{redisCPUColumn, {"On the busiest shard", busiestCPU, nanoseconds, false}, clientCPUColumn}
	rows := [][]string{append([]string{"Shards", "Grants/s", "To one shard", "Best peer", "Ratio", "Limit", "Of the limit"}, titles(costs...)...)}
	for _, h := range comparisons {
		us, rival, bound := h.best(ours), h.bestPeer(), h.limit()
		if us != nil {
			rows = append(rows, append([]string{fmt.Sprint(h.workload.shards), count(us.rate()), ratioCell(us, comparisons[0].best(ours), cycleRate),
				h.rivalCell(rival), ratioCell(us, rival, cycleRate), h.rivalCell(bound), ratioCell(us, bound, cycleRate)}, cells(us, costs...)...))
		}
	}
	printTable(out, "From one shard to six: 256 goroutines on different names", rows)
}

// printBuilds prints this build's figures as multiples of the other build's.
func printBuilds(out io.Writer, comparisons []comparison) {
	rows := [][]string{{"Workload", "Link", "Cycles/s", "Client CPU", "Wait: p99", "Allocations", "Garbage", "Commands"}}
	for _, h := range comparisons {
		us, other := h.best(ours), h.withRole(otherBuild)
		if us == nil || other == nil {
			continue
		}
		row := []string{h.workload.title, h.link.brief, ratioCell(us, other, cycleRate), ratioCell(us, other, clientCPU), ratioCell(us, other, p99Wait)}
		for _, c := range []column{allocationsColumn, garbageColumn, commandsColumn} {
			row = append(row, cells(us, c)[0]+", against "+cells(other, c)[0])
		}
		rows = append(rows, row)
	}
	printTable(out, "This build against the other", rows)
}
