package primary

import (
	"context"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
)

// An exchange is what one round trip sends, on one connection.
type exchange struct {
	key   string // any that the user may name
	proof batch.Proof

	commands []*command
	probe    probe
	location *driver.Command // CLIENT INFO, or nil
	inquiry  inquiry
	wait     wait

	sentAt time.Duration
	// mergedFor is the reign of the server that the calls were merged for, if they were.
	mergedFor string
	// replica is true once a replica has turned out to have answered.
	replica bool
}

// plan returns the exchange that sends calls and establishes a proof.
func (d *delivery) plan(ctx context.Context, key string, calls []*batch.Call, proof batch.Proof) exchange {
	o, x := d.outlook(), exchange{key: key, proof: proof}
	merge := len(calls) > 1 && !d.split && d.mayMerge(ctx, o.facts)
	x.commands = style{sharded: o.sharded, merge: merge, source: d.source}.commands(calls)
	if slices.ContainsFunc(x.commands, func(cmd *command) bool { return len(cmd.calls) > 1 }) {
		x.mergedFor = o.facts.Reign
	}
	if proof >= batch.InDatabase && d.deployment.Guard.On {
		x.probe = d.planProbe(ctx, &o, proof, d.doubts)
		reads := slices.ContainsFunc(calls, func(c *batch.Call) bool { return c.Proof == batch.InDatabase })
		if (reads || x.probe.investigates()) && d.locates(&o) {
			x.location = driver.NewClientInfo()
		}
	}
	if proof >= batch.OnPrimary {
		x.inquiry = o.inquire(d.sections)
	} else if proof == batch.InDatabase {
		x.inquiry = o.askRole()
	}
	if proof == batch.Acknowledged {
		x.wait = d.planWait(&o)
	}
	return x
}

// send makes the round trip. It returns an error if the connection has failed.
func (d *delivery) send(ctx context.Context, x *exchange) error {
	// The scripts go first, since a client may drop a connection to a replica only if that refuses the
	// first command. The marker must be read after them, to show every loss that they may have met.
	all := make([]*driver.Command, 0, len(x.commands)+3)
	for _, cmd := range x.commands {
		all = append(all, &cmd.Command)
	}
	for _, cmd := range [...]*driver.Command{x.probe.marker, x.probe.sync, x.location} {
		if cmd != nil {
			all = append(all, cmd)
		}
	}
	all = x.inquiry.appendTo(all)
	if x.wait.Command != nil {
		all = append(all, x.wait.Command)
	}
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
	d.doubtMarker() // The server may be restarting.
	if driver.HungUp(err) && len(x.inquiry.info) > 0 {
		d.expect(func(o *outlook) { o.met = false }) // A survey will tell whether INFO did it.
	}
	return err
}
