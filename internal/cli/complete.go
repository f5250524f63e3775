package cli

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"
)

// shellSafe matches what no shell gives a meaning to. Anyone who can reach Redis
// can name a lock, so other names are kept away from the completion scripts.
var shellSafe = regexp.MustCompile(`^[\pL\pN_.:/@+=-]*$`)

// completeName offers the locks now held, or those that a short scan finds.
func (s *serverFlags) completeName(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	const timeout, most = 2 * time.Second, 500
	if len(args) > 0 || !shellSafe.MatchString(typed) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	// To complete, cobra parses the flags twice, which repeats each --redis.
	slices.Sort(s.given.URLs)
	s.given.URLs = slices.Compact(s.given.URLs)
	conn, err := s.open()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer conn.Close()

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var names []string
	for status, err := range conn.Locks.List(ctx, typed+"*") {
		if err != nil || len(names) == most {
			break
		}
		if shellSafe.MatchString(status.Name) {
			names = append(names, status.Name)
		}
	}
	slices.Sort(names)
	return names, cobra.ShellCompDirectiveNoFileComp
}
