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
	if name != "restart" {
		w.troubledUntil = max(w.troubledUntil, w.now+d)
	}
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
		func() { w.pause(w.someClient(), w.while()) },
		func() { w.partition(w.someClient(), w.while()) },
		w.cutSubscriber, w.strikeServer, w.strikeServer,
	}
	if w.hardOnServers && w.IntN(2) == 0 {
		w.strikeServer()
	} else {
		faults[w.IntN(len(faults))]()
	}
}

func (w *weather) delay(p *packet) { w.deliver(p, w.holdUp(p.awaitedBy, w.while())) }
func (w *weather) drop(p *packet)  { w.after(w.holdUp(p.awaitedBy, w.while()), p.lose) }

// holdUp notes that a client, if there is one, is without an answer for d. It returns d.
func (w *weather) holdUp(c *client, d time.Duration) time.Duration {
	if c != nil {
		c.troubles = append(c.troubles, interval{w.now, w.now + d + 4*w.latency})
	}
	return d
}

// duplicate has the client send a request again. If the first copy has not arrived, it is late.
func (w *weather) duplicate(p *packet) {
	if p.kind == request {
		w.traps[request] = &trap{"reorder", func(*packet) bool { return true }, w.delay}
	}
	p.resend()
}

func (w *weather) pause(c *client, d time.Duration) {
	w.strike("pause", w.holdUp(c, d))
	c.pausedUntil = max(c.pausedUntil, w.now+d)
}

func (w *weather) partition(c *client, d time.Duration) {
	w.strike("partition", w.holdUp(c, d))
	w.partitions[c] = w.now + d
}

func (w *weather) cutSubscriber() {
	c, d := w.someClient(), w.while()
	w.strike("cut subscriber", d)
	c.links[w.IntN(len(c.links))].resubscribe(d)
}
