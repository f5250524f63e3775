package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/seam"
)

func newForget(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget NAME",
		Short: "Let a job that has succeeded run again",
		Long: `Clear the success or the kept failure that show reports for NAME, and record that
in the history. The next run with --once-cron or --once-per, or the next call of
a Once, then does the work again.

A run that is under way goes on, but will store nothing. The exit status is 0 even
if there is nothing to forget.`,
		Example:           `  redlatch forget nightly --reason "it ran on yesterday's data"`,
		Args:              nameArgs(1, 1),
		ValidArgsFunction: server.completeRemembered,
	}
	reason := cmd.Flags().String("reason", "", "`text` for the history")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		conn, err := server.open(logToStderr())
		if err != nil {
			return err
		}
		defer conn.Close()

		before, err := conn.Locks.Inspect(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		forgotten, err := seam.Forget(cmd.Context(), conn.Locks, before.Name, *reason)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(struct {
				Name      string       `json:"name"`
				Forgotten bool         `json:"forgotten"`
				Once      *onceJSON    `json:"once"`
				Running   []holderJSON `json:"running"`
			}{before.Name, forgotten, onceToJSON(before.Once), each(mayBeRunning(before), holderToJSON)})
		}
		tellForgotten(before, forgotten)
		return nil
	})
	return cmd
}

func tellForgotten(before redlatch.Status, forgotten bool) {
	name, outcome := text.Printable(before.Name), text.Outcome(before.Once)
	switch {
	case !forgotten:
		fmt.Printf("%s has no success or failure that counts\n", name)
	case outcome == "":
		fmt.Printf("forgot the outcome of %s, whose run had just ended\n", name)
		return
	default:
		fmt.Printf("forgot that %s %s on %v\n", name, outcome, before.Once.By)
	}
	for _, h := range mayBeRunning(before) {
		fmt.Printf("%v holds %s and goes on, but this run will store nothing\n", h, name)
	}
}

// mayBeRunning returns the holder that may be running a Once. Redis cannot tell it from any other holder of a mutex.
func mayBeRunning(s redlatch.Status) []redlatch.Holder {
	if s.Kind != redlatch.KindMutex || len(s.Holders) != 1 || s.Holders[0].State == redlatch.StateKept {
		return nil
	}
	return s.Holders
}
