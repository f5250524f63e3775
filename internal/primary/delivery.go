package primary

import (
	"cmp"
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
	replicas int      // how many to WAIT for, whatever the outlook
	patient  bool     // a brief WAIT was not enough
	left     bool     // connections to an unfit server have been dropped
	doubts   bool     // a probe has been a surprise, so each that follows must explain itself
	retried  bool     // after a failure of INFO
	trouble  error    // why the last round did not count, if there is more to say than errIncomplete
}

// Send finishes each of the calls, or gives it to the function for failed ones.
func (e *Endpoint) Send(ctx context.Context, calls []*batch.Call) {
	if slices.ContainsFunc(calls, isCheck) && e.probedLately() {
		finishChecks(calls, nil)
		calls = slices.DeleteFunc(slices.Clone(calls), isCheck)
	}
	// A holder must hear of a loss within the lock-delay, which a silent replica would use up. So what
	// needs no acknowledgement does not share a round trip with a WAIT.
	unacknowledged := func(c *batch.Call) bool { return c.Proof == batch.OnPrimary }
	if batch.HighestProof(calls) == batch.Acknowledged && slices.ContainsFunc(calls, unacknowledged) && e.deployment.required(e.outlook().facts) > 0 {
		e.deliverAll(ctx, slices.DeleteFunc(slices.Clone(calls), func(c *batch.Call) bool { return !unacknowledged(c) }))
		calls = slices.DeleteFunc(slices.Clone(calls), unacknowledged)
	}
	e.deliverAll(ctx, calls)
}

func (e *Endpoint) deliverAll(ctx context.Context, calls []*batch.Call) {
	d := delivery{Endpoint: e}
	for range maxRounds {
		calls = leaving(d.prepare(ctx, calls))
		if len(calls) == 0 {
			return
		}
		calls = d.round(ctx, calls)
	}
	for _, c := range calls {
		c.Finish(batch.Result{Err: cmp.Or(d.trouble, errIncomplete)})
	}
}

func isCheck(c *batch.Call) bool { return c.Script == nil }

func finishChecks(calls []*batch.Call, err error) {
	for _, c := range calls {
		if isCheck(c) {
			c.Finish(batch.Result{Err: err})
		}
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
	return d.turnAwayDuringGrace(ctx, d.meet(ctx, calls))
}

// meet returns the calls that the server at the address is fit for.
func (d *delivery) meet(ctx context.Context, calls []*batch.Call) []*batch.Call {
	for len(calls) > 0 {
		// A check's key need not be one of this node's, so it cannot show what a hook does.
		first := slices.IndexFunc(calls, func(c *batch.Call) bool { return !isCheck(c) })
		if first < 0 {
			break
		}
		err := d.node.Admit(ctx, calls[first].Key)
		if err == nil {
			break
		}
		n := len(calls)
		if driver.FromServer(err) {
			n = first + 1 // The error may be about this call's key.
		}
		d.fail(ctx, err, calls[:n]...)
		calls = calls[n:]
	}
	if o := d.outlook(); len(calls) == 0 || o.settled(d.deployment.Sched.Now()) || o.met && batch.HighestProof(calls) < batch.OnPrimary {
		return calls
	}

	facts, err := d.survey(ctx)
	if err == nil && facts.Role == Replica && batch.HighestProof(calls) >= batch.OnPrimary && !d.left {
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
		refused := err != nil && c.Proof >= batch.OnPrimary
		if refused {
			d.fail(ctx, err, c)
		}
		return refused
	})
}

// turnAwayDuringGrace ends the asks if the server is in a grace period, and returns the other calls.
// It looks only if it has a reason to: otherwise the probe follows the calls.
func (d *delivery) turnAwayDuringGrace(ctx context.Context, calls []*batch.Call) []*batch.Call {
	asks := func(c *batch.Call) bool { return c.Asks }
	if !d.looksFirst() || !slices.ContainsFunc(calls, asks) {
		return calls
	}
	v := d.look(ctx, calls[0].Key)
	err := cmp.Or(v.err, v.probeErr)
	if err == nil && v.standing.Grace == 0 {
		return calls
	}
	var rest []*batch.Call
	for _, c := range calls {
		switch {
		case !c.Asks:
			rest = append(rest, c)
		case err != nil:
			d.fail(ctx, err, c)
		default:
			c.Finish(batch.Result{Value: c.Unproven, Server: v.server, Process: v.process, Standing: v.standing})
		}
	}
	return rest
}

// look probes the marker with no call, until the answer counts.
func (d *delivery) look(ctx context.Context, key string) verdict {
	for range maxRounds {
		x := d.plan(ctx, key, nil, batch.OnPrimary)
		err := d.send(ctx, &x)
		if err != nil && !d.blameClientInfo(ctx, &x, err) {
			return verdict{err: err}
		} else if err != nil {
			continue
		}
		v := d.judge(ctx, &x)
		if v.again && x.replica || driver.Forbidden(v.probeErr) {
			// The round that follows finds the same. It leaves the replica, or shows what the ACL allows.
			return verdict{}
		}
		if !v.again && (v.err != nil || v.probeErr != nil || v.standing.Grace > 0 || !d.looksFirst()) {
			return v
		}
	}
	return verdict{err: cmp.Or(d.trouble, errIncomplete)}
}

// round makes one round trip and returns the calls that must be sent again.
func (d *delivery) round(ctx context.Context, calls []*batch.Call) (again []*batch.Call) {
	x := d.plan(ctx, calls[0].Key, calls, batch.HighestProof(calls))
	if err := d.send(ctx, &x); err != nil {
		if d.blameClientInfo(ctx, &x, err) {
			return calls
		}
		d.broke(ctx, &x, calls, err)
		return nil
	}
	v := d.judge(ctx, &x)
	again = d.deliver(ctx, x.commands, v)
	for _, c := range calls {
		if isCheck(c) {
			again = append(again, d.conclude(ctx, []*batch.Call{c}, []any{nil}, v)...)
		}
	}
	return again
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
		case v.misplaced, v.again && c.Proof >= batch.OnPrimary:
			c.Unproven = replies[i]
			again = append(again, c)
		case v.demoted:
			d.fail(ctx, errReplica, c)
		case c.Proof == batch.InDatabase:
			c.Finish(batch.Result{Value: replies[i], Marker: v.marker})
		case v.err != nil:
			d.fail(ctx, v.err, c)
		case v.probeErr != nil && (c.Asks || isCheck(c)):
			d.fail(ctx, v.probeErr, c)
		case v.waitErr != nil && c.Proof == batch.Acknowledged:
			d.fail(ctx, v.waitErr, c)
		default:
			result := batch.Result{Value: replies[i], Server: v.server, Process: v.process, Standing: v.standing, Acking: v.acking}
			if c.Proof == batch.Acknowledged {
				result.Unacked = v.unacked
			}
			c.Finish(result)
		}
	}
	return again
}

// broke ends the calls of an exchange whose connection failed.
func (d *delivery) broke(ctx context.Context, x *exchange, calls []*batch.Call, err error) {
	if late := d.cutShort(x, err); late != nil {
		for _, cmd := range x.commands {
			for i, c := range cmd.calls {
				// Only the failure of a call that needs acknowledgement is certain: nothing else has been judged.
				if replies := cmd.replies(); replies != nil && (c.Proof == batch.NoProof || c.Proof == batch.Acknowledged) {
					d.conclude(ctx, cmd.calls[i:i+1], replies[i:i+1], verdict{acking: true, unacked: late})
				} else {
					d.fail(ctx, err, c)
				}
			}
		}
		finishChecks(calls, err)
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
