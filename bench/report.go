package main

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// printTable prints Markdown. The first row is the header.
func printTable(out io.Writer, title string, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	fmt.Fprintf(out, "\n### %s\n\n", title)
	for i, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(out, "|%s\n", strings.Repeat("---|", len(row)))
		}
	}
}

func printComparison(out io.Writer, h comparison) {
	rows := [][]string{{"Contender", "Cycles/s", "Range", "p50 wait", "p99 wait", "Longest wait", "Jain",
		"Redis CPU/cycle", "Commands/cycle", "Round trips/cycle", "Overlaps"}}
	for _, e := range h.entries {
		s, rates := e.median(), e.rates()
		rows = append(rows, []string{e.label(h.workload), count(s.rate), count(rates[0]) + "–" + count(rates[len(rates)-1]),
			span(s.p50), span(s.p99), span(s.longest), fmt.Sprintf("%.2f", s.jain),
			span(s.cpu), fmt.Sprintf("%.2f", s.commands), fmt.Sprintf("%.2f", s.roundTrips), fmt.Sprint(e.overlaps)})
	}
	printTable(out, h.workload.title+"; "+h.link.title, rows)
	for _, e := range h.entries {
		if len(e.failures) > 0 {
			fmt.Fprintf(out, "\n%s had a failure in %d of %d runs. The first: %q\n", e.id(), len(e.failures), len(e.runs), e.failures[0])
		}
	}
}

// printRatios prints the table of docs/performance.md.
func printRatios(out io.Writer, comparisons []comparison) {
	rows := [][]string{{"Workload", "Link", "Cycles/s", "Best peer", "Ratio", "Redisson", "Wait: p99", "Jain", "Redis CPU", "Commands"}}
	for _, h := range comparisons {
		us, peer, redisson := h.best(ours), h.bestPeer(), "–"
		if us == nil || peer == nil {
			continue
		}
		if e := h.best("redisson"); e != nil {
			redisson = count(e.median().rate)
		}
		s := us.median()
		rows = append(rows, []string{h.workload.title, h.link.title, count(s.rate), peer.label(h.workload) + ": " + count(peer.median().rate),
			fmt.Sprintf("%.2f×", s.rate/peer.median().rate), redisson, span(s.p99), fmt.Sprintf("%.2f", s.jain), span(s.cpu), fmt.Sprintf("%.2f", s.commands)})
	}
	printTable(out, "Ratio to the best peer", rows)
}

// count rounds n to a whole number and puts commas in it.
func count(n float64) string {
	s := fmt.Sprintf("%.0f", n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// span rounds d to three digits.
func span(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
