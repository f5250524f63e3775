package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
)

// This file has the commands for a lock that is taken in one step and freed in another.

func newAcquire(server *serverFlags) *cobra.Command {
	f := runFlags{fixed: true}
	cmd := &cobra.Command{
		Use:   "acquire NAME --lease TIME",
		Short: "Take a lock for a later step, and print its ticket",
		Long: `Take the lock NAME, print a ticket, and leave the lock taken. renew and release
take the ticket, on any host.

Nothing renews the lock, and nothing stops the work when its lease ends: give a
lease that outlasts the work. The exit statuses are those of run.`,
		Example: `  ticket=$(redlatch acquire deploy --lease 30min --label "release 2.4") || exit
  ./deploy
  redlatch release "$ticket"`,
		Args:              nameArgs(1, 1),
		ValidArgsFunction: server.completeName,
	}
	durationVar(cmd.Flags(), &f.lease, "lease", "", 0, "how long the lock lasts unless it is renewed")
	f.addLockFlags(cmd)
	f.addReportFlags(cmd)
	asJSON := jsonFlag(cmd)
	cmd.Flags().Lookup("fenced").Usage = "get a fencing token, which --json prints"
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("lease") {
			return usage("acquire needs --lease, since nothing renews the lock: give more than the work takes, such as --lease 30min")
		}
		f.name = args[0]
		if err := f.finish(cmd.Flags(), "acquire"); err != nil {
			return err
		}
		return withRunner(server, f, func(r *runner) error {
			held, err := r.obtain(r.acquireForTicket)
			if err != nil {
				return err
			}
			return r.printTicket(held.hold, *asJSON)
		})
	})
	return cmd
}

func (r *runner) acquireForTicket(ctx context.Context) (*claim, error) {
	if _, err := r.outside(ctx, "acquire"); err != nil {
		return nil, err
	}
	g, err := r.take(ctx, attemptOn(r.locker()), append(r.options(), redlatch.Lease(r.lease))...)
	return &claim{grant: g}, err
}

// printTicket leaves the lock taken only if somebody has got its ticket.
func (r *runner) printTicket(hold *redlatch.Hold, asJSON bool) error {
	ctx := context.Background()
	ticket, err := hold.Transfer(ctx)
	if err != nil {
		_ = hold.Abandon() // or else it expires
		return err
	}
	if asJSON {
		err = printJSON(struct {
			Name   string `json:"name"`
			Ticket string `json:"ticket"`
			Token  int64  `json:"token"`
		}{r.name, ticket, hold.Token()})
	} else {
		_, err = fmt.Println(ticket)
	}
	if err != nil {
		resumed, _ := r.locks.Resume(ctx, ticket)
		_ = resumed.Abandon() // or else it expires
	}
	return err
}

func newRenew(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "renew TICKET",
		Short: "Renew the lock that acquire has taken",
		Long: `Make the lease of a ticket's lock last from now. It never shortens it, and the
ticket stays the same.

The exit status is 75 if the lock is no longer the ticket's, or if it has been
revoked. A revoked lock is renewed all the same: stop the work, then release it.`,
		Args: exactly(1, "a ticket from acquire"),
	}
	var lease time.Duration
	durationVar(cmd.Flags(), &lease, "lease", "", 0, "the new lease (default the one given to acquire)")
	cmd.RunE = onTicket(server, func(ctx context.Context, locks *redlatch.Client, ticket string) error {
		if cmd.Flags().Changed("lease") {
			return locks.RenewTicket(ctx, ticket, redlatch.Lease(lease))
		}
		return locks.RenewTicket(ctx, ticket)
	})
	return cmd
}

func newRelease(server *serverFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "release TICKET",
		Short: "Free the lock that acquire has taken",
		Long: `Free a ticket's lock. It never frees a later holder's.

The exit status is 75 if the lock was no longer the ticket's, so that others may
have had it during the work.`,
		Args: exactly(1, "a ticket from acquire"),
		RunE: onTicket(server, func(ctx context.Context, locks *redlatch.Client, ticket string) error {
			return locks.ReleaseTicket(ctx, ticket)
		}),
	}
}

func onTicket(server *serverFlags, do func(context.Context, *redlatch.Client, string) error) func(*cobra.Command, []string) error {
	return server.onLocks(func(cmd *cobra.Command, args []string, locks *redlatch.Client) error {
		err := do(cmd.Context(), locks, strings.Trim(args[0], blanks+quotes))
		if errors.Is(err, redlatch.ErrNotHeld) || errors.Is(err, redlatch.ErrRevoked) {
			return &exitError{exitLost, err}
		}
		return err
	})
}
