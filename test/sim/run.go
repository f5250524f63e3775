package sim

import (
	"context"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	library "github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/test/sim/model"
)

const (
	semaphoreLimit = 3
	fleetEvery     = 16 // seeds
)

// varieties are those that seeds have in turn. The first two make many calls, and the others odd ones.
var varieties = [...]int{2, 2, 20, 50}

// A run is one seed's simulation.
type run struct {
	*weather
	seed uint64
	// locks are those that callers choose from. A read-write lock is there as its writer.
	locks []store.Lock
	// usual are the terms that most callers choose, and idle how long they may rest between calls.
	usual core.Terms
	idle  time.Duration
	// variety is how many in a hundred choices are not the plain one.
	variety int
	// longWork is how many in 4,000 pieces of work may outlast a lease.
	longWork int
	// A fault strikes about once in faultEvery calls, while more than calmCalls are left.
	callsLeft, calmCalls, faultEvery int
	// forgetful is true in a short run in which many holds see Redis lose data.
	forgetful bool
	// tangled is true in a short run whose callers nest exclusive locks in any order.
	tangled bool
	// periodic is true if work that is done once has a period, and not a time for which it is kept.
	periodic bool
}

// Run simulates what a seed decides. The same seed gives the same trace, which is written
// to trace unless that is nil. The error is a *Violation.
func Run(lua *model.Interpreter, seed uint64, trace io.Writer) (counts Counts, err error) {
	r := &run{weather: &weather{Rand: rand.New(rand.NewPCG(seed, 0)), partitions: make(map[*client]time.Duration)}}
	r.world = newWorld(lua, r.weather, trace)
	defer r.close()
	defer func() {
		if p := recover(); p != nil {
			r.logf("%s", debug.Stack())
			r.fail("nothing panics", "%v", p)
			counts, err = r.Counts, r.violation
		}
	}()
	r.variety = varieties[seed%uint64(len(varieties))]
	r.seed, r.periodic = seed, seed%3 == 0
	r.setUp()

	for r.violation == nil && r.callers > 0 {
		left := r.callsLeft
		r.runUntil(max(r.now, r.calmSince)+serviceTime, func() bool { return r.callers > 0 })
		if r.callers > 0 && r.callsLeft == left {
			r.fail(progress, "%d callers are stuck", r.callers)
		}
	}
	if r.finish(); r.violation != nil {
		return r.Counts, r.violation
	}
	return r.Counts, nil
}

func oneOf[T any](r *run, from ...T) T { return from[r.IntN(len(from))] }

func (r *run) setUp() {
	r.latency = oneOf(r, 100*time.Microsecond, 100*time.Microsecond, time.Millisecond, 10*time.Millisecond)
	r.longestLatency = r.latency
	r.faultEvery = oneOf(r, 0, 5, 15, 15, 40, 40)
	r.callsLeft, r.longWork = 200, 8+2*r.variety
	r.usual = oneOf(r, core.Terms{}, core.Terms{}, core.Terms{}, core.Terms{Fenced: true}, core.Terms{Fenced: true},
		core.Terms{Lease: time.Second}, core.Terms{MaxHold: time.Second, Fenced: true}, core.Terms{Watchdog: shortWatchdog})
	if r.IntN(8) == 0 {
		r.idle, r.callsLeft = oneOf(r, 40*r.latency, time.Second), 100
	}

	deployment := oneOf(r, "one server", "one server", "replicated", "two replicas", "quorum")
	isFleet := r.seed%fleetEvery == fleetEvery-1
	if isFleet && deployment == "quorum" {
		deployment = "one server"
	}
	r.see(deployment, 1)
	r.hardOnServers = r.IntN(3) == 0
	r.evicts, r.durable = r.IntN(3) == 0, r.IntN(6) == 0
	if r.IntN(5) == 0 {
		r.guard = restartGuard
		r.see("a guard of the longest lease", 1)
	}
	switch a := r.addAddress(r.drifting()); deployment {
	case "two replicas":
		r.addReplica(a)
		r.addReplica(a)
	case "replicated":
		r.addReplica(a)
	case "quorum":
		r.callsLeft /= 2
		for range oneOf(r, 2, 2, 2, 4) {
			r.addAddress(r.drifting())
		}
	}
	if isFleet {
		r.setUpFleet(deployment)
		return
	}
	keys := []string{"a", "b", "c"}[:oneOf(r, 1, 1, 1, 2)]
	if r.variety >= 20 {
		keys = []string{"a", "b", "c"}[:oneOf(r, 1, 2, 3)]
	}
	r.tangled = r.variety >= 20 && len(keys) > 1 && deployment != "quorum" && r.IntN(3) == 0
	r.detects = r.tangled || deployment != "quorum" && r.IntN(3) == 0
	for _, key := range keys {
		lock := store.Lock{Key: key, Mode: oneOf(r, store.Mutex, store.Mutex, store.Write, store.Semaphore)}
		if lock.Mode == store.Semaphore && r.tangled {
			lock.Mode, lock.Upgradeable = store.Read, true
		} else if lock.Mode == store.Semaphore && deployment == "quorum" {
			lock.Mode = store.Write
		} else if lock.Mode == store.Semaphore {
			lock.Limit, lock.Resizable = semaphoreLimit, r.IntN(3) == 0
		}
		r.locks = append(r.locks, lock)
	}
	callers := oneOf(r, 1, 2, 4, 8)
	if callers > 2 && r.variety < 20 && r.idle == 0 && r.locks[0].Mode == store.Mutex {
		// Most calls are handed over in memory, which costs little.
		r.callsLeft, r.faultEvery, r.longWork = 32*r.callsLeft, 4*r.faultEvery, r.longWork/4
	}
	r.forgetful = !r.tangled && r.variety >= 20 && r.IntN(3) == 0
	if r.tangled {
		callers, r.callsLeft, r.faultEvery = min(callers, 2), 12, oneOf(r, 0, 0, 2)
	} else if r.forgetful {
		r.callsLeft, r.faultEvery = 20, oneOf(r, 10, 1000)
	}
	r.calmCalls = r.callsLeft / 5
	r.logf("%s, locks %v, latency %v, %d callers in each client", deployment, r.locks, r.latency, callers)

	for range oneOf(r, 2, 3, 4) {
		c := r.addClient(r.drifting(), r.IntN(10) == 0, true, r.upTo)
		for range callers {
			r.spawn(c, func() { r.call(c) })
		}
	}
}

func (r *run) rarely() bool { return r.IntN(100) < r.variety }

// call is one caller's life.
func (r *run) call(c *client) {
	for r.callsLeft > 0 {
		if r.callsLeft--; r.faultEvery > 0 && r.callsLeft > r.calmCalls && r.IntN(r.faultEvery) == 0 {
			r.after(r.upTo(4*r.latency), r.fault)
		}
		if r.faultEvery > 0 && r.callsLeft == r.calmCalls && r.IntN(4) == 0 {
			r.after(r.upTo(4*r.latency), func() { r.closeClient(c) })
		}
		if r.tangled {
			r.tangle(c, nil, oneOf(r, r.locks...), oneOf(r, r.locks...), oneOf(r, r.locks...))
			continue
		}
		want := r.someWant()
		if odd := r.rarely() && want.Mode == store.Mutex; odd && r.IntN(4) == 0 {
			r.lead(c, want)
		} else if odd && len(r.addresses) == 1 && r.IntN(2) == 0 {
			r.once(c, want, r.somePolicy())
		}
		k := r.request(c, nil, want)
		if len(r.locks) > 1 && r.rarely() {
			k = r.several(c, nil)
		}
		if h := k.take(); h != nil {
			r.use(oneOf(r, h.scope.holds...))
		} else if fault.Is(k.result.Err, fault.ErrClosed) {
			return
		} else {
			c.Sleep(r.upTo(20 * r.latency))
		}
		if r.idle > 0 {
			c.Sleep(r.upTo(r.idle))
		}
	}
}

func (r *run) closeClient(c *client) {
	if r.IntN(2) == 0 {
		r.strike("close", 0)
		r.spawn(c, func() {
			c.closed = true
			c.library.Close()
		})
		return
	}
	r.see("shutdown", 1)
	r.spawn(c, func() { _ = c.library.Shutdown(context.Background()) }) // It fails only with its context.
}

func (r *run) someWant() core.Want {
	want := core.Want{Lock: oneOf(r, r.locks...), Terms: r.usual}
	switch want.Mode {
	case store.Write:
		want.Mode = oneOf(r, store.Read, store.Read, store.Write)
		want.Upgradeable = want.Mode == store.Read && r.rarely()
	case store.Semaphore:
		want.Permits = oneOf[int32](r, 1, 1, 2, 3)
		if want.Resizable {
			want.Limit += r.Int32N(2)
		}
	}
	if r.rarely() && r.IntN(2) == 0 {
		want.Label = "a label, with | in it"
	}
	want.Fenced = want.Fenced != r.rarely() && want.Mode.Exclusive()
	want.Fair = r.rarely() && len(r.addresses) == 1
	if r.rarely() {
		r.addTimes(&want.Terms)
	}
	return want
}

func (r *run) addTimes(t *core.Terms) {
	d := oneOf(r, 100*time.Millisecond, time.Second, longestLease)
	t.Lease, t.MaxHold, t.Watchdog = 0, 0, oneOf(r, 0, 0, shortWatchdog, longestLease)
	switch r.IntN(6) {
	case 0, 1:
		t.Lease, t.Watchdog = d, 0
	case 2, 3:
		t.MaxHold = d
	case 4:
		t.Watchdog = oneOf(r, shortWatchdog, longestLease)
	default:
		t.MinHold = core.MinLease + r.upTo(100*time.Millisecond)
	}
}

// request returns a call that may be a single attempt, have a limit, be cancelled, or be detached from outer.
func (r *run) request(c *client, outer *scope, wants ...core.Want) *call {
	k := r.context(c)
	k.wants, k.outer = wants, outer
	if outer != nil {
		k.Context = outer.Context()
	}
	if outer != nil && r.IntN(3) == 0 {
		k.detach()
	}
	k.patience.OneAttempt = r.rarely() && r.IntN(2) == 0
	if impatient := r.rarely(); impatient && r.IntN(2) == 0 {
		r.limited(k)
	} else if impatient {
		c.After(r.while(), k.cancellable())
	}
	return k
}

// context returns one that may hold its caller up.
func (r *run) context(c *client) *call {
	k := c.newCall(nil)
	if r.rarely() {
		k.preempt = func() time.Duration { return oneOf(r, 0, 0, r.upTo(4*r.latency)) }
	}
	return k
}

func (r *run) limited(k *call) *call {
	k.patience = library.Patience{Wait: r.while()}
	if r.faultEvery > 0 && r.callsLeft > r.calmCalls && len(k.wants) > 1 && r.IntN(4) == 0 {
		// The servers fall silent between two steps of the call, at about its limit.
		k.patience.Wait = 1 + r.upTo(2*r.latency)
		r.after(r.upTo(4*r.latency), func() { r.partition(k.client, 3*lateBy) })
	}
	return k
}

// while is how long an impatient caller waits.
func (r *run) while() time.Duration {
	return 1 + r.upTo(oneOf(r, 2*r.latency, 20*r.latency, time.Second))
}

func (r *run) extend(h *hold, lease time.Duration) {
	ctx := h.client.newCall(nil)
	ctx.preempt = func() time.Duration { return r.upTo(200 * time.Microsecond) } // That is long enough for an Unlock and a hand-over.
	_ = h.scope.Extend(ctx, lease)                                               // The checker sees what comes of it.
}

// work lets time pass under a hold: mostly a little, and now and then more than a lease.
func (r *run) work(c *client) {
	if r.IntN(4000) < r.longWork {
		d := r.upTo(longestLease)
		for r.faultEvery > 0 && r.callsLeft > r.calmCalls && r.IntN(2) == 0 {
			r.after(r.upTo(d/2), r.fault)
		}
		c.Sleep(d)
	} else {
		c.Sleep(r.upTo(100 * time.Microsecond))
	}
}

// use does something under a hold, and sees to it that it is unlocked.
func (r *run) use(h *hold) {
	c := h.client
	if r.forgetful && r.IntN(2) == 0 {
		r.loseUnder(h)
	}
	if h.want.Upgradeable && h.scope.depth() < 4 && r.IntN(3) > 0 {
		r.upgrade(h)
	}
	if r.rarely() && h.scope.depth() < 5 || h.parent != nil && r.IntN(3) == 0 {
		if r.IntN(24) == 0 {
			r.revoke(h)
		} else if r.IntN(100) == 0 {
			r.loseAtOnce(h)
		} else if r.IntN(24) == 0 {
			r.loseUnder(h)
		}
		switch r.IntN(8) {
		case 0:
			r.nest(h)
		case 6:
			r.takeAnother(h)
		case 7:
			if h.want.Mode == store.Write {
				r.downgrade(h)
				return
			}
		case 1: // These race with each other, and with the Unlock.
			for range 2 {
				r.spawn(c, func() { r.work(c); r.nest(h) })
			}
		case 2:
			r.spawn(c, func() { r.nest(h) })
			if c.Sleep(r.upTo(4 * r.latency)); r.IntN(4) == 0 && r.transfer(h) {
				return
			}
		case 3:
			r.spawn(c, func() { r.work(c); r.extend(h, core.MinLease+r.upTo(longestLease-core.MinLease)) })
			c.Sleep(r.upTo(oneOf(r, 0, 4*r.latency)))
		default:
			if r.transfer(h) {
				return
			}
		}
	}
	r.work(c)
	h.unlock()
}

func (r *run) nest(parent *hold) {
	want := core.Want{Lock: parent.want.Lock}
	if want.Mode == store.Semaphore || parent.scope.depth() > 3 {
		return
	}
	if want.Mode == store.Write {
		want.Mode = oneOf(r, store.Read, store.Read, store.Write)
	}
	want.Upgradeable = want.Mode == store.Read && (want.Upgradeable || parent.want.Mode == store.Write) && r.IntN(3) == 0
	if r.rarely() {
		r.addTimes(&want.Terms)
	}
	if h := r.request(parent.client, parent.scope, want).take(); h != nil {
		r.use(h)
	}
}
