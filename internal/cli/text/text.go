// Package text is how the command and its web page put locks into words.
package text

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redlatch/redlatch"
)

// Span gives a duration as precisely as a person needs it.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Second:
		return d.Round(time.Second).String()
	}
	return max(d, 0).Round(time.Millisecond).String()
}

// Ago says how long before now a time was, to the second, or that it is not known.
func Ago(then, now time.Time) string {
	if then.IsZero() {
		return "?"
	}
	return Span(now.Sub(then).Round(time.Second))
}

// Renewed says when a holder last showed a sign of life.
func Renewed(h redlatch.Holder, now time.Time) string {
	if h.Renewed.IsZero() || h.State == redlatch.StateKept {
		return "-"
	}
	return Ago(h.Renewed, now) + " ago"
}

// State is a holder's state, and whether it has been asked to stop.
func State(h redlatch.Holder) string {
	state := cmp.Or(string(h.State), "unknown")
	if h.Revoked && h.State != redlatch.StateKept {
		state += ",revoked"
	}
	return state
}

// Process names a waiter as Holder.String does a holder.
func Process(w redlatch.Waiter) string { return fmt.Sprintf("%s (pid %d)", w.Host, w.PID) }

// Count is the sum of the holders' counts, out of the limit for a semaphore.
func Count(s redlatch.Status) string {
	sum := 0
	for _, h := range s.Holders {
		sum += h.Count
	}
	if s.Limit > 0 {
		return fmt.Sprintf("%d/%d", sum, s.Limit)
	}
	return strconv.Itoa(sum)
}

// OldestFirst returns the holders in that order, and then those of unknown age.
func OldestFirst(holders []redlatch.Holder) []redlatch.Holder {
	return slices.SortedStableFunc(slices.Values(holders), func(a, b redlatch.Holder) int { return Earlier(a.Since, b.Since) })
}

// Earlier compares two times, with one that is not known after all others.
func Earlier(a, b time.Time) int {
	if a.IsZero() || b.IsZero() {
		return b.Compare(a)
	}
	return a.Compare(b)
}

// Grace explains a grace period of which left remains.
func Grace(left time.Duration) string {
	return fmt.Sprintf("a server has restarted or is new, and grants no lock for another %s, while holders reclaim theirs", Span(left))
}

// Held says for how long a record's holder had had the lock.
func Held(r redlatch.Record) string {
	if r.Held == 0 {
		return "-"
	}
	return Span(r.Held)
}

// IsIntervention reports whether a record is of something that an operator did.
func IsIntervention(r redlatch.Record) bool {
	return r.Type == redlatch.RecordBreak || r.Type == redlatch.RecordRevoke || r.Type == redlatch.RecordForget
}

// Outcome says how the work of a Once has ended, and is empty if nothing is remembered.
func Outcome(s redlatch.OnceStatus) string {
	switch {
	case s.Done:
		return "succeeded"
	case s.Failed:
		return "failed"
	}
	return ""
}

// By names who acted in a record, unless that is its holder.
func By(r redlatch.Record) string {
	switch {
	case !IsIntervention(r) && r.By.String() == r.Holder.String():
		return "-"
	case r.By.Label == "":
		return r.By.String()
	}
	return fmt.Sprintf("%s on %v", Printable(r.By.Label), r.By)
}
