package cli

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redlatch/redlatch/internal/cli/supervise"
	"github.com/redlatch/redlatch/internal/core"
)

const minLease = 100 * time.Millisecond

// runFlags is the command line of run. acquire and elect each have a part of it.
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

	lease, minHold, maxHold, killAfter, period time.Duration
	cron                                       cronFlag

	fixed bool // nothing renews the lease

	label            string
	history, verbose bool
}

// flockNames are flock(1)'s other names for flags.
var flockNames = map[string]pflag.NormalizedName{"timeout": "wait", "nb": "nonblock", "nonblocking": "nonblock"}

// addLockFlags adds those that say which lock is taken, and how.
func (f *runFlags) addLockFlags(cmd *cobra.Command) {
	set := cmd.Flags()
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return cmp.Or(flockNames[name], pflag.NormalizedName(name))
	})
	set.BoolVarP(&f.nonblock, "nonblock", "n", false, "do not wait for a busy lock, whatever -w says")
	durationVar(set, &f.wait, "wait", "w", 0, "wait at most this long: seconds such as 0.5, or 90s")
	set.IntVarP(&f.busyStatus, "conflict-exit-code", "E", exitNo, "exit with this `status` if the lock is busy")
	set.VarPF(side{&f.shared, &f.exclusive}, "shared", "s", "take the read side of a read-write lock").NoOptDefVal = "true"
	set.VarPF(side{&f.exclusive, &f.shared}, "exclusive", "x", "take the write side of a read-write lock").NoOptDefVal = "true"
	other := set.VarPF(side{&f.exclusive, &f.shared}, "exclusive-lock", "e", "")
	other.NoOptDefVal, other.Hidden = "true", true
	set.IntVar(&f.limit, "limit", 0, "take one of `N` permits, so that at most N copies run")
	set.BoolVar(&f.fair, "fair", false, "take the lock in strict order of arrival")
	set.BoolVar(&f.fenced, "fenced", false, "get a fencing token, which a command finds in REDLATCH_TOKEN")
	durationVar(set, &f.minHold, "min-hold", "", 0, "keep the lock taken this long even if the work ends sooner")
}

// A side is a flag for one side of a read-write lock. The last that is given wins, as in flock(1).
type side struct{ chosen, other *bool }

func (s side) Set(text string) (err error) {
	*s.chosen, err = strconv.ParseBool(text)
	*s.other = *s.other && !*s.chosen
	return err
}

func (s side) String() string { return strconv.FormatBool(*s.chosen) }
func (side) Type() string     { return "bool" }
func (side) IsBoolFlag() bool { return true }

// addJobFlags adds those about a command that runs under the lock.
func (f *runFlags) addJobFlags(cmd *cobra.Command, server *serverFlags) {
	set := cmd.Flags()
	set.SetInterspersed(false)
	set.StringVarP(&f.line, "command", "c", "", "have the shell run this `line`, in place of COMMAND")
	durationVar(set, &f.lease, "lease", "", defaultLease, "how long the lock outlives its last renewal")
	durationVar(set, &f.killAfter, "kill-after", "", 5*time.Second, "the longest time between TERM and KILL")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return server.completeName(cmd, args, typed)
	}
}

// addReportFlags adds those about what others are told.
func (f *runFlags) addReportFlags(cmd *cobra.Command) {
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&f.label, "label", "", "`text` that tells others what the lock is for (default USER:PROGRAM)")
	set.BoolVar(&f.history, "history", false, "add the grant and its end to the history")
	set.BoolVar(&f.verbose, "verbose", false, "report waits and busy locks even if standard error is no terminal")
}

// readJob takes the lock's name and the command from the arguments. It returns pflag.ErrHelp
// if help is asked for after the name.
func (f *runFlags) readJob(cmd *cobra.Command, args []string) error {
	set := cmd.Flags()
	if len(args) == 0 || set.ArgsLenAtDash() == 0 && !isNameAfterDashes(args, set.Changed("command")) {
		return usage("no name for the lock, as happens when a variable is empty: redlatch %s NAME -- COMMAND, or %[1]s -- NAME -- COMMAND", cmd.Name())
	}
	// Flags may follow the name too, as -c does in flock(1). The command's own begin
	// at the first word that is not a flag.
	if err := set.Parse(args[1:]); err != nil {
		return usage("%w", flagError(cmd, err))
	}
	f.name, f.command = args[0], set.Args()
	switch {
	case set.Changed("help"):
		return pflag.ErrHelp
	case set.Changed("command") && len(f.command) > 0:
		return usage("-c takes the whole command line as one argument, but more follows it")
	case f.line == "" && len(f.command) == 0:
		return usage("no command to run under lock %q: redlatch %s NAME -- COMMAND", f.name, cmd.Name())
	}
	return f.finish(set, filepath.Base(programName(f.child().Args[0])))
}

// isNameAfterDashes reports whether the first of the arguments after "--" can only be the lock's
// name. Otherwise it is taken for the command, and the name for missing.
func isNameAfterDashes(args []string, hasLine bool) bool {
	return hasLine || strings.HasPrefix(args[0], "-") || len(args) > 1 && args[1] == "--"
}

// finish fills in the defaults. It refuses what the library would not get to see, or could not
// name by its flag.
func (f *runFlags) finish(set *pflag.FlagSet, program string) error {
	f.forever = !f.nonblock && !set.Changed("wait")
	if f.nonblock {
		f.wait = 0
	}
	if !set.Changed("label") {
		f.label = shortened(userName() + ":" + program)
	}
	limited, sided := set.Changed("limit"), f.shared || f.exclusive
	switch {
	case limited && sided:
		return usage("--limit cannot go with -s or -x")
	case limited && f.limit < 1:
		return usage("--limit must be at least 1")
	case f.busyStatus < 0 || f.busyStatus > 255:
		return usage("-E must be between 0 and 255")
	case f.lease < minLease:
		return usage("--lease must be at least %v, to leave time to stop the work", minLease)
	case max(f.lease, f.minHold) > core.MaxLease:
		return usage("--lease and --min-hold may be 30 days at most")
	case set.Changed("max-hold") && f.maxHold < minLease:
		return usage("--max-hold must be at least %v, to leave time to stop the command", minLease)
	case f.maxHold > 0 && f.minHold > f.maxHold:
		return usage("--min-hold is longer than --max-hold")
	case set.Changed("once-per") && f.period < minLease:
		return usage("--once-per must be at least %v", minLease)
	case f.period > 0 && f.cron.schedule != nil:
		return usage("--once-cron cannot go with --once-per")
	case f.runsOnce() && (limited || sided || f.minHold > 0):
		return usage("%s cannot go with -s, -x, --limit or --min-hold", f.onceFlag())
	case len(f.label) > maxLabel:
		return usage("--label may have %d bytes, not %d", maxLabel, len(f.label))
	}
	return cmp.Or(checkName(f.name), refuseStray("the lock's name", f.name, fileMarks))
}

func (f *runFlags) runsOnce() bool { return f.period > 0 || f.cron.schedule != nil }

// onceFlag names the flag that has made runsOnce true.
func (f *runFlags) onceFlag() string {
	if f.cron.schedule != nil {
		return "--once-cron"
	}
	return "--once-per"
}

// watchdogLease is also how long a grace period lasts if this process sees Redis restart. A
// ticket's lease can be hours, for which a waiting acquire must not stop every lock.
func (f *runFlags) watchdogLease() time.Duration {
	if f.fixed {
		return min(f.lease, defaultLease)
	}
	return f.lease
}

func (f *runFlags) child() *exec.Cmd {
	if f.line != "" {
		return supervise.Shell(f.line)
	}
	return exec.Command(f.command[0], f.command[1:]...)
}
