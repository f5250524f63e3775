package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/supervise"
	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/errs"
)

// campaignPause is how long a leader that has been stopped waits before it campaigns again, so that another can win.
const campaignPause = time.Second

func newElect(server *serverFlags) *cobra.Command {
	f := runFlags{fenced: true}
	cmd := &cobra.Command{
		Use:   "elect [flags] NAME -- COMMAND...",
		Short: "Run a command while leading an election",
		Long: `Wait to lead the election NAME, and run a command for as long as that lasts. It
finds the term's fencing token in REDLATCH_TOKEN.

After a loss or a revocation the command is stopped, as by run, and elect
campaigns again. When the command ends by itself or by a signal, elect resigns
and exits with its status.

With --check it campaigns only while the check passes. When the check fails it
stops the command and resigns, so that another host leads.`,
		Example: `  redlatch elect --value "$(hostname):8080" scheduler -- ./scheduler
  redlatch elect --check 'pg_isready -q' scheduler -- ./scheduler`,
	}
	f.addJobFlags(cmd, server)
	value := cmd.Flags().String("value", "", "`text` that leader shows, such as an address (default the host's name)")
	check := new(healthCheck)
	check.addFlags(cmd.Flags())
	f.addReportFlags(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if err := f.readJob(cmd, args); err != nil {
			return err
		}
		if err := check.validate(cmd.Flags()); err != nil {
			return err
		}
		if !cmd.Flags().Changed("value") {
			*value, _ = os.Hostname() // It is only for people to read.
		}
		return withRunner(server, f, func(r *runner) error { return r.lead(*value, check) })
	})
	return cmd
}

// lead serves one term after another, until the command ends by itself or waiting cannot help.
func (r *runner) lead(value string, check *healthCheck) error {
	for pause := time.Duration(0); ; pause = campaignPause {
		r.result = supervise.Result{}
		err := r.serveTerm(value, check, pause)

		// The command's own status 75 comes with no cause.
		exit, _ := errs.As[*exitError](err)
		stopped := exit != nil && exit.status == exitLost && exit.cause != nil && !r.result.Asked
		passing := exit == nil && r.answered && statusOf(err) == exitUnavailable && !driver.Permanent(err)
		if stopped {
			err = exit.cause
		}
		switch {
		case errors.As(err, new(checkFailure)):
			say("%s; campaigning again once the check passes", text.Cause(err))
		case stopped || passing || errors.Is(err, redlatch.ErrLost):
			say("%s; campaigning again", text.Cause(err))
		default:
			return err
		}
	}
}

// serveTerm rests, waits for the check to pass, campaigns, and runs the command.
func (r *runner) serveTerm(value string, check *healthCheck, pause time.Duration) error {
	healthy, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	stopChecking := func() {}
	defer func() { stopChecking() }()

	held, err := r.obtain(func(ctx context.Context) (*claim, error) {
		sleep(ctx, pause)
		if err := check.awaitPass(ctx); err != nil {
			return nil, err
		}
		stopChecking = check.watch(fail)
		ctx, stop := untilEither(ctx, healthy)
		defer stop()
		held, err := r.campaign(ctx, value)
		if err != nil && healthy.Err() != nil {
			err = context.Cause(healthy)
		}
		return held, err
	})
	if err != nil {
		return err
	}
	return r.execute(healthy, held)
}

func (r *runner) campaign(ctx context.Context, value string) (*claim, error) {
	outer, err := r.outside(ctx, "elect")
	if err != nil {
		return nil, err
	}
	g, err := r.take(ctx, func(opts ...redlatch.Option) (grant, error) {
		term, err := r.locks.Election(r.name, opts...).Campaign(context.Background(), value)
		hold, _ := redlatch.HoldFrom(term.Context())
		return grantOf(hold), err
	}, r.options()...)
	return r.outermost(g, outer), err
}
