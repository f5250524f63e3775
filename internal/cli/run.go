package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func newRun(server *serverFlags) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] NAME -- COMMAND...",
		Short: "Run a command while holding a lock",
		Long: `Run a command while holding the lock NAME: flock(1) across machines.

The lock is renewed for as long as the command runs. If it is lost or revoked,
the command and all that it has started get TERM and then KILL, and can read why
in the file that REDLATCH_REASON_FILE names.

--once-cron takes a crontab's five fields, or a word such as @daily. Its zone is
the one that CRON_TZ names, before the fields or else in the environment, and
otherwise the local one. A success counts until the next tick, or until forget.

The exit status is the command's, or 128 plus the signal that ended it. Otherwise:
1 busy or done already, 64 usage, 65 the key is something else, 69 Redis
unavailable, 75 lock lost or revoked or a failure kept, 126 cannot run the
command, 127 not found.`,
		Example: `  redlatch run migrate -- ./migrate up
  redlatch run --once-cron '30 2 * * *' nightly -- ./report    # in cron on every host
  redlatch run -w 90s --limit 4 encoders -c 'encode in.mov > out.mp4'`,
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := f.readJob(cmd, args); err != nil {
				return err
			}
			return withRunner(server, f, func(r *runner) error {
				held, err := r.obtain(r.acquire)
				if err != nil {
					return err
				}
				return r.execute(context.Background(), held)
			})
		}),
	}
	f.addLockFlags(cmd)
	f.addJobFlags(cmd, server)
	set := cmd.Flags()
	durationVar(set, &f.maxHold, "max-hold", "", 0, "stop the command so that it holds the lock no longer than this")
	set.Var(&f.cron, "once-cron", "run to success once for each tick of this crontab `expression`, such as '30 2 * * *'")
	durationVar(set, &f.period, "once-per", "", 0, "run to success once in each period of this length")
	f.addReportFlags(cmd)
	// flock(1) has this to keep the lock from the command's children, who never have it here.
	set.BoolP("close", "o", false, "")
	set.Lookup("close").Hidden = true
	return cmd
}
