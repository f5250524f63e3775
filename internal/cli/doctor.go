package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/doctor"
)

func newDoctor(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the servers for what endangers locks",
		Long: `Check each primary's eviction policy, persistence, replicas, refused commands
and latency, and the restart guard, and say how to mend what is wrong. Give it the
flags and the user that your locks have. It changes no setting, takes only locks
of its own, and leaves only the restart guard's marker, as every client does.

The exit status is 1 if it finds a danger, and 69 if no server answers.`,
		Args: noArgs,
	}
	var lease time.Duration
	durationVar(cmd.Flags(), &lease, "lease", "", defaultLease, "the lease that your locks have")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, _ []string) error {
		config, err := server.config()
		if err != nil {
			return err
		}
		conn, err := server.open(redlatch.WithWatchdogLease(lease))
		if err != nil {
			return err
		}
		defer conn.Close()

		findings, reached := doctor.Examine(cmd.Context(), conn, config, lease)
		if *asJSON {
			err = printJSON(findings)
		} else {
			writeFindings(os.Stdout, findings)
		}
		switch {
		case err != nil:
			return err
		case !reached:
			return &exitError{status: exitUnavailable}
		case slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Danger }):
			return &exitError{status: exitNo}
		}
		return nil
	})
	return cmd
}

func writeFindings(w io.Writer, findings []doctor.Finding) {
	for i, f := range findings {
		switch {
		case i > 0 && f.Server == findings[i-1].Server:
		case f.Server == "":
			fmt.Fprintln(w, "overall")
		default:
			fmt.Fprintln(w, f.Server)
		}
		fmt.Fprintf(w, "  %-8s %-12s %s\n", f.Level, f.Check, f.Detail)
		if f.Fix != "" {
			fmt.Fprintf(w, "  %-21s Fix: %s\n", "", f.Fix)
		}
	}
}
