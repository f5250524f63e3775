package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/redlatch/redlatch/test/sim/model"
)

// This file has the faults that strike servers.

func (w *weather) strikeServer() {
	a, d := w.someAddress(), w.while()
	switch s := a.primary; {
	case w.now < w.steadyAt:
	case w.IntN(5) == 0:
		w.strike("full server", d)
		s.full = true
		w.after(d, func() { s.full = false })
	case w.IntN(8) == 0:
		w.strike("script flush", 0)
		clear(s.scripts)
	case len(s.feeds) == 0 || w.IntN(4) == 0:
		w.loseData(a, d)
	case w.IntN(3) == 0:
		w.strike("stalled replica", d)
		f := s.feeds[w.IntN(len(s.feeds))]
		s.stall(f)
		w.steadyAt = w.now + d + 1
		w.after(d, func() {
			f.stalled = false
			s.replay(f, s.offset)
		})
	default:
		// A replica falls behind for a moment, and then takes over.
		lag, f := w.upTo(20*time.Millisecond), s.feeds[w.IntN(len(s.feeds))]
		if len(s.feeds) > 1 {
			w.see("failover to the slower replica", 1)
			lag = w.upTo(10 * lag)
		}
		w.strike("lag", lag)
		s.stall(f)
		w.steadyAt = w.now + lag + 1
		w.after(lag, func() { w.failOver(a, f, d) })
	}
}

// loseData has a primary lose some or all of its keys. If it restarts, it is down for d.
func (w *weather) loseData(a *address, d time.Duration) {
	switch s := a.primary; {
	case s.evicts && w.IntN(2) == 0:
		w.evict(a, w.IntN(4)*w.IntN(4))
	case len(s.feeds) > 0 || w.IntN(4) == 0:
		w.flush(a)
	case s.durable && w.IntN(2) == 0:
		w.see("restart that loses nothing", 1)
		w.restart(a, d, s.data)
	case !s.durable && w.IntN(2) == 0:
		age, snapshot := w.while()/4, maps.Clone(s.data)
		w.strike("snapshot", age)
		w.steadyAt = w.now + age + 1
		w.after(age, func() { w.restart(a, d, snapshot) })
	default:
		w.restart(a, d, nil)
	}
}

func (w *weather) flush(a *address) {
	w.strike("flush", w.longestWait())
	a.primary.flushes++
	w.delete(a.primary, a.primary.data.Keys(a.primary.ms())...)
	w.lostData(a, deletion, w.now)
}

func (w *weather) delete(s *server, keys ...string) {
	s.delete(keys...)
	for _, key := range keys {
		w.deletedAt[[2]string{s.name, key}] = w.now
	}
}

// longestWait is for how long after a loss of data nothing may be granted.
func (w *weather) longestWait() time.Duration { return max(w.guard, watchdogLease) + gracePeriod }

// evict takes some key, and then more at short intervals. The marker is as likely as any other.
func (w *weather) evict(a *address, more int) {
	s := a.primary
	if keys := s.data.Keys(s.ms()); len(keys) > 0 && !s.down {
		w.evictKey(a, keys[w.IntN(len(keys))])
	}
	if more > 0 {
		pause := w.upTo(lockDelay)
		w.steadyAt = max(w.steadyAt, w.now+pause+1)
		w.after(pause, func() { w.evict(a, more-1) })
	}
}

func (w *weather) evictKey(a *address, key string) {
	w.strike("eviction", w.longestWait())
	a.primary.evicted++
	w.delete(a.primary, key)
	w.lostData(a, deletion, w.now)
}

// restart replaces a server after d with one that has the given data, or none.
func (w *weather) restart(a *address, d time.Duration, data model.Data) {
	w.strike("restart", d+w.longestWait())
	old, began := a.primary, w.now
	old.down, w.steadyAt = true, w.now+d+1
	if len(w.addresses) > 1 {
		w.outages = append(w.outages, interval{began, began + d})
	}
	w.after(d, func() {
		s := w.newServer(old.clock)
		a.primary = s
		switch {
		case data == nil:
			w.lostData(a, emptyRestart, began)
		case old.durable:
			s.data = data
		default:
			s.data, s.formerID = data, old.replicationID // Redis 7 takes that from the snapshot.
			w.lostData(a, snapshotRestart, began)
		}
		w.moveSubscribers(a)
	})
}

// failOver moves the address to a replica. The old primary stays up for d, and serves the
// connections that it has. Then it becomes a replica.
func (w *weather) failOver(a *address, promoted *feed, d time.Duration) {
	w.strike("failover", d+w.longestWait())
	old, next := a.primary, promoted.replica
	old.detach(promoted)
	w.servers++
	next.isReplica, next.formerID, next.replicationID = false, old.replicationID, replicationIDOf(w.servers)
	a.primary, w.failedOver = next, true
	// Grants by message are not acknowledged for a waiter that last asked before the primary had a
	// replica. That is outside the promise, so the next failover waits until such asks have lapsed.
	w.steadyAt = w.now + d + watchdogLease

	// Another replica goes on acknowledging the old primary's writes until it is told of the new one. That
	// is covered for a few seconds, and only for clients that saw both replicas.
	var told time.Duration
	if !slices.ContainsFunc(w.clients, func(c *client) bool { return !promoted.seenBy[c] }) {
		told = min(d, 4*time.Second)
	}
	follow := func() {
		for _, f := range old.feeds {
			old.detach(f)
			next.attach(f.replica)
		}
	}
	if told == 0 {
		follow()
	}
	w.after(told, follow)
	w.after(d+1, func() {
		next.attach(old)
		w.moveSubscribers(a)
	})
}

func (w *weather) moveSubscribers(a *address) {
	for _, c := range w.clients {
		for _, l := range c.links {
			if l.address == a {
				l.resubscribe(w.latency)
			}
		}
	}
}

// addReplica gives a's primary a replica, on the same clock.
func (w *weather) addReplica(a *address) {
	replica := w.newServer(a.primary.clock)
	a.primary.attach(replica)
	for _, s := range []*server{a.primary, replica} {
		s.lag = func() time.Duration { return w.upTo(w.latency) }
	}
}
