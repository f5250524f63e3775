package cli

import (
	"os/exec"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redlatch/redlatch/internal/cli/supervise"
)

// runFlags is the command line of run.
type runFlags struct {
	name    string
	command []string
	line    string // for the shell, in place of command

	shared, exclusive bool
	limit             int
	fair, fenced      bool

	nonblock   bool
	wait       time.Duration
	forever    bool // neither nonblock nor wait was given
	busyStatus int

	lease, minHold, maxHold, killAfter time.Duration

	verbose bool
}

func newRun(server *serverFlags) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] NAME -- COMMAND...",
		Short: "Run a command while holding a lock",
		Long: `Run a command while holding the lock NAME: flock(1) across machines.

The lock is renewed for as long as the command runs. If it is lost, the
command's process group gets TERM and then KILL.

The exit status is the command's, or 128 plus the signal that ended it. Otherwise:
  1 busy, 64 usage, 65 the key is something else, 69 Redis unavailable,
  75 lock lost, 126 cannot run the command, 127 command not found.`,
		Example: `  redlatch run migrate -- ./migrate up
  redlatch run -n --min-hold 30s nightly -- ./report    # in cron on every host: runs once
  redlatch run -w 90s --limit 4 encoders -c 'encode in.mov > out.mp4'`,
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return server.completeName(cmd, args, typed)
		},
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usage("run needs a lock's name and a command: redlatch run NAME -- COMMAND")
			}
			// Flags may follow the name too, as -c does in flock(1). The
			// command's own begin at the first word that is not a flag.
			if err := cmd.Flags().Parse(args[1:]); err != nil {
				return usage("%w", err)
			}
			if cmd.Flags().Changed("help") {
				return cmd.Help()
			}
			f.name, f.command = args[0], cmd.Flags().Args()
			f.forever = !f.nonblock && !cmd.Flags().Changed("wait")
			if err := f.check(cmd.Flags()); err != nil {
				return err
			}
			return run(server, f)
		}),
	}
	set := cmd.Flags()
	set.SetInterspersed(false)
	set.SortFlags = false
	set.StringVarP(&f.line, "command", "c", "", "have the shell run this `line`, in place of COMMAND")
	set.BoolVarP(&f.nonblock, "nonblock", "n", false, "do not wait for a busy lock")
	durationVar(set, &f.wait, "wait", "w", 0, "wait at most this long: seconds such as 0.5, or 90s")
	set.IntVarP(&f.busyStatus, "conflict-exit-code", "E", exitNo, "exit with this `status` if the lock is busy")
	set.BoolVarP(&f.shared, "shared", "s", false, "take the read side of a read-write lock")
	set.BoolVarP(&f.exclusive, "exclusive", "x", false, "take the write side of a read-write lock")
	set.IntVar(&f.limit, "limit", 0, "take one of `N` permits, so that at most N copies run")
	set.BoolVar(&f.fair, "fair", false, "take the lock in strict order of arrival")
	set.BoolVar(&f.fenced, "fenced", false, "give the command a fencing token in REDLATCH_TOKEN")
	durationVar(set, &f.lease, "lease", "", defaultLease, "how long the lock outlives its last renewal")
	durationVar(set, &f.minHold, "min-hold", "", 0, "keep the lock taken this long even if the command ends sooner")
	durationVar(set, &f.maxHold, "max-hold", "", 0, "stop the command so that it holds the lock no longer than this")
	durationVar(set, &f.killAfter, "kill-after", "", 5*time.Second, "the longest time between TERM and KILL")
	set.BoolVar(&f.verbose, "verbose", false, "report waits and busy locks even if standard error is no terminal")
	return cmd
}

// check refuses what the library would not get to see, or could not name by its flag.
func (f runFlags) check(set *pflag.FlagSet) error {
	limited := set.Changed("limit")
	switch {
	case set.Changed("command") && len(f.command) > 0:
		return usage("-c takes the whole command line as one argument, but %q follows it", f.command[0])
	case f.line == "" && len(f.command) == 0:
		return usage("no command to run under lock %q: redlatch run NAME -- COMMAND", f.name)
	case f.nonblock && set.Changed("wait"):
		return usage("give only one of -n and -w")
	case f.shared && f.exclusive, limited && (f.shared || f.exclusive):
		return usage("give only one of -s, -x and --limit")
	case limited && f.limit < 1:
		return usage("--limit must be at least 1")
	case f.busyStatus < 0 || f.busyStatus > 255:
		return usage("-E must be between 0 and 255")
	case f.lease < minLease:
		return usage("--lease must be at least %v, to leave time to stop the command", minLease)
	case set.Changed("max-hold") && f.maxHold < minLease:
		return usage("--max-hold must be at least %v, to leave time to stop the command", minLease)
	case f.maxHold > 0 && f.minHold > f.maxHold:
		return usage("--min-hold is longer than --max-hold")
	}
	return nil
}

func (f runFlags) child() *exec.Cmd {
	if f.line != "" {
		return supervise.Shell(f.line)
	}
	return exec.Command(f.command[0], f.command[1:]...)
}
