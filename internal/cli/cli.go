// Package cli is the redlatch command.
package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/internal/cli/text"
)

// Main runs the command line in os.Args and returns the exit status.
func Main() int {
	logging.Disable() // go-redis would log each failure that it also returns

	root, server := newRoot()
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		// It would repeat an unknown topic, which may be a password.
		help.Args = func(_ *cobra.Command, topic []string) error {
			_, _, err := root.Find(topic)
			return err
		}
	}
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	var exit *exitError
	if !errors.As(err, &exit) {
		// Only cobra's complaints about the command line have not been through action.
		exit = &exitError{exitUsage, fmt.Errorf("%w\nSee '%s --help'", withoutTypedText(err), cmd.CommandPath())}
	}
	switch {
	case exit.cause == nil:
	case exit.status == exitUsage, exit.status == exitNotFound, exit.status == exitCannotRun:
		say("%s", exit.cause)
	case exit.status == exitUnavailable && server.opened != nil:
		say("%s", text.Cause(server.opened.Explain(exit.cause)))
	default:
		say("%s", text.Cause(exit.cause))
	}
	var cause advised
	if errors.As(exit.cause, &cause) {
		say("%s", cause.advice)
	}
	return exit.status
}

// Commands returns the tree of commands, from which the manual pages are made.
func Commands() *cobra.Command {
	root, _ := newRoot()
	return root
}

func newRoot() (*cobra.Command, *serverFlags) {
	root := &cobra.Command{
		Use:   "redlatch",
		Short: "Distributed locks on Redis and Valkey",
		Long: `Distributed locks on Redis and Valkey: run a command under one, see who holds
and who waits, and stop a holder.

--redis takes these forms, with rediss in place of redis for TLS, and valkey or
valkeys if you prefer:
  redis://[USER:PASSWORD@]HOST[:PORT][/DB]
  unix://[USER:PASSWORD@]/PATH[?db=DB]
  redis+sentinel://HOST:PORT[/DB]?master_name=NAME[&addr=HOST:PORT]...
  redis+cluster://[USER:PASSWORD@]HOST:PORT[?addr=HOST:PORT]...

Each global flag has a variable: REDLATCH_REDIS, REDLATCH_TLS_CA and so on.
REDLATCH_PASSWORD or --password-file keeps a password out of the URL.`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Version = version()
	root.SetFlagErrorFunc(flagError)
	server := addServerFlags(root.PersistentFlags())
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Taking locks:", []*cobra.Command{newRun(server), newElect(server), newAcquire(server), newRenew(server), newRelease(server)}},
		{"Seeing them:", []*cobra.Command{newLs(server), newShow(server), newTop(server), newLeader(server), newHistory(server), newServe(server)}},
		{"In an incident:", []*cobra.Command{newRevoke(server), newUnlock(server), newForget(server), newDoctor(server)}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(
		newDemo(server), newDevServer(),
		&cobra.Command{
			Use: "version", Short: "Print the version", Args: noArgs,
			Run: func(*cobra.Command, []string) { fmt.Println("redlatch version", root.Version) },
		},
		newSeller(),
	)
	for _, cmd := range root.Commands() {
		if cmd.ValidArgsFunction == nil {
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
	return root, server
}

// version is the Git tag or commit that go build has stamped.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// say writes a line of redlatch's own to standard error.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "redlatch:", strings.TrimPrefix(fmt.Sprintf(format, args...), "redlatch: "))
}

// outliveReaders turns a write to a reader that has gone into an error, where it would end this
// process. SIGPIPE is caught and not ignored, since a command would inherit the ignoring.
func outliveReaders() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
