package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

func newShow(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Show who holds a lock, and who waits for it",
		Long: `Show a lock's holders, oldest first, and its waiters in order. A holder's state is
running, kept (it has finished, under a minimum hold), not-renewing (it is dead,
frozen or cut off), leased (it has a fixed lease or a ticket) or unknown.

If the name's work is to run once and has succeeded, or a failure of it is kept,
also show whose run that was and until when it counts. forget clears it.`,
		Args:              nameArgs(1, 1),
		ValidArgsFunction: server.completeName,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = server.onLocks(func(cmd *cobra.Command, args []string, locks *redlatch.Client) error {
		status, err := locks.Inspect(cmd.Context(), args[0])
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(struct {
				lockJSON
				Once *onceJSON `json:"once"`
			}{lockToJSON(status), onceToJSON(status.Once)})
		default:
			return errors.Join(viewOf(server.opened).writeLock(os.Stdout, status), server.writeOutcome(os.Stdout, status))
		}
	})
	return cmd
}

func (v view) writeLock(w io.Writer, s redlatch.Status) error {
	table, now := newTable(w), time.Now()
	if s.Locked {
		fmt.Fprintf(table, "name:\t%s\nkind:\t%s\nlease left:\t%v\nwaiters:\t%s\n", text.Printable(s.Name), s.Kind, rounded(s.LeaseLeft), v.waiters(s.Waiters))
	} else {
		fmt.Fprintf(table, "%s is not locked\n", text.Printable(s.Name))
	}
	if s.Grace > 0 {
		fmt.Fprintf(table, "grace period:\t%s\n", text.Grace(s.Grace))
	}
	if s.Limit > 0 {
		fmt.Fprintf(table, "permits:\t%s\n", text.Count(s))
	}
	if i := slices.IndexFunc(s.Holders, func(h redlatch.Holder) bool { return h.Revoked }); i >= 0 {
		fmt.Fprintf(table, "revoked:\t%s\n", text.Visible(s.Holders[i].Reason))
	}
	for i, h := range text.OldestFirst(s.Holders) {
		if i == 0 {
			fmt.Fprint(table, "\nHOLDER\tCOUNT\tLEASE\tAGE\tSTATE\tRENEWED\tLABEL\tOWNER\n")
		}
		fmt.Fprintf(table, "%v\t%d\t%v\t%s\t%s\t%s\t%s\t%s\n", h, h.Count, rounded(h.LeaseLeft), text.Ago(h.Since, now), text.State(h),
			text.Renewed(h, now), text.Optional(h.Label), text.Printable(h.Owner))
	}
	for i, waiter := range s.Queue {
		if i == 0 {
			fmt.Fprint(table, "\nPLACE\tWAITER\tFOR\tWAITED\tLABEL\n")
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\n", i+1, text.Process(waiter), waiter.Kind, text.Ago(waiter.Since, now), text.Optional(waiter.Label))
	}
	if s.Truncated {
		fmt.Fprintf(table, "and %d more waiters\n", s.Waiters-len(s.Queue))
	}
	return table.Flush()
}
