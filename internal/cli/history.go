package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

func newHistory(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [NAME]",
		Short: "Show who broke, revoked or forgot what, and why",
		Long: `Show what revoke, unlock and forget have done to one lock or to all, oldest first.
Grants, releases and losses are there too for holders that use --history or
WithHistory.

Each --prefix has a history of its own. The first group is kept for 90 days and
the second for 7, and only the latest thousand of each for a lock.`,
		Args:              nameArgs(0, 1),
		ValidArgsFunction: server.completeName,
	}
	var since time.Duration
	durationVar(cmd.Flags(), &since, "since", "", 0, "show only what is no older than this")
	asJSON := jsonFlag(cmd)
	cmd.RunE = server.onLocks(func(cmd *cobra.Command, args []string, locks *redlatch.Client) error {
		records, err := locks.History(cmd.Context(), strings.Join(args, ""))
		if since > 0 {
			records = slices.DeleteFunc(records, func(r redlatch.Record) bool { return time.Since(r.Time) > since })
		}
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(each(records, recordToJSON))
		default:
			return writeRecords(os.Stdout, records)
		}
	})
	return cmd
}

func writeRecords(w io.Writer, records []redlatch.Record) error {
	table := newTable(w)
	fmt.Fprintln(table, "TIME\tEVENT\tNAME\tHOLDER\tLABEL\tHELD\tBY\tREASON")
	for _, r := range records {
		fmt.Fprintf(table, "%s\t%s\t%s\t%v\t%s\t%s\t%s\t%s\n", r.Time.Format("2006-01-02T15:04:05.000Z07:00"), text.Printable(string(r.Type)),
			text.Printable(r.Name), r.Holder, text.Optional(r.Holder.Label), text.Held(r), text.By(r), text.Optional(r.Reason))
	}
	return table.Flush()
}
