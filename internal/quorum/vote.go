package quorum

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/transport"
)

// A vote gathers the nodes' replies to one op.
type vote struct {
	quorum *Quorum
	op     protocol.Op
	done   func(protocol.Reply)

	mu        sync.Mutex
	replies   []*protocol.Reply // nil until the node answers
	counts    [protocol.Failed + 1]int
	decided   bool
	won       bool
	timer     *time.Timer
	impatient bool // the votes still missing are not waited for
}

func (v *vote) cast(node int, r protocol.Reply) {
	if v.op.Verb == protocol.Release && r.Outcome == protocol.NotHeld && r.Repeated {
		r.Outcome = protocol.OK
	}
	v.mu.Lock()
	if err := v.secondVote(r); err != nil {
		r = protocol.Reply{Outcome: protocol.Failed, Err: err}
		defer v.quorum.nodes[node].Warn("two nodes of the quorum are one server", err)
	}
	v.replies[node] = &r
	v.counts[r.Outcome]++
	if v.won {
		v.restore(node)
	}
	v.settle()
}

// secondVote returns an error if r is a yes from a server that has given one
// already, under another address.
func (v *vote) secondVote(r protocol.Reply) error {
	const advice = "and a server votes once: name each only once"
	if r.Outcome != protocol.OK {
		return nil
	}
	// Each ask has a new owner. If that holds already, another node's ask may have made
	// it so, and where a server gives no name nothing can show otherwise.
	suspect := r.Server == "" && r.Again
	for i, other := range v.replies {
		switch {
		case other == nil || other.Outcome != protocol.OK:
		case r.Server != "" && other.Server == r.Server:
			return transport.Lasting("it is the same server as %s, %s", v.quorum.nodes[i].Name(), advice)
		case (r.Server == "") != (other.Server == ""):
			suspect = suspect || r.Again || other.Again
		}
	}
	if suspect {
		return fmt.Errorf("it may be the same server as another node, %s", advice)
	}
	return nil
}

// settle answers the caller if the outcome is known. It unlocks v.mu.
func (v *vote) settle() {
	var outcome protocol.Outcome
	decided := false
	if !v.decided {
		outcome, decided = v.outcome()
	}
	if !decided {
		v.mu.Unlock()
		return
	}
	v.decided, v.won = true, outcome == protocol.OK
	if v.timer != nil {
		v.timer.Stop()
	}
	if v.won {
		for node := range v.replies {
			v.restore(node)
		}
	}
	reply := v.reply(outcome)
	v.mu.Unlock()
	if v.done != nil {
		v.done(reply)
	}
}

func (v *vote) restore(node int) {
	renews := v.op.Verb == protocol.Renew && v.op.Lease > 0 && v.op.Flags&protocol.Transfers == 0
	if r := v.replies[node]; renews && r != nil && r.Outcome == protocol.NotHeld {
		v.quorum.restore(node, v.op)
	}
}

func (v *vote) outcome() (protocol.Outcome, bool) {
	n, need := len(v.replies), v.quorum.majority()
	yes, wrong := v.counts[protocol.OK], v.counts[protocol.WrongKind]
	no := v.counts[protocol.NotHeld] + v.counts[protocol.Busy] + wrong
	failed := v.counts[protocol.Unacked] + v.counts[protocol.Failed]
	missing := n - yes - no - failed
	answered := yes+no >= need

	switch {
	case v.op.Verb == protocol.Inspect || v.op.Verb == protocol.Force:
		// These want every node that is up, and not just a majority.
		if answered && missing > 0 && v.waitALittle() {
			return 0, false
		} else if answered && wrong <= n-need {
			return protocol.OK, true
		}
	case yes >= need:
		return protocol.OK, true
	}
	switch {
	case wrong > n-need:
		return protocol.WrongKind, true
	case v.counts[protocol.NotHeld] > n-need:
		return protocol.NotHeld, true
	case v.op.Verb == protocol.Release && answered:
		// No majority can still be ours, so the lock is free.
		return protocol.OK, missing == 0 || !v.waitALittle()
	case v.op.Verb == protocol.Acquire && answered:
		// While a node is silent, two contenders could each sit on half the rest.
		return protocol.Busy, yes+missing < need || !v.waitALittle()
	case v.counts[protocol.Unacked] > n-need:
		return protocol.Unacked, true
	}
	return protocol.Failed, failed > n-need || missing == 0
}

// waitALittle reports whether there is patience left for the missing votes.
func (v *vote) waitALittle() bool {
	if v.timer == nil {
		v.timer = time.AfterFunc(v.op.Patience, func() {
			v.mu.Lock()
			v.impatient = true
			v.settle()
		})
	}
	return !v.impatient
}

func (v *vote) reply(outcome protocol.Outcome) protocol.Reply {
	reply := protocol.Reply{Outcome: outcome}
	switch {
	case outcome != protocol.OK:
		reply.Err = v.account()
	case v.op.Verb == protocol.Inspect:
		reply.Status = merge(v.replies, v.quorum.majority())
	case v.op.Verb == protocol.Force && v.counts[protocol.OK] == 0:
		reply.Outcome = protocol.NotHeld
	}
	held := make(map[string]int)
	for _, r := range v.replies {
		if r == nil {
			continue
		}
		reply.Number, reply.Key = max(reply.Number, r.Number), cmp.Or(reply.Key, r.Key)
		reply.Repeated, reply.Heard = reply.Repeated || r.Repeated, reply.Heard || r.Heard
		if r.Outcome != protocol.Busy {
			continue
		}
		if held[r.Holder]++; held[r.Holder] > held[reply.Holder] || r.Holder == reply.Holder {
			reply.Holder, reply.Left = r.Holder, r.Left
		}
	}
	reply.Split = outcome == protocol.Busy && held[reply.Holder] < v.quorum.majority()
	return reply
}

// An account says how each node voted.
type account struct {
	votes  []string
	causes []error
}

func (a *account) Error() string   { return strings.Join(a.votes, "; ") }
func (a *account) Unwrap() []error { return a.causes }

func (v *vote) account() error {
	a := &account{}
	var permanent []error
	for i, r := range v.replies {
		var said string
		switch {
		case r == nil:
			said = "has not answered"
		case r.Outcome == protocol.OK:
			said = "agreed"
		case r.Outcome == protocol.Busy:
			said = "refused"
		case r.Outcome == protocol.NotHeld:
			said = "does not have the hold"
		case transport.Permanent(r.Err):
			said, permanent = fmt.Sprint("failed: ", r.Err), append(permanent, r.Err)
		default:
			said, a.causes = fmt.Sprint("failed: ", r.Err), append(a.causes, r.Err)
		}
		a.votes = append(a.votes, v.quorum.nodes[i].Name()+" "+said)
	}
	// A wait ends on a permanent error, so a minority's must not show as one.
	if len(permanent) > len(v.replies)-v.quorum.majority() {
		a.causes = permanent
	}
	return a
}
