package primary

import (
	"context"
	"fmt"
	"slices"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
)

// maxRounds is more than the reasons there are to send a batch again.
const maxRounds = 10

// A delivery is one batch's way to the server, over one round trip or more. Its
// fields are what the rounds so far have shown it to need.
type delivery struct {
	*Endpoint
	source   bool     // the server does not have the script
	split    bool     // one script for each call
	mergeErr error    // what the server said to a merged command
	sections Sections // more of INFO
	wait     bool     // WAIT, whatever the outlook
	left     bool     // connections to an unfit server have been dropped
	retried  bool     // after a failure of INFO
}

// Send finishes each of the calls, or gives it to the function for failed ones.
func (e *Endpoint) Send(ctx context.Context, calls []*batch.Call) {
	d := delivery{Endpoint: e}
	for range maxRounds {
		if calls = leaving(d.prepare(ctx, calls)); len(calls) == 0 {
			return
		}
		calls = d.round(ctx, calls)
	}
	for _, c := range calls {
		c.Finish(batch.Result{Err: errIncomplete})
	}
}

// leaving ends the calls that nobody needs any more, and returns the rest.
func leaving(calls []*batch.Call) []*batch.Call {
	rest := make([]*batch.Call, 0, len(calls))
	for _, c := range calls {
		if !c.Finished() && c.Handler.Leaving() {
			rest = append(rest, c)
		} else {
			c.Finish(batch.Result{Err: batch.ErrWithdrawn})
		}
	}
	return rest
}

// prepare finds out what must be known before the calls are sent, and returns
// those that may be.
func (d *delivery) prepare(ctx context.Context, calls []*batch.Call) []*batch.Call {
	for len(calls) > 0 {
		err := d.node.Admit(ctx, calls[0].Key)
		if err == nil {
			break
		}
		n := len(calls)
		if driver.FromServer(err) {
			n = 1 // The error may be about this call's key.
		}
		d.fail(ctx, err, calls[:n]...)
		calls = calls[n:]
	}
	if o := d.outlook(); len(calls) == 0 || o.settled(d.deployment.Sched.Now()) || o.met && batch.HighestProof(calls) == batch.NoProof {
		return calls
	}

	facts, err := d.survey(ctx)
	if err == nil && facts.Role == Replica && batch.HighestProof(calls) > batch.NoProof && !d.left {
		d.left = true
		d.node.Redial(ctx, calls[0].Key)
		facts, err = d.survey(ctx)
	}
	if err == nil {
		err = unfit(facts.Role)
	} else if !driver.Ruled(err) && !driver.FromServer(err) {
		d.fail(ctx, err, calls...)
		return nil
	}
	return slices.DeleteFunc(slices.Clone(calls), func(c *batch.Call) bool {
		refused := err != nil && c.Proof > batch.NoProof
		if refused {
			d.fail(ctx, err, c)
		}
		return refused
	})
}

// An exchange is what one round trip sends, on one connection.
type exchange struct {
	commands []*command
	inquiry  inquiry
	wait     *driver.Command // nil if none is sent
	// mergedFor is the reign of the server that the calls were merged for, if they were.
	mergedFor string
}

// round makes one round trip and returns the calls that must be sent again.
func (d *delivery) round(ctx context.Context, calls []*batch.Call) (again []*batch.Call) {
	x, proof := d.plan(ctx, calls), batch.HighestProof(calls)
	// The scripts go first, since a client may drop a connection to a replica only if
	// that refuses the first command.
	all := make([]*driver.Command, 0, len(x.commands)+2)
	for _, cmd := range x.commands {
		all = append(all, &cmd.Command)
	}
	if all = x.inquiry.appendTo(all); x.wait != nil {
		all = append(all, x.wait)
	}
	d.node.Exchange(ctx, all...)

	for _, cmd := range x.commands {
		cmd.countCopies()
	}
	var v verdict
	if err := x.commands[0].Err; err != nil && !driver.FromServer(err) {
		d.broke(ctx, &x, calls, err)
		return nil
	} else if proof > batch.NoProof {
		v = d.judge(ctx, &x, proof)
	}
	return d.deliver(ctx, x.commands, v)
}

func (d *delivery) plan(ctx context.Context, calls []*batch.Call) (x exchange) {
	o, proof := d.outlook(), batch.HighestProof(calls)
	merge := len(calls) > 1 && !d.split && d.mayMerge(ctx, o.facts)
	x.commands = style{sharded: o.sharded, merge: merge, source: d.source}.commands(calls)
	if len(x.commands) < len(calls) {
		x.mergedFor = o.facts.Reign
	}
	if proof > batch.NoProof {
		x.inquiry = o.inquire(d.sections)
	}
	if cfg := &d.deployment.Config; proof == batch.Acknowledged && (d.wait || cfg.required(o.facts) > 0) {
		x.wait = driver.NewCommand("wait", max(cfg.Replicas, 1), cfg.ReplicaTimeout.Milliseconds())
	}
	return x
}

// deliver finishes the calls that have their answer, and returns the others.
func (d *delivery) deliver(ctx context.Context, commands []*command, v verdict) (again []*batch.Call) {
	allRan := true
	for _, cmd := range commands {
		replies, err := cmd.replies(), cmd.Err
		if err == nil && replies == nil {
			err = fmt.Errorf("unexpected reply to %d calls: %.100v", len(cmd.calls), cmd.Value)
		}
		allRan = allRan && err == nil
		switch {
		case err == nil:
			d.ran(cmd.calls[0].Key)
			again = append(again, d.conclude(ctx, cmd.calls, replies, v)...)
		case driver.NoScript(err):
			d.source = true
			again = append(again, cmd.calls...)
		case driver.ReadOnly(err) && v.again:
			again = append(again, cmd.calls...)
		case len(cmd.calls) > 1 && driver.FromServer(err) && !driver.Passing(err) && !driver.DeniesLogin(err):
			d.split, d.mergeErr = true, err
			again = append(again, cmd.calls...)
		default:
			d.mergeErr = nil // It was about one of the calls.
			d.fail(ctx, err, cmd.calls...)
		}
	}
	if d.mergeErr != nil && allRan {
		d.stopMerging("the server refuses one script over several locks", d.mergeErr)
	}
	return again
}

// conclude finishes calls with their replies, as far as the verdict lets those count.
func (d *delivery) conclude(ctx context.Context, calls []*batch.Call, replies []any, v verdict) (again []*batch.Call) {
	for i, c := range calls {
		switch {
		case c.Proof == batch.NoProof:
			c.Finish(batch.Result{Value: replies[i]})
		case v.again:
			again = append(again, c)
		case v.err != nil:
			d.fail(ctx, v.err, c)
		case c.Proof == batch.OnPrimary:
			c.Finish(batch.Result{Value: replies[i], Server: v.server})
		case v.waitErr != nil:
			d.fail(ctx, v.waitErr, c)
		default:
			c.Finish(batch.Result{Value: replies[i], Server: v.server, Acking: v.acking, Unacked: v.unacked})
		}
	}
	return again
}

// broke ends the calls of an exchange whose connection failed.
func (d *delivery) broke(ctx context.Context, x *exchange, calls []*batch.Call, err error) {
	if driver.HungUp(err) && len(x.inquiry.info) > 0 {
		d.expect(func(o *outlook) { o.met = false }) // A survey will tell whether INFO did it.
	}
	if late := d.cutShort(x, err); late != nil {
		for _, cmd := range x.commands {
			if replies := cmd.replies(); replies != nil {
				d.conclude(ctx, cmd.calls, replies, verdict{acking: true, unacked: late})
			} else {
				d.fail(ctx, err, cmd.calls...)
			}
		}
		return
	}
	d.fail(ctx, err, calls...)
}

func (d *delivery) fail(ctx context.Context, err error, calls ...*batch.Call) {
	err = d.deployment.JudgeLogin(d.node.Explain(ctx, err))
	for _, c := range calls {
		d.failed(c, err)
	}
}
