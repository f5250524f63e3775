package cli

import (
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// holdersListed is how many of a lock's holders get a line in a list of locks.
const holdersListed = 5

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// A view writes the locks of one deployment as text.
type view struct{ quorum bool }

func viewOf(conn *connect.Conn) view { return view{quorum: conn.IsQuorum()} }

// waiters does not give a quorum's as 0. It has no queues, so they cannot be seen.
func (v view) waiters(n int) string {
	if v.quorum {
		return "unknown"
	}
	return strconv.Itoa(n)
}

// writeLocks writes a table with a line for each lock, and one more for each further holder.
func (v view) writeLocks(w io.Writer, locks []redlatch.Status) error {
	table, now := newTable(w), time.Now()
	fmt.Fprintln(table, "NAME\tKIND\tCOUNT\tLEASE\tWAITERS\tHOLDERS\tAGE\tSTATE\tLABEL")
	for _, s := range locks {
		lock := fmt.Sprintf("%s\t%s\t%s\t%v\t%s", text.Printable(s.Name), s.Kind, text.Count(s), rounded(s.LeaseLeft), v.waiters(s.Waiters))
		for i, h := range text.OldestFirst(s.Holders) {
			if i == holdersListed {
				fmt.Fprintf(table, "%s\tand %d more\t\t\t\n", lock, len(s.Holders)-i)
				break
			}
			fmt.Fprintf(table, "%s\t%v\t%s\t%s\t%s\n", lock, h, text.Ago(h.Since, now), text.State(h), text.Optional(h.Label))
			lock = "\t\t\t\t"
		}
	}
	return table.Flush()
}

func rounded(d time.Duration) time.Duration { return d.Round(100 * time.Millisecond) }
