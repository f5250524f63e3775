package main

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// printTable prints Markdown. The first row is the header. A column with a number at the start of each cell is aligned to the right.
func printTable(out io.Writer, title string, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	rule := "|"
	for column := range rows[0] {
		alignment := "--:|"
		for _, row := range rows[1:] {
			if cell := row[column]; cell != "" && (column == 0 || strings.IndexAny(cell, "0123456789*≤"+missing) != 0) {
				alignment = "---|"
			}
		}
		rule += alignment
	}
	fmt.Fprintf(out, "\n### %s\n\n", title)
	for i, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintln(out, rule)
		}
	}
}

// missing stands for a figure that has not been measured.
const missing = "–"

func decimal(n float64) string { return fmt.Sprintf("%.2f", n) }

func kilobytes(n float64) string { return fmt.Sprintf("%.1f KB", n/1000) }

func nanoseconds(n float64) string { return span(time.Duration(n)) }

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
