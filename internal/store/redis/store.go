// Package redis is the Store on one Redis deployment: the names of keys, channels
// and owners, the scripts that change them, and the calls to those scripts.
package redis

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/route"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
)

// Config is what a Store needs besides its router.
type Config struct {
	// Hub is nil for a client that only polls.
	Hub Hub
	// Index tells the nodes of a quorum apart, and is below 64.
	Index int
}

// A Store keeps locks on one server, Sentinel group or cluster.
type Store struct {
	router *route.Router
	hub    Hub
	bit    uint64

	spareCalls sched.Pool

	closed    atomic.Bool
	unsettled sched.Counter // calls under way that take something away, or may leave something
	pausing   sched.Counter // failed releases that are yet to be sent again
	// vetted has a bit for each mode whose commands the server has been seen to run.
	vetted atomic.Uint32
	// loaded has a bit for each verb whose lone script has run. Until then its text is sent,
	// which is small, so that it never costs a round trip.
	loaded atomic.Uint32
	// inside is the last word of each of this client's entries in a queue, or nil.
	inside atomic.Pointer[string]
}

// New returns the Store on router.
func New(router *route.Router, cfg Config) *Store {
	return &Store{router: router, hub: cfg.Hub, bit: 1 << cfg.Index, spareCalls: router.Sched.NewPool()}
}

// Router returns the Store's router.
func (s *Store) Router() *route.Router { return s.router }

// Name is the deployment's address.
func (s *Store) Name() string { return s.router.Driver.Name() }

// Warn logs a fault in the deployment's set-up, once for each message.
func (s *Store) Warn(message string, cause error) { s.router.Warn(message, cause) }

// Close stops the repeating of failed releases. Calls still work.
func (s *Store) Close() { s.closed.Store(true) }

// Settled returns a channel that is closed once the process could exit without leaving a waiter behind.
func (s *Store) Settled() <-chan struct{} { return s.unsettled.Zero() }

// Releasing returns nil unless a release is under way, or has failed and will be tried again. Otherwise
// the channel is closed when it is worth asking again.
func (s *Store) Releasing() <-chan struct{} {
	// A release goes from one count to the other and back, hence the second look.
	for _, count := range []*sched.Counter{&s.pausing, &s.unsettled, &s.pausing} {
		if count.Len() > 0 {
			return count.Zero()
		}
	}
	return nil
}

// Check implements store.Store.
func (s *Store) Check() { s.router.Check() }

// OnLoss implements store.Store.
func (s *Store) OnLoss(hear func()) { s.router.OnLoss = hear }

// Silence implements store.Store.
func (s *Store) Silence(*store.Owner) error { return s.router.Silence() }

// Acquire implements store.Store.
func (s *Store) Acquire(r store.Acquire, done func(store.AcquireResult)) {
	owner := r.Owner
	s.newCall(s.askFor(&r), batch.Ask, func(r reply) { done(r.acquired(owner)) }).send(r.LeaveWithin)
}

func (s *Store) askFor(r *store.Acquire) op {
	o := op{verb: verbAcquire, origin: r.Origin, owner: r.Owner, lease: r.Lease, count: 1, number: r.Seq}
	o.triesFairQueue = r.Fair && r.Owner.Mode == store.Mutex
	if r.From != "" {
		o.verb, o.text = verbResume, r.From
		return o
	}
	o.flags = waits.when(r.Waits) | queues.when(r.Queues) | listens.when(r.Listens) | expectsToWait.when(r.ExpectsToWait) |
		skipQueue.when(r.SkipQueue) | fenced.when(r.Fenced) | block.when(r.Block) | byMessage.when(r.TokenByMessage) |
		permanent.when(r.Permanent) | confirms.when(r.Confirms)
	if r.Owner.Upgrade {
		o.text = strings.TrimSpace(r.Over[0] + " " + r.Over[1])
	} else if r.Once {
		o.flags, o.text = o.flags|once, r.Passed
		o.recalls = true
	}
	if word := s.inside.Load(); word != nil && r.Queues && !r.Owner.Upgrade {
		o.text += *word
	}
	o.lone = r.ExpectsFree && r.Owner.Mode == store.Mutex && !r.Fair && o.flags&(fenced|confirms|once) == 0
	return o
}

// Heartbeat implements store.Store.
func (s *Store) Heartbeat(r store.Heartbeat, done func(store.HeartbeatResult)) {
	const few = 4
	asks := make([]op, len(r.Asks))
	for i := range r.Asks {
		asks[i] = s.askFor(&r.Asks[i])
	}
	c := s.newCall(touchOf(r.Behind, asks...), batch.Ask, func(r reply) { done(r.touched()) })
	c.Long = len(asks) > few
	c.send(0)
}

// Renew implements store.Store.
func (s *Store) Renew(r store.Renew, done func(store.RenewResult)) {
	o := op{verb: verbRenew, origin: r.Origin, owner: r.Owner, lease: r.Lease, count: r.Count, reads: r.Reads, number: r.Age.Milliseconds()}
	o.flags, o.text = transfers.when(r.Transfer)|renames.when(r.Recipient == "" && r.Shown != ""), cmp.Or(r.Recipient, r.Shown)
	priority := batch.Renewal
	if r.Routine {
		priority = batch.Routine
	}
	if r.Reclaim {
		o.verb, o.flags, o.text = verbReclaim, fenced.when(r.Token > 0)|permanent.when(r.Permanent), strconv.FormatInt(r.Token, 10)
	} else if r.Verifies {
		// It promises no more than replicas have acknowledged before, so it need not wait for them.
		priority, o.verifies = batch.Release, true
	}
	s.newCall(o, priority, func(r reply) { done(r.renewed()) }).send(r.LeaveWithin)
}

// Restore puts back the hold that r would renew, if it fits.
func (s *Store) Restore(r store.Renew) {
	o := op{verb: verbAcquire, restores: true, origin: r.Origin, owner: r.Owner, flags: skipQueue, lease: r.Lease, count: r.Count, reads: r.Reads}
	s.newCall(o, batch.Ask, nil).send(0)
}

// Fence raises the token counter to token, if the ask r holds the lock.
func (s *Store) Fence(r store.Acquire, token int64, done func(store.Result)) {
	o := op{verb: verbFence, origin: r.Origin, owner: r.Owner, flags: permanent.when(r.Permanent), number: token}
	s.newCall(o, batch.Release, func(r reply) { done(r.Result) }).send(0)
}

// Release implements store.Store.
func (s *Store) Release(r store.Release, done func(store.ReleaseResult)) {
	delivery := &r.Owner.Delivery
	delivery.NoNotify.Store(r.NoNotify)
	delivery.Released.Store(true)
	// Most votes on a quorum are lost, and then only the nodes that agreed have anything to give back.
	refused := r.NoNotify && !r.Held && delivery.Refused.Load()&^delivery.Reached.Load()&s.bit != 0
	if !r.Foreign && (refused || delivery.Left.Load()&s.bit == 0) {
		s.router.Sched.Go(func() { done(store.ReleaseResult{Result: store.Result{Outcome: store.NotHeld}}) })
		return
	}
	priority := batch.Withdrawal
	if r.Held {
		priority = batch.Release
	}
	o := op{verb: verbRelease, origin: r.Origin, owner: r.Owner, lease: r.Keep, text: r.Recipient}
	o.flags = noNotify.when(r.NoNotify) | fenced.when(r.Fenced) | brief.when(r.Brief) | recorded.when(r.Recorded || r.Owner.Upgrade) |
		fair.when(r.Fair && r.Owner.Mode == store.Mutex)
	if f := r.Finish; f != nil {
		o.flags |= once | failedRun.when(f.Failed)
		o.text = fmt.Sprint(store.Millis(f.Keep), " ", f.Until, " ", f.CalledAt, " ", r.Recipient, " ", f.Value)
	} else if r.Keep > 0 {
		o.number = r.Age.Milliseconds()
	} else if !r.Held {
		s.returnTokens(&o)
	}
	o.lone = r.Brief && r.Owner.Mode == store.Mutex && r.Keep == 0 && r.Recipient == "" && o.flags&(noNotify|recorded|fair|once|returnsTokens) == 0
	s.sendRelease(o, priority, r.RetryFor, func(r reply) { done(store.ReleaseResult{Result: r.Result, Heard: r.number == 2}) })
}
