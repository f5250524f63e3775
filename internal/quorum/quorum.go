// Package quorum keeps a lock on a majority of independent nodes (Redlock).
package quorum

import (
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
)

// MaxNodes is the largest quorum.
const MaxNodes = 64

// A Quorum is a Store that asks all its nodes at once, and answers as soon as
// the outcome is certain.
type Quorum struct {
	nodes []*protocol.Node
	guard time.Duration
}

// New returns the Quorum of nodes. A node that has been up for less than guard
// grants nothing.
func New(nodes []*protocol.Node, guard time.Duration) *Quorum {
	return &Quorum{nodes: nodes, guard: guard}
}

func (q *Quorum) majority() int { return len(q.nodes)/2 + 1 }

// Do implements protocol.Store. After an acquire that did not succeed, the
// caller gives back the minority by releasing the claim.
func (q *Quorum) Do(op protocol.Op, done func(protocol.Reply)) {
	if op.Verb == protocol.Acquire && q.guard > 0 {
		op.Flags |= protocol.Guarded
		op.Guard = q.guard
	}
	if op.Flags&protocol.Token != 0 {
		done = q.fenced(op, done)
	}
	v := &vote{quorum: q, op: op, done: done, replies: make([]*protocol.Reply, len(q.nodes))}
	if op.Progress != nil {
		op.Progress(func() error {
			v.mu.Lock()
			defer v.mu.Unlock()
			return v.account()
		})
	}
	for i, node := range q.nodes {
		node.Do(op, func(r protocol.Reply) { v.cast(i, r) })
	}
}

// fenced writes the highest token back to a majority before it is handed out.
// The next holder's majority overlaps that one, so its token is higher.
func (q *Quorum) fenced(op protocol.Op, done func(protocol.Reply)) func(protocol.Reply) {
	return func(won protocol.Reply) {
		if won.Outcome != protocol.OK {
			done(won)
			return
		}
		fence := protocol.Op{Verb: protocol.Fence, Claim: op.Claim, Flags: op.Flags & protocol.Permanent, Number: won.Number}
		q.Do(fence, func(r protocol.Reply) {
			if r.Number = won.Number; r.Outcome == protocol.NotHeld {
				r.Outcome = protocol.Failed
			}
			done(r)
		})
	}
}

// restore puts a hold back on a node that has lost it. It follows a renewal that
// a majority confirmed, so it can never be what makes a majority of a lost hold.
func (q *Quorum) restore(node int, renewal protocol.Op) {
	renewal.Verb, renewal.Flags, renewal.From = protocol.Acquire, protocol.Cuts, ""
	q.nodes[node].Do(renewal, nil)
}
