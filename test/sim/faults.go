package sim

import (
	"math/rand/v2"
	"time"
)

// A weather is the medium of a seeded run, and brings its faults.
type weather struct {
	// hardOnServers makes most faults strike servers, since some bugs take several in a row.
	hardOnServers bool

	*rand.Rand
	*world
	latency time.Duration // the most, one way, in calm
	// traps are faults that wait for the next packet of a kind.
	traps [impulse]*trap
	// partitions say until when nothing reaches a client.
	partitions map[*client]time.Duration
	// steadyAt is when the servers may next be struck.
	steadyAt time.Duration
}

type trap struct {
	name   string
	fits   func(*packet) bool
	spring func(*packet)
}

func (w *weather) pick(n int) int { return w.IntN(n) }

func (w *weather) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d) + 1)) }

// while returns the length of a fault: as often milliseconds as seconds.
func (w *weather) while() time.Duration {
	return w.upTo([]time.Duration{5 * time.Millisecond, 200 * time.Millisecond, 1500 * time.Millisecond, longestLease}[w.IntN(4)])
}

// drifting returns a clock that is off by up to half a percent.
func (w *weather) drifting() clock { return clock{[]float64{0.995, 1, 1.005}[w.IntN(3)]} }

func (w *weather) carry(p *packet) {
	if t := w.traps[p.kind]; t != nil && t.fits(p) {
		w.traps[p.kind] = nil
		w.strike(t.name, longestLease)
		t.spring(p)
		return
	}
	w.deliver(p, w.latency/4+w.upTo(w.latency*3/4))
}

func (w *weather) deliver(p *packet, after time.Duration) {
	e := &event{run: p.arrive}
	if p.to != nil {
		e.process, after = p.to.process, after+max(w.partitions[p.to]-w.now, 0)
	}
	w.schedule(e, after)
}

// strike records a fault that is over within d.
func (w *weather) strike(name string, d time.Duration) {
	w.logf("FAULT: %s", name)
	w.Faults++
	w.see(name, 1)
	w.calmSince = max(w.calmSince, w.now+d)
}

func (w *weather) someClient() *client   { return w.clients[w.IntN(len(w.clients))] }
func (w *weather) someAddress() *address { return w.addresses[w.IntN(len(w.addresses))] }

// fault brings one about, unless the one that it draws cannot happen now.
func (w *weather) fault() {
	kind := packetKind(w.IntN(int(subscription)))
	faults := []func(){
		func() { w.traps[kind] = &trap{"delay", func(*packet) bool { return true }, w.delay} },
		func() { w.traps[kind] = &trap{"drop", func(p *packet) bool { return p.lose != nil }, w.drop} },
		func() {
			w.traps[kind%message] = &trap{"duplicate", func(p *packet) bool { return p.resend != nil }, w.duplicate}
		},
		w.pause, w.partition, w.cutSubscriber, w.strikeServer, w.strikeServer,
	}
	if w.hardOnServers && w.IntN(2) == 0 {
		w.strikeServer()
	} else {
		faults[w.IntN(len(faults))]()
	}
}

func (w *weather) delay(p *packet) { w.deliver(p, w.while()) }
func (w *weather) drop(p *packet)  { w.after(w.while(), p.lose) }

// duplicate has the client send a request again. If the first copy has not arrived, it is late.
func (w *weather) duplicate(p *packet) {
	if p.kind == request {
		w.traps[request] = &trap{"reorder", func(*packet) bool { return true }, w.delay}
	}
	p.resend()
}

func (w *weather) pause() {
	c, d := w.someClient(), w.while()
	w.strike("pause", d)
	c.pausedUntil = max(c.pausedUntil, w.now+d)
}

func (w *weather) partition() {
	c, d := w.someClient(), w.while()
	w.strike("partition", d)
	w.partitions[c] = w.now + d
}

func (w *weather) cutSubscriber() {
	c, d := w.someClient(), w.while()
	w.strike("cut subscriber", d)
	c.links[w.IntN(len(c.links))].resubscribe(d)
}

func (w *weather) strikeServer() {
	a, d := w.someAddress(), w.while()
	switch s := a.primary; {
	case w.now < w.steadyAt:
	case w.IntN(4) == 0:
		w.strike("full server", d)
		s.full = true
		w.after(d, func() { s.full = false })
	case w.IntN(8) == 0:
		w.strike("script flush", 0)
		clear(s.scripts)
	case s.replica == nil:
		w.restart(a, d)
	case w.IntN(3) == 0:
		w.strike("stalled replica", d)
		s.stalled, w.steadyAt = true, w.now+d+1
		w.after(d, func() {
			s.stalled = false
			s.replay(s.offset)
		})
	default:
		// The replica falls behind for a moment, and then takes over.
		lag := w.upTo(20 * time.Millisecond)
		s.stalled, w.steadyAt = true, w.now+lag+1
		w.after(lag, func() { w.failOver(a, d) })
	}
}

// restart replaces a server with an empty one, which is down for d.
func (w *weather) restart(a *address, d time.Duration) {
	w.strike("restart", d+w.guard)
	old := a.primary
	old.down, w.steadyAt = true, w.now+d+1
	w.after(d, func() {
		if a.primary = w.newServer(old.clock); len(w.addresses) == 1 {
			w.amnesia++
		}
		w.moveSubscribers(a)
	})
}

// failOver moves the address to the replica. The old primary stays up for d, and serves the
// connections that it has. Then it becomes the replica.
func (w *weather) failOver(a *address, d time.Duration) {
	w.strike("failover", d)
	old, next := a.primary, a.primary.replica
	old.replica, old.log = nil, nil
	w.servers++
	next.isReplica, next.stalled, next.formerReign, next.reign = false, false, old.reign, reignOf(w.servers)
	a.primary = next
	// Grants by message are not acknowledged for a waiter that last asked before the primary had a
	// replica. That is outside the promise, so the next failover waits until such asks have lapsed.
	w.steadyAt = w.now + d + watchdogLease
	w.after(d, func() {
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
		s.replicate = func() {
			offset, attachment := s.offset, s.attachments
			w.after(w.upTo(w.latency), func() {
				if s.attachments == attachment {
					s.replay(offset)
				}
			})
		}
	}
}
