// Package cli is the redlatch command.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/internal/cli/supervise"
)

// Main runs the command line in os.Args and returns the exit status.
func Main() int {
	logging.Disable() // go-redis would log each failure that it also returns

	cmd, err := newRoot().ExecuteC()
	if err == nil {
		return 0
	}
	var exit *exitError
	if !errors.As(err, &exit) {
		// Only cobra's complaints about the command line have not been through action.
		exit = &exitError{exitUsage, fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())}
	}
	if exit.cause != nil {
		say("%v", exit.cause)
	}
	return exit.status
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "redlatch",
		Short: "Distributed locks on Redis and Valkey",
		Long: `Distributed locks on Redis and Valkey: run a command under one, see who holds
one, break one.

--redis takes these forms, with rediss in place of redis for TLS:
  redis://[USER:PASSWORD@]HOST[:PORT][/DB]
  unix://[USER:PASSWORD@]/PATH[?db=DB]
  redis+sentinel://HOST:PORT[/DB]?master_name=NAME[&addr=HOST:PORT]...
  redis+cluster://[USER:PASSWORD@]HOST:PORT[?addr=HOST:PORT]...

Each global flag has a variable: REDLATCH_REDIS, REDLATCH_TLS_CA and so on.
REDLATCH_PASSWORD keeps a password out of the URL.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	server := addServerFlags(root.PersistentFlags())
	root.AddCommand(
		newRun(server), newLs(server), newShow(server), newUnlock(server), newTop(server),
		newDoctor(server), newDemo(server), newDevServer(),
		newSeller(),
		&cobra.Command{Use: supervise.KeeperArg, Hidden: true, Run: func(*cobra.Command, []string) { supervise.Keep() }},
		&cobra.Command{
			Use: supervise.GateArg, Hidden: true, DisableFlagParsing: true, Args: cobra.MinimumNArgs(3),
			RunE: action(func(_ *cobra.Command, args []string) error { return startFailure(supervise.Gate(args)) }),
		},
	)
	return root
}

// say writes a line of redlatch's own to standard error.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "redlatch:", strings.TrimPrefix(fmt.Sprintf(format, args...), "redlatch: "))
}
