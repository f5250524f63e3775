package primary

import (
	"context"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
)

// An exchange is what one round trip sends, on one connection.
type exchange struct {
	key   string // any that the user may name
	proof batch.Proof

	commands   []command
	probe      probe
	clientInfo *driver.Command // nil if it is not sent
	query      query
	wait       wait

	sentAt time.Duration
	// mergedFor is the replication id of the server that the calls were merged for, if they were.
	mergedFor string
}

// buffers are the slices of one exchange after another. The commands' arguments are not among
// them, since the application's hooks see those and may keep them.
type buffers struct {
	commands []command
	sent     []*driver.Command
}

func (b *buffers) empty() {
	clear(b.commands)
	clear(b.sent)
	b.commands, b.sent = b.commands[:0], b.sent[:0]
}

// roundTrip sends calls with what establishes a proof, and judges the answers. It returns an
// error if the connection has failed, and the verdict then says only whether to send again. The
// exchange can be used until the next roundTrip.
func (d *delivery) roundTrip(ctx context.Context, key string, calls []*batch.Call, proof batch.Proof) (exchange, verdict, error) {
	x := d.plan(ctx, key, calls, proof)
	err := d.send(ctx, &x)
	if err == nil {
		return x, d.judge(ctx, &x), nil
	}
	again := d.hangsUpOnClientInfo(ctx, &x, err)
	if again {
		d.doWithoutClientInfo(err)
	}
	return x, verdict{again: again}, err
}

func (d *delivery) plan(ctx context.Context, key string, calls []*batch.Call, proof batch.Proof) exchange {
	s, x := d.snapshot(), exchange{key: key, proof: proof}
	d.buffers.empty()
	merge := len(calls) > 1 && !d.split && d.mayMerge(ctx, s.facts)
	x.commands = style{sharded: s.sharded, merge: merge, source: d.sendsSource}.appendCommands(d.buffers.commands, calls)
	d.buffers.commands = x.commands
	if slices.ContainsFunc(x.commands, func(cmd command) bool { return len(cmd.calls) > 1 }) {
		x.mergedFor = s.facts.ReplicationID
	}
	if proof >= batch.InDatabase && d.deployment.Guard.On {
		x.probe = d.planProbe(ctx, proof)
		reads := slices.ContainsFunc(calls, func(c *batch.Call) bool { return c.Proof == batch.InDatabase })
		if (reads || x.probe.kind == guard.FullWithDatabase) && !s.noClientInfo && s.source != noSource {
			x.clientInfo = driver.NewClientInfo()
		}
	}
	if proof >= batch.OnPrimary || proof == batch.InDatabase && s.mayBeDemoted() {
		x.query = newQuery(s.source, s.facts.Needs|d.sections)
	}
	if proof == batch.Acknowledged {
		x.wait = d.planWait(&s)
	}
	return x
}

func (d *delivery) send(ctx context.Context, x *exchange) error {
	// The scripts go first, since a client may drop a connection to a replica only if that refuses the
	// first command. The marker must be read after them, to show every loss that they may have met.
	all := d.buffers.sent
	for i := range x.commands {
		all = append(all, &x.commands[i].Command)
	}
	all = append(all, x.probe.marker, x.probe.sync, x.clientInfo)
	all = append(all, x.query.commands...)
	all = append(all, x.wait.Command)
	all = slices.DeleteFunc(all, func(cmd *driver.Command) bool { return cmd == nil })
	d.buffers.sent = all
	if len(all) == 0 {
		return x.probe.err
	}
	x.sentAt = d.deployment.Sched.Now()
	d.node.Exchange(ctx, all...)

	for _, cmd := range x.commands {
		cmd.countCopies()
	}
	err := all[0].Err
	if !unanswered(err) {
		return nil
	}
	d.marker.Invalidate() // The server may be restarting.
	if driver.HungUp(err) && x.query.sections != 0 {
		d.forgetServer() // To identify it again will tell whether INFO did it.
	}
	return err
}
