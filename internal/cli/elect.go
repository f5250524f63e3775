package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/supervise"
	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/errs"
)

// rest is how long a leader that has been stopped leaves the field to the others.
const rest = time.Second

func newElect(server *serverFlags) *cobra.Command {
	f := runFlags{fenced: true}
	cmd := &cobra.Command{
		Use:   "elect [flags] NAME -- COMMAND...",
		Short: "Run a command while leading an election",
		Long: `Wait to lead the election NAME, and run a command for as long as that lasts. It
finds the term's fencing token in REDLATCH_TOKEN.

After a loss or a revocation the command is stopped, as by run, and elect
campaigns again. When the command ends by itself or by a signal, elect resigns
and exits with its status.`,
		Example: `  redlatch elect --value "$(hostname):8080" scheduler -- ./scheduler`,
	}
	f.addJobFlags(cmd, server)
	value := cmd.Flags().String("value", "", "`text` that leader shows, such as an address (default the host's name)")
	f.addReportFlags(cmd)
	cmd.RunE = action(func(cmd *cobra.Command, args []string) error {
		if err := f.readJob(cmd, args); err != nil {
			return err
		}
		if !cmd.Flags().Changed("value") {
			*value, _ = os.Hostname() // It is only for people to read.
		}
		return withRunner(server, f, func(r *runner) error { return r.lead(*value) })
	})
	return cmd
}

func (r *runner) lead(value string) error {
	for pause := time.Duration(0); ; pause = rest {
		held, err := r.obtain(func(ctx context.Context) (*claim, error) { return r.campaign(ctx, value, pause) })
		if err == nil {
			r.result = supervise.Result{}
			err = r.execute(held)
		}
		// The command's own status 75 comes with no cause.
		exit, _ := errs.As[*exitError](err)
		stopped := exit != nil && exit.status == exitLost && exit.cause != nil && !r.result.Asked
		passing := exit == nil && r.answered && statusOf(err) == exitUnavailable && !driver.Permanent(err)
		switch {
		case stopped:
			say("%s; campaigning again", text.Cause(exit.cause))
		case passing || errors.Is(err, redlatch.ErrLost):
			say("%s; campaigning again", text.Cause(err))
		default:
			return err
		}
	}
}

func (r *runner) campaign(ctx context.Context, value string, after time.Duration) (*claim, error) {
	select {
	case <-time.After(after):
	case <-ctx.Done():
	}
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

func newLeader(server *serverFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "leader NAME",
		Short:             "Say who leads an election",
		Long:              "Say who leads the election NAME. The exit status is 1 if nobody does.",
		Args:              nameArgs(1, 1),
		ValidArgsFunction: server.completeName,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = server.onLocks(func(cmd *cobra.Command, args []string, locks *redlatch.Client) error {
		leader, err := locks.Election(args[0]).Leader(cmd.Context())
		switch {
		case err != nil:
		case *asJSON:
			err = printLeaderJSON(args[0], leader)
		case !leader.Elected:
			fmt.Printf("%s has no leader\n", text.Printable(args[0]))
		default:
			h, table := leader.Holder, newTable(os.Stdout)
			fmt.Fprintf(table, "value:\t%s\nleader:\t%v\nlabel:\t%s\nstate:\t%s\nage:\t%s\ntoken:\t%d\n",
				text.Visible(leader.Value), h, text.Optional(h.Label), text.State(h), text.Ago(h.Since, time.Now()), leader.Token)
			err = table.Flush()
		}
		if err == nil && !leader.Elected {
			return &exitError{status: exitNo}
		}
		return err
	})
	return cmd
}

func printLeaderJSON(name string, leader redlatch.Leader) error {
	var holder *holderJSON
	if h := holderToJSON(leader.Holder); leader.Elected {
		holder = &h
	}
	return printJSON(struct {
		Name    string      `json:"name"`
		Elected bool        `json:"elected"`
		Value   string      `json:"value"`
		Token   int64       `json:"token"`
		Holder  *holderJSON `json:"holder"`
	}{name, leader.Elected, leader.Value, leader.Token, holder})
}
