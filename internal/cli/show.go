package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
)

func newShow(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "show NAME",
		Short:             "Show who holds a lock",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: server.completeName,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		conn, err := server.open()
		if err != nil {
			return err
		}
		defer conn.Close()

		status, err := conn.Locks.Inspect(cmd.Context(), args[0])
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(lockToJSON(status))
		default:
			return writeLock(os.Stdout, status)
		}
	})
	return cmd
}

func writeLock(w io.Writer, s redlatch.Status) error {
	if !s.Locked {
		_, err := fmt.Fprintf(w, "%s is not locked\n", printable(s.Name))
		return err
	}
	table := newTable(w)
	fmt.Fprintf(table, "name:\t%s\nkind:\t%s\nlease left:\t%v\nwaiters:\t%d\n", printable(s.Name), s.Kind, rounded(s.LeaseLeft), s.Waiters)
	if s.Limit > 0 {
		fmt.Fprintf(table, "permits:\t%s\n", count(s))
	}
	if len(s.Holders) > 0 {
		fmt.Fprint(table, "\nHOLDER\tCOUNT\tLEASE\tOWNER\n")
	}
	for _, h := range s.Holders {
		fmt.Fprintf(table, "%s\t%d\t%v\t%s\n", h, h.Count, rounded(h.LeaseLeft), printable(h.Owner))
	}
	return table.Flush()
}
