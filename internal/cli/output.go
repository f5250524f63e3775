package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
)

// lockJSON and holderJSON are a published format: add to them, and change nothing.
type lockJSON struct {
	Name        string        `json:"name"`
	Locked      bool          `json:"locked"`
	Kind        redlatch.Kind `json:"kind"`
	Holders     []holderJSON  `json:"holders"`
	LeaseLeftMS int64         `json:"lease_left_ms"`
	Waiters     int           `json:"waiters"`
	Limit       int           `json:"limit"`
}

type holderJSON struct {
	Owner       string `json:"owner"`
	Host        string `json:"host"`
	PID         int    `json:"pid"`
	Count       int    `json:"count"`
	LeaseLeftMS int64  `json:"lease_left_ms"`
}

func lockToJSON(s redlatch.Status) lockJSON {
	return lockJSON{s.Name, s.Locked, s.Kind, holdersToJSON(s.Holders), s.LeaseLeft.Milliseconds(), s.Waiters, s.Limit}
}

func locksToJSON(locks []redlatch.Status) []lockJSON {
	out := make([]lockJSON, len(locks))
	for i, s := range locks {
		out[i] = lockToJSON(s)
	}
	return out
}

func holdersToJSON(holders []redlatch.Holder) []holderJSON {
	out := make([]holderJSON, len(holders))
	for i, h := range holders {
		out[i] = holderJSON{h.Owner, h.Host, h.PID, h.Count, h.LeaseLeft.Milliseconds()}
	}
	return out
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

func printJSON(value any) error { return json.NewEncoder(os.Stdout).Encode(value) }

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// writeLocks writes a table with a line for each lock.
func writeLocks(w io.Writer, locks []redlatch.Status) error {
	table := newTable(w)
	fmt.Fprintln(table, "NAME\tKIND\tCOUNT\tLEASE\tWAITERS\tHOLDERS")
	for _, s := range locks {
		fmt.Fprintf(table, "%s\t%s\t%s\t%v\t%d\t%s\n", printable(s.Name), s.Kind, count(s), rounded(s.LeaseLeft), s.Waiters, someHolders(s.Holders))
	}
	return table.Flush()
}

// count is the sum of the holders' counts, out of the limit for a semaphore.
func count(s redlatch.Status) string {
	sum := 0
	for _, h := range s.Holders {
		sum += h.Count
	}
	if s.Limit > 0 {
		return fmt.Sprintf("%d/%d", sum, s.Limit)
	}
	return strconv.Itoa(sum)
}

func someHolders(holders []redlatch.Holder) string {
	const most = 3
	var names []string
	for _, h := range holders[:min(len(holders), most)] {
		names = append(names, h.String())
	}
	if len(holders) > most {
		names = append(names, fmt.Sprintf("and %d more", len(holders)-most))
	}
	return strings.Join(names, ", ")
}

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) }

// printable quotes text from Redis if it could upset a terminal or a table.
func printable(text string) string {
	quoted := strconv.Quote(text)
	if quoted == `"`+text+`"` && text != "" && !strings.Contains(text, " ") {
		return text
	}
	return quoted
}
