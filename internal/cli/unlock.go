package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

func newUnlock(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unlock --force NAME",
		Short: "Break a lock and wake its waiters",
		Long: `Take a lock away from its holders, say who they were, and wake its waiters.

Try revoke first. A holder that is still alive hears within about a second, and
until it has stopped works beside whoever gets the lock. A dead holder's lock goes
by itself within one lease. A stored success is no lock: forget clears that.`,
		Args:              nameArgs(1, 1),
		ValidArgsFunction: server.completeName,
	}
	force := cmd.Flags().Bool("force", false, "confirm that the lock is to be broken")
	owner := cmd.Flags().String("owner", "", "break only the holds of this `owner` or holder, as show or ls prints it")
	reason := cmd.Flags().String("reason", "", "`text` for the history")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		name := args[0]
		if !*force {
			return usage("unlock takes lock %q from a holder that may still be working: try revoke first, or confirm with --force", name)
		}
		conn, err := server.open(logToStderr())
		if err != nil {
			return err
		}
		defer conn.Close()

		status, err := conn.Locks.Inspect(cmd.Context(), name)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("owner") {
			status.Holders, err = chosen(status, *owner)
			if err != nil {
				return err
			}
		}
		broken, err := conn.Locks.BreakWithReason(cmd.Context(), status, *reason)
		switch {
		case err != nil && len(broken) == 0:
			return err
		case *asJSON:
			return errors.Join(err, printJSON(struct {
				Name   string       `json:"name"`
				Broken []holderJSON `json:"broken"`
			}{name, each(broken, holderToJSON)}))
		case !status.Locked:
			fmt.Printf("%s is not locked\n", text.Printable(name))
		case len(broken) == 0:
			fmt.Printf("%s has another holder by now; nothing was broken\n", text.Printable(name))
		}
		for _, h := range broken {
			fmt.Printf("took %s from %s\n", text.Printable(name), h)
		}
		return errors.Join(err, server.writeOutcome(os.Stdout, status))
	})
	return cmd
}

// wholeOwner matches ours and Redisson's.
var wholeOwner = regexp.MustCompile(`^[0-9a-f-]{36}:\d+(:\d+@.*)?$`)

// chosen returns the holders that --owner names. An owner that has left the lock is no error,
// since the flag is there to spare its successor.
func chosen(s redlatch.Status, given string) (holders []redlatch.Holder, err error) {
	given = strings.Trim(given, blanks)
	cutShort := false
	for _, h := range s.Holders {
		if slices.Contains([]string{h.Owner, text.Printable(h.Owner), h.String()}, given) {
			holders = append(holders, h)
		}
		cutShort = cutShort || strings.HasPrefix(h.Owner, given)
	}
	if len(holders) == 0 && len(s.Holders) > 0 && (cutShort || !wholeOwner.MatchString(given)) {
		return nil, &exitError{exitNo, fmt.Errorf("lock %q has no such owner, and nothing was broken: show lists its owners", s.Name)}
	}
	return holders, nil
}
