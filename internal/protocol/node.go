package protocol

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/transport"
)

const (
	firstSweep = 50 * time.Millisecond
	lastSweep  = time.Second
)

// A Store keeps locks: one Node, or a quorum of them.
type Store interface {
	// Do starts op and returns at once. It calls done exactly once, in bounded
	// time and on any goroutine; done must not block.
	Do(op Op, done func(Reply))
}

// A Node is the Store on one Redis deployment. It sees to it that a released
// claim leaves nothing behind, even if its asks are still on their way.
type Node struct {
	sender *transport.Sender
	life   context.Context
	bit    uint64
	sweeps atomic.Int64
	// vetted has a bit for each mode whose commands the server has been seen to run.
	vetted atomic.Uint32
}

// NewNode returns the Store on sender. Each node of a quorum has its own index,
// below 64. Failed releases are repeated only until life ends.
func NewNode(life context.Context, sender *transport.Sender, index int) *Node {
	return &Node{sender: sender, life: life, bit: 1 << index}
}

// Name is the node's address.
func (n *Node) Name() string { return n.sender.Name() }

// Warn logs a fault in the node's set-up, once for each message.
func (n *Node) Warn(message string, cause error) { n.sender.Warn(message, cause) }

// Settled reports whether nothing that tidies up is on its way.
func (n *Node) Settled() bool { return n.sweeps.Load() == 0 }

// Do implements Store.
func (n *Node) Do(op Op, done func(Reply)) {
	n.send(&errand{node: n, op: op, done: done, pause: firstSweep})
}

func (n *Node) send(e *errand) {
	if e.op.Verb == Release {
		e.op.Claim.silent.Store(e.op.Flags&Silent != 0)
		e.op.Claim.retired.Store(true)
	}
	if e.op.tidies() {
		n.sweeps.Add(1)
	}
	if e.op.grants() && n.vetted.Load()&e.op.Claim.Mode.bit() == 0 {
		e.op.Flags |= Vets
	}
	e.call = e.op.call()
	e.call.Handler = e
	n.sender.Send(&e.call)
}

// learn takes from a reply what it shows about the server.
func (n *Node) learn(op *Op, r Reply) {
	switch {
	case r.Outcome == Failed && transport.Refused(r.Err):
		n.vetted.Store(0) // The ACL or the server may have changed.
	case op.Flags&Vets != 0 && (r.Outcome == OK || r.Outcome == Busy):
		n.vetted.Or(op.Claim.Mode.bit())
	}
}

// An errand is an Op on its way to one node.
type errand struct {
	call  transport.Call
	node  *Node
	op    Op
	done  func(Reply) // nil if nobody waits
	pause time.Duration
}

func (e *errand) Withdrawn() bool { return e.op.Verb != Release && e.op.Claim.retired.Load() }

func (e *errand) Finish(r transport.Result) {
	if r.Err == transport.ErrNoAnswer { //nolint:errorlint // Only the bare error lacks its reason.
		r.Err = e.node.sender.Silence()
	}
	reply := decode(&e.op, r)
	e.node.learn(&e.op, reply)
	if turnedAway := reply.Outcome == Busy && e.op.Flags&Queues == 0; r.Copies > 1 || r.Copies == 1 && !turnedAway {
		e.Late()
	}
	if e.op.Verb == Release && reply.Outcome == Failed && !transport.Permanent(reply.Err) {
		e.repeat()
	}
	if e.op.tidies() {
		e.node.sweeps.Add(-1)
	}
	if e.done != nil {
		e.done(reply)
	}
}

// Late follows an ask that may have run. If its claim has been released, the
// release may have overtaken it, so another one follows it.
func (e *errand) Late() {
	if !e.op.grants() {
		return
	}
	e.op.Claim.touched.Or(e.node.bit)
	if e.op.Claim.retired.Load() {
		release := Op{Verb: Release, Claim: e.op.Claim, Until: time.Now().Add(e.op.Lease)}
		if e.op.Claim.silent.Load() {
			release.Flags = Silent
		}
		e.node.Do(release, nil)
	}
}

// repeat sends a failed release again, until the lease has done its job.
func (e *errand) repeat() {
	if e.op.Claim.touched.Load()&e.node.bit == 0 || time.Until(e.op.Until) < e.pause {
		return
	}
	time.AfterFunc(e.pause, func() {
		if e.node.life.Err() == nil {
			e.node.send(&errand{node: e.node, op: e.op, pause: min(2*e.pause, lastSweep)})
		}
	})
}
