package redis

import (
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
)

const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = time.Second
	// longText is the size from which a call is not merged with others.
	longText = 64 << 10
)

// A call is an op on its way to one deployment. Calls see to it that a released owner
// leaves nothing behind, even if its asks are still on their way.
type call struct {
	batch.Call
	store *Store
	op    op
	args  [5]any
	done  func(reply) // nil if nobody waits

	// A release that fails is sent again after pause, until retryUntil.
	pause, retryUntil time.Duration
}

func (s *Store) newCall(o op, priority batch.Priority, done func(reply)) *call {
	if o.grants() && s.vetted.Load()&(1<<o.owner.Mode) == 0 {
		o.flags, o.lone = o.flags|vets, false
	}
	c := sched.Take[call](s.spareCalls)
	c.store, c.op, c.done, c.pause = s, o, done, firstRetry
	c.op.encode(&c.Call, &c.args)
	c.Handler, c.Priority, c.ReplySize = c, priority, o.resultSize
	c.Long = len(o.text) > longText || o.flags&alone != 0 || o.verb == verbReadResult
	c.Source = c.Source || o.lone && s.loaded.Load()&(1<<o.verb) == 0
	return c
}

func (c *call) send(leaveWithin time.Duration) {
	if c.op.unsettles() {
		c.store.unsettled.Add(1)
	}
	c.store.router.Send(&c.Call, leaveWithin)
}

func (s *Store) sendRelease(o op, priority batch.Priority, retryFor time.Duration, done func(reply)) {
	c := s.newCall(o, priority, done)
	c.retryUntil = s.router.Sched.Now() + retryFor
	c.send(0)
}

// Recycle implements batch.Handler.
func (c *call) Recycle() {
	spareCalls := c.store.spareCalls
	*c = call{}
	spareCalls.Put(c)
}

// Withdrawn implements batch.Handler.
func (c *call) Withdrawn() bool {
	return c.op.verb != verbRelease && c.op.owner.Delivery.Released.Load()
}

// Leaving implements batch.Handler. An ask sets Left and then reads Released, and a
// release does it the other way round. So either the ask stays, or the release is sent.
func (c *call) Leaving() bool {
	if c.op.grants() && !c.Withdrawn() {
		c.op.owner.Delivery.Refused.And(^c.store.bit)
		c.op.owner.Delivery.Left.Or(c.store.bit)
	}
	return !c.Withdrawn()
}

// Finish implements batch.Handler.
func (c *call) Finish(result batch.Result) {
	if result.Err == batch.ErrNoAnswer { //nolint:errorlint // Only the bare error lacks its reason.
		result.Err = c.store.router.Silence()
	}
	r := decode(&c.op, result)
	c.learn(r)
	declined := c.op.lone && r.Outcome == store.NotHeld && r.number < 0
	_, _, large := r.stub()
	c.noteDelivery(result.Copies, declined || large || r.Outcome == store.Busy && c.op.flags&queues == 0)
	// An ask that has found no result has taken the lock, which counts only once the replicas have it.
	unacknowledged := c.op.recalls && r.Outcome == store.Done && r.acking
	if c.op.asks() {
		r.Result = c.keepToWaits(r, &result)
	}
	if large {
		c.readLarge(r, result.Copies)
		c.settle()
		return
	}
	if r.Outcome != store.Withheld && (declined || unacknowledged) {
		c.sendInFull(result.Copies)
		c.settle()
		return
	}
	if c.isDoubtful(r) {
		c.sendAgainWithProof(r)
		c.settle()
		return
	}
	if c.op.verb == verbRelease && r.Outcome == store.Unavailable {
		c.retry()
	}
	c.settle()
	if c.done != nil {
		c.done(r)
	}
}

// noteDelivery records what the call may have left. turnedAway is true if its last copy changed nothing.
func (c *call) noteDelivery(copies int, turnedAway bool) {
	if copies > 1 || copies == 1 && !turnedAway {
		c.Late()
	} else if turnedAway && c.op.grants() && c.op.verb != verbReclaim {
		c.op.owner.Delivery.Refused.Or(c.store.bit)
	}
}

func (c *call) settle() {
	if c.op.unsettles() {
		c.store.unsettled.Add(-1)
	}
}

// sendInFull sends a call again without its short cuts.
func (c *call) sendInFull(copies int) {
	o := c.op
	o.lone, o.recalls = false, false
	c.sendAs(o, c.Priority, copies)
}

// readLarge completes a reply that has a stub in the place of a large result. A plain GET costs the server a
// tenth of what a script does. It misses where the stub is stale, or a hook changes keys. The call is then
// sent again alone, and its script reads the result. So is an ask that has passed that result, and is to go on.
func (c *call) readLarge(r reply, copies int) {
	size, id, _ := r.stub()
	sendAlone := func() {
		o := c.op
		o.flags, o.resultSize = o.flags|alone, size
		c.sendAs(o, batch.Bulk, copies)
	}
	if c.op.verb == verbAcquire && strings.Contains(c.op.text, id+";") {
		sendAlone()
		return
	}
	c.Keep()
	get := c.store.newCall(op{verb: verbReadResult, origin: c.op.origin, owner: c.op.owner, resultSize: size}, batch.Bulk, func(got reply) {
		if run := parseRun(got.words.text(0)); run == nil || run.ID != id {
			sendAlone()
			return
		}
		at, _ := r.resultAt()
		r.words[at] = got.words[0]
		c.done(r)
	})
	get.Deadline = c.Deadline
	get.send(0)
}

// sendAs sends o in c's place, with the time that c has left. The last of the copies that
// have run is accounted for, and the others are not.
func (c *call) sendAs(o op, priority batch.Priority, copies int) {
	next := c.store.newCall(o, priority, c.done)
	next.Deadline, next.retryUntil = c.Deadline, c.retryUntil
	next.AddCopies(copies - 1)
	next.send(0)
}

// isDoubtful reports whether a holder has been told "not held" by a call that needed no proof. That call
// may have run in another database, and a renewal must also find out whether it may reclaim.
func (c *call) isDoubtful(r reply) bool {
	aboutHolder := c.op.verb == verbRenew || c.op.verb == verbRelease && c.Priority == batch.Release
	wasRefusedHere := c.op.owner.Delivery.Refused.Load()&c.store.bit != 0 && c.op.verb == verbRelease
	return r.Outcome == store.NotHeld && c.Proof == batch.NoProof && aboutHolder && !wasRefusedHere && c.store.router.Guard.On
}

// sendAgainWithProof repeats a doubtful call. The first answer to a release stands unless the second finds the holder.
func (c *call) sendAgainWithProof(first reply) {
	o, done := c.op, c.done
	o.lone, o.verifies = false, true
	next := c.store.newCall(o, c.Priority, func(second reply) {
		if o.verb == verbRelease && second.Outcome != store.Done {
			second = first
		}
		if done != nil {
			done(second)
		}
	})
	next.Deadline = c.Deadline
	next.send(0)
}

// learn takes from a reply what it shows about the server.
func (c *call) learn(r reply) {
	if c.op.lone && c.Source && r.Err == nil {
		c.store.loaded.Or(1 << c.op.verb)
	}
	switch {
	case r.Outcome == store.Refused && driver.Refused(r.Err):
		c.store.vetted.Store(0) // The ACL or the server may have changed.
	case c.op.flags&vets != 0 && (r.Outcome == store.Done || r.Outcome == store.Busy):
		c.store.vetted.Or(1 << c.op.owner.Mode)
	}
}

// Late implements batch.Handler, and follows any ask that may have run. If its owner
// has been released, the release may have overtaken it, so another one follows it.
func (c *call) Late() {
	delivery := &c.op.owner.Delivery
	if !c.op.grants() || delivery.Left.Load()&c.store.bit == 0 {
		return
	}
	delivery.Reached.Or(c.store.bit)
	if delivery.Released.Load() {
		again := op{verb: verbRelease, owner: c.op.owner, flags: noNotify.when(delivery.NoNotify.Load()) | recorded.when(c.op.verb != verbAcquire || c.op.owner.Upgrade)}
		c.store.sendRelease(again, batch.Withdrawal, c.op.lease, nil)
	}
}

// retry sends a failed release again, until the lease has done its job.
func (c *call) retry() {
	s := c.store
	if c.op.owner.Delivery.Reached.Load()&s.bit == 0 || s.router.Sched.Now()+c.pause > c.retryUntil {
		return
	}
	c.Keep()
	s.pausing.Add(1)
	s.router.Sched.After(c.pause, func() {
		defer s.pausing.Add(-1)
		if !s.closed.Load() {
			next := s.newCall(c.op, c.Priority, nil)
			next.pause, next.retryUntil = min(2*c.pause, longestRetry), c.retryUntil
			next.send(0)
		}
	})
}
