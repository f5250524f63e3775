// Package redis is the Store on one Redis deployment: the names of keys, channels
// and owners, the scripts that change them, and the calls to those scripts.
package redis

import (
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/route"
	"github.com/redlatch/redlatch/internal/store"
)

// Config is what a Store needs besides its router.
type Config struct {
	// Hub is nil for a client that only polls.
	Hub Hub
	// Index tells the nodes of a quorum apart, and is below 64.
	Index int
	// RestartGuard is how long a server must have been up before it grants.
	RestartGuard time.Duration
}

// A Store keeps locks on one server, Sentinel group or cluster.
type Store struct {
	router *route.Router
	hub    Hub
	bit    uint64
	guard  time.Duration

	closed    atomic.Bool
	unsettled atomic.Int64 // calls under way that take something away, or may leave something
	// vetted has a bit for each mode whose commands the server has been seen to run.
	vetted atomic.Uint32
	// loaded has a bit for each verb whose lone script has run. Until then its text is sent,
	// which is small, so that it never costs a round trip.
	loaded atomic.Uint32
}

// New returns the Store on router.
func New(router *route.Router, cfg Config) *Store {
	return &Store{router: router, hub: cfg.Hub, bit: 1 << cfg.Index, guard: cfg.RestartGuard}
}

// Router returns the Store's router.
func (s *Store) Router() *route.Router { return s.router }

// Name is the deployment's address.
func (s *Store) Name() string { return s.router.Driver.Name() }

// Warn logs a fault in the deployment's set-up, once for each message.
func (s *Store) Warn(message string, cause error) { s.router.Warn(message, cause) }

// Close stops the repeating of failed releases. Calls still work.
func (s *Store) Close() { s.closed.Store(true) }

// Settled reports whether the process could exit without leaving a waiter behind.
func (s *Store) Settled() bool { return s.unsettled.Load() == 0 }

// Silence implements store.Store.
func (s *Store) Silence(*store.Owner) error { return s.router.Silence() }

// Acquire implements store.Store.
func (s *Store) Acquire(r store.Acquire, done func(store.AcquireResult)) {
	owner := r.Owner
	s.newCall(s.askFor(&r), batch.Ask, func(r reply) { done(r.acquired(owner)) }).send(r.LeaveWithin)
}

func (s *Store) askFor(r *store.Acquire) op {
	o := op{verb: verbAcquire, owner: r.Owner, lease: r.Lease, count: 1, number: r.Seq}
	if r.From != "" {
		o.verb, o.text = verbResume, r.From
		return o
	}
	o.flags = waits.when(r.Waits) | queues.when(r.Queues) | listens.when(r.Listens) | expectsToWait.when(r.ExpectsToWait) |
		skipQueue.when(r.SkipQueue) | fenced.when(r.Fenced) | block.when(r.Block) | byMessage.when(r.TokenByMessage) |
		permanent.when(r.Permanent)
	if s.guard > 0 {
		o.flags, o.text = o.flags|guarded, strconv.FormatInt(millis(s.guard), 10)
	}
	o.lone = r.ExpectsFree && r.Owner.Mode == store.Mutex && o.flags&(fenced|guarded) == 0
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
func (s *Store) Renew(r store.Renew, done func(store.Result)) {
	o := op{verb: verbRenew, owner: r.Owner, flags: transfers.when(r.Transfer), lease: r.Lease, count: r.Count, reads: r.Reads, text: r.Heir}
	s.newCall(o, batch.Renewal, func(r reply) { done(r.Result) }).send(0)
}

// Restore puts back the hold that r would renew, if it fits.
func (s *Store) Restore(r store.Renew) {
	s.newCall(op{verb: verbAcquire, owner: r.Owner, flags: skipQueue, lease: r.Lease, count: r.Count, reads: r.Reads}, batch.Ask, nil).send(0)
}

// Fence raises the token counter to token, if the ask r holds the lock.
func (s *Store) Fence(r store.Acquire, token int64, done func(store.Result)) {
	o := op{verb: verbFence, owner: r.Owner, flags: permanent.when(r.Permanent), number: token}
	s.newCall(o, batch.Release, func(r reply) { done(r.Result) }).send(0)
}

// Release implements store.Store.
func (s *Store) Release(r store.Release, done func(store.ReleaseResult)) {
	trail := &r.Owner.Trail
	trail.NoNotify.Store(r.NoNotify)
	trail.Released.Store(true)
	// Most votes on a quorum are lost, and then only the nodes that agreed have anything to give back.
	refused := r.NoNotify && !r.Held && trail.Refused.Load()&^trail.Reached.Load()&s.bit != 0
	if !r.Foreign && (refused || trail.Left.Load()&s.bit == 0) {
		s.router.Sched.Go(func() { done(store.ReleaseResult{Result: store.Result{Outcome: store.NotHeld}}) })
		return
	}
	priority := batch.Withdrawal
	if r.Held {
		priority = batch.Release
	}
	o := op{verb: verbRelease, owner: r.Owner, lease: r.Keep, text: r.Heir}
	o.flags = noNotify.when(r.NoNotify) | fenced.when(r.Fenced) | brief.when(r.Brief)
	o.lone = r.Brief && r.Owner.Mode == store.Mutex && r.Keep == 0 && r.Heir == "" && !r.NoNotify
	s.sendRelease(o, priority, r.RetryFor, func(r reply) { done(store.ReleaseResult{Result: r.Result, Heard: r.number == 2}) })
}

// Break implements store.Store.
func (s *Store) Break(key, holder string, done func(store.Result)) {
	s.newCall(op{verb: verbForce, owner: outsider(key, holder)}, batch.Ask, func(r reply) { done(r.Result) }).send(0)
}

// Inspect implements store.Store. A lock with many holders or waiters is read a page
// at a time, so that no script takes long.
func (s *Store) Inspect(key string, done func(store.InspectResult)) {
	var whole store.Status
	seen := make(map[string]bool)
	var read func(cursor string)
	read = func(cursor string) {
		s.newCall(op{verb: verbInspect, owner: outsider(key, ""), text: cursor}, batch.Ask, func(r reply) {
			page, next := r.status()
			if cursor == "" {
				whole = page
				whole.Holders, whole.Waiters = nil, 0
			}
			whole.Waiters += page.Waiters
			for _, h := range page.Holders {
				if page.State == whole.State && !seen[h.Owner] {
					seen[h.Owner], whole.Holders = true, append(whole.Holders, h)
				}
			}
			switch {
			case r.Outcome != store.Done:
				done(store.InspectResult{Result: r.Result})
			case next == "":
				done(store.InspectResult{Result: r.Result, Status: whole})
			default:
				read(next)
			}
		}).send(0)
	}
	read("")
}
