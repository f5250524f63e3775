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

	commands   []*command
	probe      probe
	clientInfo *driver.Command // nil if it is not sent
	query      query
	wait       wait

	sentAt time.Duration
	// mergedFor is the replication id of the server that the calls were merged for, if they were.
	mergedFor string
}

// roundTrip sends calls with what establishes a proof, and judges the answers. It returns an
// error if the connection has failed, and the verdict then says only whether to send again.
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
	merge := len(calls) > 1 && !d.split && d.mayMerge(ctx, s.facts)
	x.commands = style{sharded: s.sharded, merge: merge, source: d.sendsSource}.commands(calls)
	if slices.ContainsFunc(x.commands, func(cmd *command) bool { return len(cmd.calls) > 1 }) {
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
	all := make([]*driver.Command, 0, len(x.commands)+len(x.query.commands)+4)
	for _, cmd := range x.commands {
		all = append(all, &cmd.Command)
	}
	all = append(all, x.probe.marker, x.probe.sync, x.clientInfo)
	all = append(all, x.query.commands...)
	all = append(all, x.wait.Command)
	all = slices.DeleteFunc(all, func(cmd *driver.Command) bool { return cmd == nil })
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
