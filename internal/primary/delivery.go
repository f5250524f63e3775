package primary

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/sched"
)

// maxRounds is more than the reasons there are to send a batch again.
const maxRounds = 10

// A delivery is one batch's way to the server, over one round trip or more. Its
// fields are what the rounds so far have shown it to need.
type delivery struct {
	*Endpoint
	buffers *buffers

	sendsSource    bool     // the server does not have the script
	split          bool     // one script for each call
	mergeErr       error    // what the server said to a merged command
	sections       Sections // more of INFO
	replicas       int      // how many to WAIT for at least
	fullWait       bool     // a brief WAIT was not enough
	redialed       bool     // connections to a replica have been dropped
	checksDatabase bool     // a probe has found something unexpected, so each that follows is the fullest
	retried        bool     // after a failure of INFO
	lastErr        error    // why the last round did not count, if there is more to say than errIncomplete
}

// Send finishes each of the calls, or gives it to the function for failed ones.
func (e *Endpoint) Send(ctx context.Context, calls []*batch.Call) {
	if slices.ContainsFunc(calls, isCheck) && e.marker.Fresh(e.deployment.Sched.Now()) {
		finishChecks(calls, nil)
		calls = batch.Filter(calls, func(c *batch.Call) bool { return !isCheck(c) })
	}
	// A holder must hear of a loss within the lock-delay, which a silent replica would use up. So what
	// needs no acknowledgement does not share a round trip with a WAIT.
	unacknowledged := func(c *batch.Call) bool { return c.Proof == batch.OnPrimary }
	if batch.HighestProof(calls) == batch.Acknowledged && slices.ContainsFunc(calls, unacknowledged) && e.deployment.required(e.snapshot().facts) > 0 {
		e.deliverAll(ctx, batch.Filter(calls, unacknowledged))
		calls = batch.Filter(calls, func(c *batch.Call) bool { return !unacknowledged(c) })
	}
	e.deliverAll(ctx, calls)
}

func (e *Endpoint) deliverAll(ctx context.Context, calls []*batch.Call) {
	d := delivery{Endpoint: e, buffers: sched.Take[buffers](e.spareBuffers)}
	defer e.spareBuffers.Put(d.buffers)
	defer d.buffers.empty()
	for range maxRounds {
		before := len(calls)
		calls = d.admit(ctx, calls)
		calls = d.turnAwayFromWrongServer(ctx, calls)
		calls = d.turnAwayDuringGrace(ctx, calls)
		calls = leaving(calls)
		if len(calls) == 0 {
			return
		}
		if len(calls) < before {
			d.mergeErr = nil // It may have been about a call that will not be tried alone.
		}
		calls = d.round(ctx, calls)
	}
	for _, c := range calls {
		c.Finish(batch.Result{Err: cmp.Or(d.lastErr, errIncomplete)})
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
	return batch.Filter(calls, func(c *batch.Call) bool {
		needed := !c.Finished() && c.Handler.Leaving()
		if !needed {
			c.Finish(batch.Result{Err: batch.ErrWithdrawn})
		}
		return needed
	})
}

// admit ends the calls that must not be sent through the node, and returns the others.
func (d *delivery) admit(ctx context.Context, calls []*batch.Call) []*batch.Call {
	for i, c := range calls {
		if isCheck(c) {
			continue // Its key need not be one of this node's, so it cannot show what a hook does.
		}
		err := d.node.Admit(ctx, c.Key)
		if err == nil {
			break
		}
		n := len(calls)
		if driver.FromServer(err) {
			n = i + 1 // The error may be about this call's key.
		}
		d.fail(err, calls[:n]...)
		return d.admit(ctx, calls[n:])
	}
	return calls
}

// turnAwayFromWrongServer identifies the server if that is due. It ends the calls that need a
// primary and would not reach one, and returns the others.
func (d *delivery) turnAwayFromWrongServer(ctx context.Context, calls []*batch.Call) []*batch.Call {
	s, needsPrimary := d.snapshot(), batch.HighestProof(calls) >= batch.OnPrimary
	infoIsDue := s.retryInfoAt != 0 && d.deployment.Sched.Now() >= s.retryInfoAt
	var facts Facts
	var err error
	switch {
	case len(calls) == 0:
	case needsPrimary && (!s.identified || infoIsDue || roleErrors[s.facts.Role] != nil):
		facts, err = d.findPrimary(ctx, calls[0].Key)
	case !s.identified:
		facts, err = d.identify(ctx)
	}
	unreachable := unanswered(err) && !driver.Ruled(err)
	err = cmp.Or(err, roleErrors[facts.Role])
	if err == nil {
		return calls
	}
	var rest []*batch.Call
	for _, c := range calls {
		if unreachable || c.Proof >= batch.OnPrimary {
			d.fail(err, c)
		} else {
			rest = append(rest, c)
		}
	}
	return rest
}

// turnAwayDuringGrace ends the asks if the server is in a grace period, and returns the other calls.
// It probes only if it has a reason to: otherwise the probe follows the calls.
func (d *delivery) turnAwayDuringGrace(ctx context.Context, calls []*batch.Call) []*batch.Call {
	asks := func(c *batch.Call) bool { return c.Asks }
	if !d.deployment.Guard.On || !d.marker.ProbesFirst() || !slices.ContainsFunc(calls, asks) {
		return calls
	}
	v, err := d.probeAlone(ctx, calls[0].Key)
	if err == nil && v.standing.Grace == 0 {
		return calls
	}
	var rest []*batch.Call
	for _, c := range calls {
		switch {
		case !c.Asks:
			rest = append(rest, c)
		case err != nil:
			d.fail(err, c)
		default:
			c.Finish(batch.Result{Value: c.Unproven, Server: v.server, Process: v.process, Standing: v.standing})
		}
	}
	return rest
}

// probeAlone probes the marker with no call, until the answer counts.
func (d *delivery) probeAlone(ctx context.Context, key string) (verdict, error) {
	for range maxRounds {
		_, v, err := d.roundTrip(ctx, key, nil, batch.OnPrimary)
		if driver.Forbidden(v.probeErr) {
			return verdict{}, nil // The round that follows finds the same, and shows what the ACL allows.
		}
		err = cmp.Or(err, v.err, v.probeErr)
		if !v.again && (err != nil || v.standing.Grace > 0 || !d.marker.ProbesFirst()) {
			return v, err
		}
	}
	return verdict{}, cmp.Or(d.lastErr, errIncomplete)
}

// round makes one round trip and returns the calls that must be sent again.
func (d *delivery) round(ctx context.Context, calls []*batch.Call) (again []*batch.Call) {
	x, v, err := d.roundTrip(ctx, calls[0].Key, calls, batch.HighestProof(calls))
	if err != nil && v.again {
		return calls
	} else if err != nil {
		d.connectionFailed(&x, calls, err)
		return nil
	}
	again = d.deliver(x.commands, v)
	for _, c := range calls {
		if isCheck(c) {
			again = append(again, d.conclude([]*batch.Call{c}, []any{nil}, v)...)
		}
	}
	return again
}

// deliver finishes the calls that have their answer, and returns the others.
func (d *delivery) deliver(commands []command, v verdict) (again []*batch.Call) {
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
			again = append(again, d.conclude(cmd.calls, replies, v)...)
		case driver.NoScript(err):
			d.sendsSource = true
			again = append(again, cmd.calls...)
		case driver.FromReplica(err) && v.again:
			again = append(again, cmd.calls...)
		case len(cmd.calls) > 1 && rejected(err):
			d.split, d.mergeErr = true, err
			again = append(again, cmd.calls...)
		default:
			d.mergeErr = nil // It was about one of the calls.
			d.fail(err, cmd.calls...)
		}
	}
	if d.mergeErr != nil && allRan {
		d.stopMerging("the server refuses one script over several locks", d.mergeErr)
	}
	return again
}

// conclude finishes calls with their replies, as far as the verdict lets those count.
func (d *delivery) conclude(calls []*batch.Call, replies []any, v verdict) (again []*batch.Call) {
	for i, c := range calls {
		switch {
		case c.Proof == batch.NoProof:
			c.Finish(batch.Result{Value: replies[i]})
		case v.misplaced, v.again && c.Proof >= batch.OnPrimary:
			c.Unproven = replies[i]
			again = append(again, c)
		case v.demoted:
			d.fail(errReplica, c)
		case c.Proof == batch.InDatabase:
			c.Finish(batch.Result{Value: replies[i], Marker: v.marker})
		case v.err != nil:
			d.fail(v.err, c)
		case v.probeErr != nil && (c.Asks || isCheck(c)):
			d.fail(v.probeErr, c)
		case v.waitErr != nil && c.Proof == batch.Acknowledged:
			d.fail(v.waitErr, c)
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

// connectionFailed ends the calls of an exchange that got no full answer.
func (d *delivery) connectionFailed(x *exchange, calls []*batch.Call, err error) {
	late := d.cutShort(x, err)
	if late == nil {
		d.fail(err, calls...)
		return
	}
	for _, cmd := range x.commands {
		for i, c := range cmd.calls {
			// Only the failure of a call that needs acknowledgement is certain: nothing else has been judged.
			if replies := cmd.replies(); replies != nil && (c.Proof == batch.NoProof || c.Proof == batch.Acknowledged) {
				d.conclude(cmd.calls[i:i+1], replies[i:i+1], verdict{acking: true, unacked: late})
			} else {
				d.fail(err, c)
			}
		}
	}
	finishChecks(calls, err)
}

func (d *delivery) fail(err error, calls ...*batch.Call) {
	err = d.deployment.JudgeLogin(driver.Explain(err, d.deployment.Driver.Clustered()))
	for _, c := range calls {
		d.failed(c, err)
	}
}
