package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/driver"
)

func newTop(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [PATTERN]",
		Short: "Watch the locks, most contended first",
		Long: `Watch the locks, those with the most waiters first. Press q to quit.

Without a terminal, or with --json or --count, it prints one list after another.
Each list is a scan of the keys, as for ls. It reports an outage and goes on,
unless it has no terminal and Redis has never answered.`,
		Args:              nameArgs(0, 1),
		ValidArgsFunction: server.completeName,
	}
	var interval time.Duration
	durationVar(cmd.Flags(), &interval, "interval", "", time.Second, "the pause between lists")
	lists := cmd.Flags().Uint("count", 0, "stop after `N` lists")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if interval < 10*time.Millisecond {
			return usage("--interval must be at least 10ms")
		}
		conn, err := server.open()
		if err != nil {
			return err
		}
		defer conn.Close()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()

		show, onScreen := viewOf(conn).printList, false
		switch {
		case *asJSON:
			show = printListJSON
		case *lists == 0 && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())):
			screen, err := openScreen(viewOf(conn), stop)
			if err != nil {
				return err
			}
			defer screen.close()
			show, onScreen = screen.show, true
		}
		for n := uint(1); ; n++ {
			locks, err := mostContended(ctx, conn.Locks, args)
			if ctx.Err() != nil {
				return nil
			}
			// A mistyped address looks like an outage too, and must not hang a script.
			if err != nil && (n == *lists || n == 1 && (!onScreen && !driver.Passing(err) || driver.Permanent(err))) {
				return err
			}
			note := ""
			if err == nil {
				note = graceNote(ctx, conn)
			}
			if err := show(locks, note, conn.Explain(err)); err != nil || n == *lists {
				return err
			}
			select {
			case <-time.After(interval):
			case <-ctx.Done():
				return nil
			}
		}
	})
	return cmd
}

func mostContended(ctx context.Context, client *redlatch.Client, args []string) ([]redlatch.Status, error) {
	locks, err := listLocks(ctx, client, args)
	slices.SortStableFunc(locks, func(a, b redlatch.Status) int { return cmp.Compare(b.Waiters, a.Waiters) })
	return locks, err
}

func (v view) summary(locks []redlatch.Status) string {
	waiters := 0
	for _, s := range locks {
		waiters += s.Waiters
	}
	return fmt.Sprintf("%s  locks: %d  waiters: %s", time.Now().Format(time.TimeOnly), len(locks), v.waiters(waiters))
}

// sayCaveats writes what goes with a list, or in place of one, to standard error.
func sayCaveats(note string, err error) {
	if err != nil {
		say("%v; trying again", err)
	} else if note != "" {
		say("%s", note)
	}
}

func (v view) printList(locks []redlatch.Status, note string, err error) error {
	sayCaveats(note, err)
	if err != nil {
		return nil
	}
	fmt.Println(v.summary(locks))
	defer fmt.Println()
	return v.writeLocks(os.Stdout, locks)
}

func printListJSON(locks []redlatch.Status, note string, err error) error {
	sayCaveats(note, err)
	if err != nil {
		return nil
	}
	return printJSON(each(locks, lockToJSON))
}
