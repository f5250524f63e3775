package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/cli/text"
)

func newLs(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls [PATTERN]",
		Short: "List the locks that are held",
		Long: `List the locks that are held, by name. PATTERN is a Redis glob such as 'order:*'.

The keys are scanned a few at a time, so the server is never blocked.`,
		Args:              nameArgs(0, 1),
		ValidArgsFunction: server.completeName,
	}
	var age time.Duration
	durationVar(cmd.Flags(), &age, "older-than", "", 0, "list only locks that a holder has had for this long")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		conn, err := server.open()
		if err != nil {
			return err
		}
		defer conn.Close()
		progress := progressLine{live: term.IsTerminal(int(os.Stderr.Fd())), last: time.Now()}
		locks, err := listLocks(cmd.Context(), conn.Locks, args, redlatch.ListProgress(progress.show))
		progress.erase()
		if err != nil {
			return err
		}
		if age > 0 {
			locks = olderThan(locks, age)
		}
		if note := graceNote(cmd.Context(), conn); note != "" {
			say("%s", note)
		}
		if *asJSON {
			return printJSON(each(locks, lockToJSON))
		}
		return viewOf(conn).writeLocks(os.Stdout, locks)
	})
	return cmd
}

// graceNote is the warning that goes with a list during a grace period, and is otherwise empty.
func graceNote(ctx context.Context, conn *connect.Conn) string {
	left, _ := conn.Grace(ctx) // The list is worth showing without it.
	if left == 0 {
		return ""
	}
	return "the list may lack locks that are held: " + text.Grace(left)
}

// olderThan says how many locks it has left out without knowing that they are young.
func olderThan(locks []redlatch.Status, age time.Duration) (old []redlatch.Status) {
	unknown := 0
	for _, s := range locks {
		if slices.ContainsFunc(s.Holders, func(h redlatch.Holder) bool { return !h.Since.IsZero() && time.Since(h.Since) >= age }) {
			old = append(old, s)
		} else if slices.ContainsFunc(s.Holders, func(h redlatch.Holder) bool { return h.Since.IsZero() }) {
			unknown++
		}
	}
	if unknown > 0 {
		say("%d left out whose age is unknown, being Redisson's or an earlier release's", unknown)
	}
	return old
}

// listLocks returns, in order of name, the locks that match the pattern in args, if there is one.
func listLocks(ctx context.Context, client *redlatch.Client, args []string, opts ...redlatch.ListOption) ([]redlatch.Status, error) {
	pattern := "*"
	if len(args) > 0 {
		pattern = args[0]
	}
	var locks []redlatch.Status
	for status, err := range client.List(ctx, pattern, opts...) {
		if err != nil {
			return nil, err
		}
		locks = append(locks, status)
	}
	slices.SortFunc(locks, func(a, b redlatch.Status) int { return strings.Compare(a.Name, b.Name) })
	return locks, nil
}

// A progressLine shows on a terminal how far a scan has got, if that takes a while.
type progressLine struct {
	live  bool
	last  time.Time
	shown bool
}

func (p *progressLine) show(scanned int) {
	if p.live && time.Since(p.last) > 200*time.Millisecond {
		p.last, p.shown = time.Now(), true
		fmt.Fprintf(os.Stderr, "\rscanned %d keys", scanned)
	}
}

func (p *progressLine) erase() {
	if p.shown {
		fmt.Fprint(os.Stderr, "\r"+eraseLine)
	}
}
