package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// revokePoll is how often revoke --wait looks at the lock.
const revokePoll = 100 * time.Millisecond

func newRevoke(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME --reason TEXT",
		Short: "Ask a lock's holders to stop",
		Long: `Ask a lock's holders to stop. The lock stays theirs until they have, so it never
has two. A job under run is stopped and told the reason, and a ticket's holder
hears at its next renew.

The exit status is 1 if a holder cannot be asked, or with --wait if it may still
be working.`,
		Example:           `  redlatch revoke migrate --reason "it blocks the release" --wait 1min`,
		Args:              nameArgs(1, 1),
		ValidArgsFunction: server.completeName,
	}
	reason := cmd.Flags().String("reason", "", "`text` for the holder and the history")
	var wait time.Duration
	durationVar(cmd.Flags(), &wait, "wait", "w", 0, "wait this long for them to let go")
	asJSON := jsonFlag(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if strings.TrimSpace(*reason) == "" {
			return usage("revoke needs --reason, which the holder and the history get")
		}
		conn, err := server.open(logToStderr())
		if err != nil {
			return err
		}
		defer conn.Close()

		r := revocation{locks: conn.Locks, name: args[0], quiet: *asJSON}
		if err := r.ask(cmd.Context(), *reason); err != nil {
			return err
		}
		if cmd.Flags().Changed("wait") {
			err = r.await(cmd.Context(), wait)
		}
		if *asJSON {
			err = errors.Join(err, printJSON(struct {
				Name     string       `json:"name"`
				Asked    []holderJSON `json:"asked"`
				NotAsked []holderJSON `json:"not_asked"`
				Stopped  bool         `json:"stopped"`
			}{r.name, each(r.asked, holderToJSON), each(r.notAsked, holderToJSON), r.stopped}))
		}
		if err == nil && len(r.notAsked) > 0 {
			return &exitError{exitNo, fmt.Errorf("%v cannot be asked, being Redisson's or an earlier release's: end that process, or use unlock --force", r.notAsked[0])}
		}
		return err
	})
	return cmd
}

// A revocation is one invocation of revoke.
type revocation struct {
	locks *redlatch.Client
	name  string
	quiet bool

	asked, notAsked []redlatch.Holder
	expired         []redlatch.Holder // those who were asked, and whose lease has run out
	stopped         bool              // all holders are known to have let go
}

func (r *revocation) tell(format string, args ...any) {
	if !r.quiet {
		fmt.Printf(format+"\n", args...)
	}
}

func (r *revocation) ask(ctx context.Context, reason string) error {
	before, err := r.locks.Inspect(ctx, r.name)
	if err != nil {
		return err
	} else if before.Kind == redlatch.KindPlain {
		return &exitError{exitWrongKind, fmt.Errorf("lock %q is a plain string, whose holder cannot be asked", r.name)}
	}
	r.asked, err = r.locks.Revoke(ctx, r.name, reason)
	for _, h := range r.asked {
		r.tell("asked %v to stop%s", h, caveatByState[h.State])
	}
	for _, h := range before.Holders {
		switch h.State {
		case "":
			r.notAsked = append(r.notAsked, h)
		case redlatch.StateKept:
			r.tell("%v has finished, and a minimum hold keeps the lock for %s; unlock --force frees it", h, text.Span(h.LeaseLeft))
		}
	}
	if !before.Locked && len(r.asked) == 0 {
		r.tell("%s is not locked", text.Printable(r.name))
	}
	return err
}

var caveatByState = map[redlatch.HolderState]string{
	redlatch.StateNotRenewing: "; it no longer renews the lock, so it may not hear",
	redlatch.StateLeased:      "; if it has a ticket, it hears at its next renew",
}

// await waits for those who were asked. It goes by the mark of the revocation, which follows
// a holder to a new name.
func (r *revocation) await(ctx context.Context, wait time.Duration) error {
	left, seenAt := r.asked, time.Now()
	for end := time.Now().Add(wait); ; time.Sleep(min(revokePoll, time.Until(end))) {
		status, err := r.locks.Inspect(ctx, r.name)
		now := slices.DeleteFunc(status.Holders, func(h redlatch.Holder) bool { return !h.Revoked || h.State == redlatch.StateKept })
		if err == nil {
			for _, h := range left {
				gone := !slices.ContainsFunc(now, func(other redlatch.Holder) bool { return other.Owner == h.Owner })
				if gone && h.LeaseLeft <= time.Since(seenAt)+revokePoll {
					r.expired = append(r.expired, h)
				}
			}
			left, seenAt = now, time.Now()
		}
		switch {
		case err == nil && len(left) == 0:
			return r.conclude(ctx)
		case time.Now().Before(end):
		case err != nil:
			return err
		default:
			return &exitError{exitNo, fmt.Errorf("lock %q: %v still holds it after %v, and is %s", r.name, left[0], wait, left[0].State)}
		}
	}
}

// conclude says how those who were asked have come to be gone.
func (r *revocation) conclude(ctx context.Context) error {
	records, _ := r.locks.History(ctx, r.name) // Without it a break goes unnoticed.
	for _, record := range records {
		if record.Type == redlatch.RecordBreak && slices.ContainsFunc(r.asked, func(h redlatch.Holder) bool { return h.Owner == record.Holder.Owner }) {
			return &exitError{exitNo, fmt.Errorf("lock %q was taken from %v meanwhile, who may still be working", r.name, record.Holder)}
		}
	}
	for _, h := range r.expired {
		if h.State == redlatch.StateLeased {
			return &exitError{exitNo, fmt.Errorf("lock %q: the lease of %v ran out, who may not have heard and may still be working", r.name, h)}
		}
		r.tell("the lease of %v has run out", h)
	}
	r.stopped = len(r.notAsked)+len(r.expired) == 0
	if len(r.asked) > 0 && len(r.expired) == 0 {
		r.tell("all who were asked have let go of %s", text.Printable(r.name))
	}
	return nil
}
