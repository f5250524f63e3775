package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/primary"
)

// maxRounds is more than the reasons there are to send a flight again.
const maxRounds = 10

// A trip is one flight's way to the server, over one round trip or more. Its
// fields are what the rounds so far have shown it to need.
type trip struct {
	*endpoint
	source   bool             // the server does not have the script
	split    bool             // one script for each call
	mergeErr error            // what the server said to a merged command
	sections primary.Sections // more of INFO
	wait     bool             // WAIT, whatever the outlook
	left     bool             // connections to an unfit server have been dropped
	retried  bool             // after a failure of INFO
}

func (e *endpoint) carry(ctx context.Context, calls []*Call) {
	t := trip{endpoint: e}
	for range maxRounds {
		if calls = t.prepare(ctx, wanted(calls)); len(calls) == 0 {
			return
		}
		calls = t.round(ctx, calls)
	}
	for _, c := range calls {
		c.finish(Result{Err: errIncomplete})
	}
}

// wanted ends the calls that nobody needs any more and returns the rest.
func wanted(calls []*Call) []*Call {
	rest := make([]*Call, 0, len(calls))
	for _, c := range calls {
		if c.finished.Load() || c.Handler.Withdrawn() {
			c.finish(Result{Err: ErrWithdrawn})
		} else {
			rest = append(rest, c)
		}
	}
	return rest
}

// prepare finds out what must be known before the calls are sent, and returns
// those that may be.
func (t *trip) prepare(ctx context.Context, calls []*Call) []*Call {
	for len(calls) > 0 {
		err := t.sender.checkHooks(ctx, t.rdb, calls[0].Keys[0])
		if err == nil {
			break
		}
		n := len(calls)
		if FromServer(err) {
			n = 1 // The error may be about this call's key.
		}
		t.fail(ctx, err, calls[:n]...)
		calls = calls[n:]
	}
	if o := t.outlook(); len(calls) == 0 || o.settled() || o.met && highestProof(calls) == NoProof {
		return calls
	}

	facts, err := t.survey(ctx)
	if err == nil && facts.Role == primary.Replica && highestProof(calls) > NoProof && !t.left {
		t.left = true
		t.leave(ctx, calls[0].Keys[0])
		facts, err = t.survey(ctx)
	}
	if err == nil {
		err = unfit(facts.Role)
	} else if _, aboutInfo := errors.AsType[ruling](err); !aboutInfo && !FromServer(err) {
		t.fail(ctx, err, calls...)
		return nil
	}
	return wanted(slices.DeleteFunc(calls, func(c *Call) bool {
		refused := err != nil && c.Proof > NoProof
		if refused {
			t.fail(ctx, err, c)
		}
		return refused
	}))
}

// An exchange is what one round trip sends, on one connection.
type exchange struct {
	commands []*command
	inquiry  inquiry
	wait     *redis.IntCmd // nil if none is sent
	// mergedFor is the reign of the server that the calls were merged for, if they were.
	mergedFor string
}

// round makes one round trip and returns the calls that must be sent again.
func (t *trip) round(ctx context.Context, calls []*Call) (again []*Call) {
	x, proof := t.plan(ctx, calls), highestProof(calls)
	// The scripts go first, since go-redis drops a connection to a replica only if
	// that refuses the first command.
	all := make([]redis.Cmder, 0, len(x.commands)+2)
	for _, cmd := range x.commands {
		all = append(all, cmd.Cmd)
	}
	if all = x.inquiry.appendTo(all); x.wait != nil {
		all = append(all, x.wait)
	}
	t.rdb.send(ctx, all...)

	for _, cmd := range x.commands {
		cmd.countCopies()
	}
	var v verdict
	if err := x.commands[0].Err(); err != nil && !FromServer(err) {
		t.broke(ctx, &x, calls, err)
		return nil
	} else if proof > NoProof {
		v = t.judge(ctx, &x, proof)
	}
	return t.deliver(ctx, x.commands, v)
}

func (t *trip) plan(ctx context.Context, calls []*Call) (x exchange) {
	o, proof := t.outlook(), highestProof(calls)
	merge := len(calls) > 1 && !t.split && t.mayMerge(ctx, o.facts)
	x.commands = style{sharded: o.sharded, merge: merge, source: t.source}.commands(ctx, calls)
	if len(x.commands) < len(calls) {
		x.mergedFor = o.facts.Reign
	}
	if proof > NoProof {
		x.inquiry = o.inquire(ctx, t.sections)
	}
	if cfg := &t.sender.cfg; proof == Acknowledged && (t.wait || cfg.required(o.facts) > 0) {
		x.wait = redis.NewIntCmd(ctx, "wait", max(cfg.Replicas, 1), cfg.ReplicaTimeout.Milliseconds())
	}
	return x
}

// deliver finishes the calls that have their answer, and returns the others.
func (t *trip) deliver(ctx context.Context, commands []*command, v verdict) (again []*Call) {
	allRan := true
	for _, cmd := range commands {
		replies, err := cmd.Slice()
		if err == nil && len(replies) != len(cmd.calls) {
			err = fmt.Errorf("got %d replies to %d calls", len(replies), len(cmd.calls))
		}
		allRan = allRan && err == nil
		switch {
		case err == nil:
			t.ran(cmd.calls[0].Keys[0])
			again = append(again, t.conclude(ctx, cmd.calls, replies, v)...)
		case redis.HasErrorPrefix(err, "NOSCRIPT"):
			t.source = true
			again = append(again, cmd.calls...)
		case redis.IsReadOnlyError(err) && v.again:
			again = append(again, cmd.calls...)
		case len(cmd.calls) > 1 && FromServer(err) && !Passing(err) && !deniesLogin(err):
			t.split, t.mergeErr = true, err
			again = append(again, cmd.calls...)
		default:
			t.mergeErr = nil // It was about one of the calls.
			t.fail(ctx, err, cmd.calls...)
		}
	}
	if t.mergeErr != nil && allRan {
		t.stopMerging("the server refuses one script over several locks", t.mergeErr)
	}
	return again
}

// conclude finishes calls with their replies, as far as the verdict lets those count.
func (t *trip) conclude(ctx context.Context, calls []*Call, replies []any, v verdict) (again []*Call) {
	for i, c := range calls {
		switch {
		case c.Proof == NoProof:
			c.finish(Result{Value: replies[i]})
		case v.again:
			again = append(again, c)
		case v.err != nil:
			t.fail(ctx, v.err, c)
		case c.Proof == OnPrimary:
			c.finish(Result{Value: replies[i], Server: v.server})
		case v.waitErr != nil:
			t.fail(ctx, v.waitErr, c)
		default:
			c.finish(Result{Value: replies[i], Server: v.server, Acking: v.acking, Unacked: v.unacked})
		}
	}
	return again
}

// broke ends the calls of an exchange whose connection failed.
func (t *trip) broke(ctx context.Context, x *exchange, calls []*Call, err error) {
	if hungUp(err) && len(x.inquiry.info) > 0 {
		t.expect(func(o *outlook) { o.met = false }) // A survey will tell whether INFO did it.
	}
	if late := t.cutShort(x, err); late != nil {
		for _, cmd := range x.commands {
			if replies, _ := cmd.Val().([]any); len(replies) == len(cmd.calls) {
				t.conclude(ctx, cmd.calls, replies, verdict{acking: true, unacked: late})
			} else {
				t.fail(ctx, err, cmd.calls...)
			}
		}
		return
	}
	t.fail(ctx, err, calls...)
}

func (t *trip) fail(ctx context.Context, err error, calls ...*Call) {
	err = t.explain(ctx, err)
	for _, c := range calls {
		t.sender.fail(c, err)
	}
}
