// Package engine runs the core. It keeps a core.Lock for each key that has any state,
// gives it the time and its events, and carries out its effects. A step runs on whichever
// goroutine has the event, under the mutex of the key's shard.
package engine

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/alarm"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/spare"
	"github.com/redlatch/redlatch/internal/store"
)

const shardCount = 32

// A Caller is the Caller of a core.Waiter. Its methods are called under a shard's mutex,
// so they must not block or use the Engine.
type Caller interface {
	// Blocked says that the call has to wait, and for whom if that is known. pause says why,
	// if it waits for a server that has lost data.
	Blocked(holder string, pause error)
	// Precedes says, just before Wake, who is likely to be handed the lock next.
	Precedes(next Caller)
	// Wake says that the Waiter has its result.
	Wake()
}

// A Holder is the Caller of a core.Hold. Its methods are called as a Caller's are.
type Holder interface {
	// Extended gives the hold's deadline, first before its waiter is woken.
	Extended(deadline core.Instant)
	// Renewed says how the watchdog's renewal went.
	Renewed(took time.Duration, f core.Failure)
	// Reclaimed says that the hold has been put back after a restart of Redis.
	Reclaimed()
	// Revoked says that the hold has been asked to stop.
	Revoked(reason string)
	// Ended says that the hold has ended. loss is nil if it was not lost.
	Ended(loss *core.Loss)
}

// nobody is the Holder of a hold that the core has made for itself.
type nobody struct{}

func (nobody) Extended(core.Instant)               {}
func (nobody) Renewed(time.Duration, core.Failure) {}
func (nobody) Reclaimed()                          {}
func (nobody) Revoked(string)                      {}
func (nobody) Ended(*core.Loss)                    {}

func holderOf(h *core.Hold) Holder {
	if h.Caller == nil {
		return nobody{}
	}
	return h.Caller.(Holder)
}

// An Engine runs the locks of one client. It is safe for concurrent use.
type Engine struct {
	config   core.Config
	store    store.Store
	sched    sched.Scheduler
	onOutage func(key string, f core.Failure)
	shards   [shardCount]shard
	mailbox  mailbox
	checker  checker
	sweeper  sweeper

	keys sched.Counter // those that have any state

	spareCalls sched.Pool
}

// A shard is some of the keys, with one timer for all of them.
type shard struct {
	mu      sync.Mutex
	locks   map[string]*entry
	spare   spare.List[entry] // empty ones, for the next keys
	effects core.Effects
	// ending is nil, or the Drain or the Close that each new Lock must be told of.
	ending core.Event

	alarms  alarm.Heap[*entry]
	timer   sched.Timer
	timerAt core.Instant // when the timer fires; Never if it is not set
}

type entry struct {
	key   string
	lock  core.Lock
	alarm alarm.Alarm[*entry]
}

// New returns an Engine on st. onOutage hears, with no mutex held, of failures that
// somebody is waiting out. channel is the client's own.
func New(config core.Config, st store.Store, s sched.Scheduler, channel string, onOutage func(key string, f core.Failure)) *Engine {
	e := &Engine{config: config, store: st, sched: s, onOutage: onOutage, spareCalls: s.NewPool()}
	e.mailbox.subscribe = func() (stop func()) {
		return st.Subscribe(store.Topic{Channel: channel, Mailbox: true}, e.onMail)
	}
	e.checker = checker{sched: s, check: st.Check}
	e.sweeper = sweeper{sched: s, keysOf: e.keysOf, doubt: func(key string) { e.Step(key, core.LossSuspected{}) }}
	st.OnLoss(e.sweeper.request)
	for i := range e.shards {
		e.shards[i].locks, e.shards[i].timerAt = make(map[string]*entry), core.Never
	}
	return e
}

// Config is what the Engine was made with.
func (e *Engine) Config() *core.Config { return &e.config }

// Now reads the clock that deadlines are on.
func (e *Engine) Now() core.Instant { return core.Instant(e.sched.Now()) }

// Step gives the lock on key an event. When it returns, the effects have been carried out.
func (e *Engine) Step(key string, event core.Event) {
	s := e.shardOf(key)
	s.mu.Lock()
	outages := e.step(s, key, event)
	s.mu.Unlock()
	for _, f := range outages {
		e.onOutage(key, f)
	}
}

// shardOf hashes by FNV-1a, which has no seed, so that a simulation can be replayed.
func (e *Engine) shardOf(key string) *shard {
	hash := uint32(2166136261)
	for i := range len(key) {
		hash = (hash ^ uint32(key[i])) * 16777619
	}
	return &e.shards[hash%shardCount]
}

func (e *Engine) step(s *shard, key string, event core.Event) (outages []core.Failure) {
	// The clock is read under the mutex, so that it never goes backwards for a Lock.
	now := e.Now()
	en, known := s.locks[key]
	if !known {
		en = s.spare.Get()
		en.key = key
		en.lock.Configure(&e.config)
		if s.ending != nil {
			en.lock.Step(now, s.ending, &s.effects)
		}
	}
	lasting, holding := en.lock.Lasting(), en.lock.Holding()
	en.lock.Step(now, event, &s.effects)
	if !known && !en.lock.Empty() {
		// It is counted before its caller is woken, who may go on to unlock the last other key.
		s.locks[key] = en
		e.keys.Add(1)
	}
	if lasting != en.lock.Lasting() {
		e.mailbox.need(!lasting)
	}
	if holding != en.lock.Holding() && e.config.Guarded {
		e.checker.need(!holding)
	}
	e.tell(&s.effects)
	e.send(key, &s.effects)
	outages = append(outages, s.effects.Outages...)
	s.effects.Reset()

	s.alarms.Set(&en.alarm, en, int64(en.lock.NextWake()))
	if en.lock.Empty() {
		s.spare.Put(en)
	}
	if known && en.lock.Empty() {
		delete(s.locks, key)
		e.keys.Add(-1)
	}
	e.arm(s, now)
	return outages
}

// tell carries out the effects on holds and waiters.
func (e *Engine) tell(out *core.Effects) {
	for _, end := range out.Ended {
		if loss := end.Loss; loss != nil && loss.Cause == core.Unconfirmed && loss.Err == nil {
			loss.Err = e.store.Silence(nil)
		}
		holderOf(end.Hold).Ended(end.Loss)
	}
	for _, r := range out.Revoked {
		holderOf(r.Hold).Revoked(r.Reason)
	}
	for _, h := range out.Extended {
		holderOf(h).Extended(h.Deadline())
	}
	for _, r := range out.Renewed {
		holderOf(r.Hold).Renewed(r.Took, r.Failure)
	}
	for _, h := range out.Reclaimed {
		holderOf(h).Reclaimed()
	}
	for _, b := range out.Blocked {
		b.Waiter.Caller.(Caller).Blocked(b.Holder, b.Pause)
	}
	for _, s := range out.Successions {
		s.Served.Caller.(Caller).Precedes(s.Next.Caller.(Caller))
	}
	for _, w := range out.Woken {
		if f := &w.Failure; f.Reason == core.NoAnswer {
			f.Err = e.store.Silence(f.Asker)
		}
		w.Caller.(Caller).Wake()
	}
}

// send carries out the effects on the store, whose answers come back as events.
func (e *Engine) send(key string, out *core.Effects) {
	for _, r := range out.Renewals {
		e.renew(key, r)
	}
	for _, r := range out.Releases {
		e.store.Release(r.Request, func(result store.ReleaseResult) {
			e.Step(r.Request.Owner.Key, core.ReleaseAnswered{Release: r, Result: result})
		})
	}
	for _, a := range out.Asks {
		e.store.Acquire(a.Request, func(result store.AcquireResult) {
			e.Step(a.Request.Owner.Key, core.AskAnswered{Ask: a, Result: result})
		})
	}
	for _, h := range out.Heartbeats {
		e.store.Heartbeat(h.Request, func(result store.HeartbeatResult) { e.Step(key, core.HeartbeatAnswered{Heartbeat: h, Result: result}) })
	}
	for _, sub := range out.Subscribe {
		sub.Stop = e.store.Subscribe(sub.Topic, func(n store.Notice) { e.Step(key, core.Noticed{Subscription: sub, Notice: n}) })
	}
	for _, sub := range out.Unsubscribe {
		sub.Stop()
	}
}

func (e *Engine) renew(key string, r *core.Renewal) {
	// A sweep goes on as its verifications, and the reclaims that follow them, are answered.
	paces := r.Request.Verifies || r.Request.Reclaim
	if paces {
		e.sweeper.sent()
	}
	e.store.Renew(r.Request, func(result store.RenewResult) {
		e.Step(key, core.RenewalAnswered{Renewal: r, Result: result})
		if paces {
			e.sweeper.answered()
		}
	})
}

// keysOf returns the keys of one shard that have any state, in order.
func (e *Engine) keysOf(shard int) []string {
	s := &e.shards[shard]
	s.mu.Lock()
	keys := slices.AppendSeq(make([]string, 0, len(s.locks)), maps.Keys(s.locks))
	s.mu.Unlock()
	slices.Sort(keys)
	return keys
}

// arm only ever brings the timer forward, so that locking and unlocking in a loop do not touch it.
func (e *Engine) arm(s *shard, now core.Instant) {
	at := core.Instant(s.alarms.Next())
	switch {
	case at >= s.timerAt:
		return
	case s.timer == nil:
		s.timer = e.sched.After(at.Sub(now), func() { e.onTimer(s) })
	default:
		s.timer.Reset(at.Sub(now))
	}
	s.timerAt = at
}

// onTimer gives a Tick to each Lock that needs one, and lets other events in between.
func (e *Engine) onTimer(s *shard) {
	for {
		s.mu.Lock()
		en, due := s.alarms.Due(int64(e.Now()))
		if !due {
			s.timerAt = core.Never
			e.arm(s, e.Now())
			s.mu.Unlock()
			return
		}
		key := en.key
		outages := e.step(s, key, core.Tick{})
		s.mu.Unlock()
		for _, f := range outages {
			e.onOutage(key, f)
		}
	}
}

// onMail passes on what the mailbox has heard.
func (e *Engine) onMail(n store.Notice) {
	// This client's hook may add a prefix that the sender has spelled out. A Lock that has no
	// such owner does nothing.
	for i := range len(n.Key) {
		e.Step(n.Key[i:], core.Alerted{Owner: n.Owner})
	}
}

// Drain ends all waits for new holds, and refuses more, except those under a live hold. It returns a
// channel that is closed once no hold is live.
func (e *Engine) Drain() <-chan struct{} {
	e.end(core.Drain{})
	return e.keys.Zero()
}

// Close ends all waits and holds, and refuses new ones. Unlock still works.
func (e *Engine) Close() { e.end(core.Close{}) }

func (e *Engine) end(event core.Event) {
	for i := range e.shards {
		s := &e.shards[i]
		s.mu.Lock()
		if s.ending != (core.Close{}) {
			s.ending = event
		}
		for _, key := range slices.Sorted(maps.Keys(s.locks)) {
			e.step(s, key, event)
		}
		if s.timer != nil && s.alarms.Next() == alarm.Never {
			s.timer.Stop()
			s.timerAt = core.Never
		}
		s.mu.Unlock()
	}
}

// Len is the number of keys that have any state.
func (e *Engine) Len() int { return e.keys.Len() }
