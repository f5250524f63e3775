package sim

import (
	"maps"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

// Most holds are too brief for a fault to find them. These callers have Redis lose data under theirs.

// mostClients keeps newcomers from slowing a run down.
const mostClients = 7

func (r *run) mayLoseData() bool {
	return r.now >= r.steadyAt && r.faultEvery > 0 && r.callsLeft > r.calmCalls
}

// loseAtOnce restarts the only server and has h find out, while its grant may still be handed over.
func (r *run) loseAtOnce(h *hold) {
	if a := r.addresses[0]; len(r.addresses) == 1 && a.primary.lag == nil && r.mayLoseData() {
		if r.IntN(2) == 0 {
			r.restart(a, 0, nil)
		} else {
			r.loseData(a, 0)
		}
		r.extend(h, watchdogLease)
	}
}

// loseUnder has data lost while h works on, often with its client or all clients cut off, and with a rival that is new.
func (r *run) loseUnder(h *hold) {
	if !r.mayLoseData() {
		return
	}
	if a := r.addresses[0]; len(r.addresses) == 1 && a.primary.evicts && r.seed%5 == 0 {
		r.evictBeforeAQueue(h, a)
		return
	}
	a, cutOff := r.someAddress(), oneOf(r, r.pause, r.partition)
	if len(r.addresses) == 1 && a.primary.lag == nil && !a.primary.durable && r.IntN(4) == 0 {
		r.undoExtend(h, a)
		return
	}
	switch r.IntN(4) {
	case 0:
		cutOff(h.client, r.upTo(watchdogLease))
	case 1:
		for _, c := range r.clients {
			r.pause(c, gracePeriod+r.upTo(gracePeriod))
		}
	}
	if len(r.addresses) > 1 && r.IntN(3) == 0 {
		for _, node := range r.addresses { // A minority's loss lets no rival in.
			r.flush(node)
		}
	} else {
		r.loseData(a, r.upTo(20*r.latency))
	}
	if r.IntN(2) == 0 && len(r.clients) < mostClients {
		r.after(r.upTo(40*r.latency), func() { r.newcomer(h.want) })
	}
	if a.primary.evicts && r.IntN(2) == 0 {
		r.after(r.upTo(gracePeriod), func() {
			if !a.primary.down {
				r.evictKey(a, h.want.Key)
			}
		})
	}
	switch r.IntN(6) {
	case 0, 1: // A snapshot is from before this.
		r.spawn(h.client, func() { r.extend(h, longestLease) })
	case 2:
		r.spawn(h.client, func() { r.nest(h) })
	case 3:
		r.abortTransfer(h)
	}
	h.client.Sleep(r.upTo(longestLease))
}

// evictBeforeAQueue evicts h's key while a rival waits. The ask of a second rival then passes the lock to the first by message.
func (r *run) evictBeforeAQueue(h *hold, a *address) {
	want := core.Want{Lock: h.want.Lock}
	if want.Mode == store.Read {
		want.Mode, want.Upgradeable = store.Write, false
	}
	contend := func(c *client) {
		r.spawn(c, func() {
			if rival := c.newCall(nil, want).take(); rival != nil {
				rival.unlock()
			}
		})
	}
	contend(r.someClient())
	h.client.Sleep(20 * r.latency)
	if r.mayLoseData() && !a.primary.down {
		r.evictKey(a, h.want.Key)
		contend(r.someClient())
	}
	h.client.Sleep(r.upTo(lockDelay))
}

// undoExtend has the only server go back to a snapshot from before h's lease was made longer.
func (r *run) undoExtend(h *hold, a *address) {
	snapshot := maps.Clone(a.primary.data)
	r.strike("snapshot", serviceTime/4)
	r.steadyAt = r.now + serviceTime // No other fault may strike the server before the restart.
	r.extend(h, longestLease)
	r.restart(a, r.upTo(20*r.latency), snapshot)
	h.client.Sleep(r.upTo(longestLease))
}

// newcomer starts a client that has never met the servers, and has it ask for a lock that somebody wants.
func (r *run) newcomer(want core.Want) {
	guarded := r.guard > 0 || r.IntN(2) == 0
	c := r.addClient(r.drifting(), false, guarded, r.upTo)
	r.see(map[bool]string{true: "newcomer", false: "newcomer with no guard"}[guarded], 1)
	// If it has come and gone before a fenced holder reclaims, only its token tells of it.
	leavesAToken := want.Fenced && !guarded
	want.Upgradeable, want.Terms = false, core.Terms{Fenced: want.Mode != store.Semaphore && (r.IntN(2) == 0 || leavesAToken)}
	if want.Mode == store.Read {
		want.Mode = store.Write
	}
	r.spawn(c, func() {
		if h := c.newCall(nil, want).take(); h != nil {
			if !guarded && !leavesAToken && r.IntN(2) == 0 {
				r.loseUnnoticed(h)
			} else if !leavesAToken {
				c.Sleep(r.upTo(oneOf(r, r.latency, watchdogLease)))
			}
			h.unlock()
		}
	})
}

// loseUnnoticed has data lost under a client that makes no checks, and another of its callers ask for the same lock.
func (r *run) loseUnnoticed(h *hold) {
	c := h.client
	c.Sleep(r.upTo(lockDelay))
	if r.now >= r.steadyAt {
		r.loseData(r.someAddress(), 0)
	}
	r.spawn(c, func() {
		if second := c.newCall(nil, h.want).take(); second != nil {
			r.work(c)
			second.unlock()
		}
	})
	c.Sleep(r.upTo(watchdogLease))
}
