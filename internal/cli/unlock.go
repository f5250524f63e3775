package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
)

func newUnlock(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unlock --force NAME",
		Short: "Break a lock and wake its waiters",
		Long: `Take a lock away from its holders, say who they were, and wake its waiters.

A holder that is still alive hears within about a second, and until it has
stopped works beside whoever gets the lock.
A dead holder's lock goes by itself within one lease.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: server.completeName,
	}
	force := cmd.Flags().Bool("force", false, "confirm that the lock is to be broken")
	owner := cmd.Flags().String("owner", "", "break only the hold of this `owner`, as show prints it")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		name := args[0]
		if !*force {
			return usage("unlock takes lock %q from a holder that may still be working: confirm with --force", name)
		}
		conn, err := server.open()
		if err != nil {
			return err
		}
		defer conn.Close()

		status, err := conn.Locks.Inspect(cmd.Context(), name)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("owner") {
			status.Holders = slices.DeleteFunc(status.Holders, func(h redlatch.Holder) bool { return h.Owner != *owner })
		}
		broken, err := conn.Locks.Break(cmd.Context(), status)
		switch {
		case err != nil && len(broken) == 0:
			return err
		case *asJSON:
			return errors.Join(err, printJSON(struct {
				Name   string       `json:"name"`
				Broken []holderJSON `json:"broken"`
			}{name, holdersToJSON(broken)}))
		case !status.Locked:
			fmt.Printf("%s is not locked\n", printable(name))
		case len(broken) == 0:
			fmt.Printf("%s has another holder by now; nothing was broken\n", printable(name))
		}
		for _, h := range broken {
			fmt.Printf("took %s from %s\n", printable(name), h)
		}
		return err
	})
	return cmd
}
