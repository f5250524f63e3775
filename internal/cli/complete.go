package cli

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// A nameSource yields names that begin with typed, which is not a pattern. A failure ends it.
type nameSource func(conn *connect.Conn, ctx context.Context, typed string) iter.Seq[string]

// completeName offers the locks now held.
func (s *serverFlags) completeName(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return s.complete((*connect.Conn).Held, args, typed), cobra.ShellCompDirectiveNoFileComp
}

// completeRemembered offers the names that have a success or a failure stored.
func (s *serverFlags) completeRemembered(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	return s.complete((*connect.Conn).Remembered, args, typed), cobra.ShellCompDirectiveNoFileComp
}

// complete returns the names that a short scan finds. Anyone who can reach Redis can name a lock, so
// names that a shell would interpret are kept away from the completion scripts.
func (s *serverFlags) complete(source nameSource, args []string, typed string) (names []string) {
	const timeout, most = 2 * time.Second, 500
	if len(args) > 0 || !text.IsShellSafe(typed) {
		return nil
	}
	// To complete, cobra parses the flags twice, which repeats each --redis.
	slices.Sort(s.given.URLs)
	s.given.URLs = slices.Compact(s.given.URLs)
	conn, err := s.open()
	if err != nil {
		return nil
	}
	defer conn.Close()

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	// A read may ignore its context, but not the closing of its client.
	defer context.AfterFunc(ctx, conn.Close)()
	for name := range source(conn, ctx, typed) {
		if len(names) == most {
			break
		}
		if text.IsShellSafe(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
