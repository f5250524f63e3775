package testbed

import (
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Proxy stands between clients and one server, and does to their traffic what
// a bad network would. It is safe for concurrent use.
type Proxy struct {
	Addr string

	t          TB
	server     *Server
	target     atomic.Pointer[Server] // where new connections go
	opaque     bool                   // relays bytes without reading them as RESP
	latency    atomic.Int64
	roundTrips atomic.Int64
	closed     chan struct{}
	workers    sync.WaitGroup

	mu       sync.Mutex
	listener net.Listener  // nil while refusing
	healed   chan struct{} // nil unless black-holed
	conns    map[*conn]struct{}
	requests []Request
	seen     int  // requests so far, kept or not
	forget   bool // requests are not kept
	faults   []*Fault
}

// Proxy starts a new proxy to the server. It keeps every request in memory.
// That of a TLS server is a Relay.
func (s *Server) Proxy() *Proxy {
	s.t.Helper()
	return s.newProxy(s.options.TLSConfig != nil)
}

// Relay starts a proxy that does not read what it carries, so it costs little
// CPU and keeps nothing, as a benchmark needs. It has SetLatency, Blackhole,
// Refuse, Heal, Cut, MoveTo, Connections and RoundTrips. Using a method that
// depends on commands or subscribers fails the test.
func (s *Server) Relay() *Proxy {
	s.t.Helper()
	return s.newProxy(true)
}

func (s *Server) newProxy(opaque bool) *Proxy {
	s.t.Helper()
	p := &Proxy{
		Addr:   hostPort(reservePort(s.t)),
		t:      s.t,
		server: s,
		opaque: opaque,
		closed: make(chan struct{}),
		conns:  map[*conn]struct{}{},
	}
	p.target.Store(s)
	s.t.Cleanup(p.close)
	p.Heal()
	return p
}

func (p *Proxy) close() {
	close(p.closed)
	p.Refuse()
	for _, c := range p.connections() {
		c.close()
	}
	p.workers.Wait()
}

func (p *Proxy) options() redis.Options {
	o := p.server.options
	o.Network, o.Addr = "tcp", p.Addr
	return o
}

// URL is Server.URL, by way of the proxy.
func (p *Proxy) URL() string { return urlOf(p.options()) }

// Client is Server.Client, by way of the proxy.
func (p *Proxy) Client(tweak ...func(*redis.Options)) *redis.Client {
	return newClient(p.t, p.options(), tweak)
}

// MoveTo sends new connections to another server, as a managed service's address
// does after a failover. Open ones stay where they are.
func (p *Proxy) MoveTo(s *Server) { p.target.Store(s) }

// SetLatency adds d to each round trip, by delaying all that the server sends.
// Replies that are under way together wait together.
func (p *Proxy) SetLatency(d time.Duration) { p.latency.Store(int64(d)) }

// Blackhole stops traffic both ways, on old and new connections, and closes
// nothing. As in a real partition, Heal delivers what was sent meanwhile, even
// if its sender has hung up. To lose that instead, call Cut before Heal.
func (p *Proxy) Blackhole() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.healed == nil {
		p.healed = make(chan struct{})
	}
}

// Refuse refuses new connections until Heal. Open ones go on: add Cut for an outage.
func (p *Proxy) Refuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		_ = p.listener.Close()
		p.listener = nil
	}
}

// Heal undoes Blackhole and Refuse.
func (p *Proxy) Heal() {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.healed != nil {
		close(p.healed)
		p.healed = nil
	}
	if p.listener != nil || isClosed(p.closed) {
		return
	}
	// A child that was forked just before Refuse has the old socket until its exec.
	Eventually(p.t, patience, "the proxy's port "+p.Addr, func() bool {
		var err error
		p.listener, err = net.Listen("tcp", p.Addr)
		return err == nil
	})
	listener := p.listener
	p.workers.Go(func() { p.accept(listener) })
}

// Cut closes every open connection. What is under way is lost, except for a
// request that HoldRequest has caught.
func (p *Proxy) Cut() {
	for _, c := range p.connections() {
		c.cut()
	}
}

// CutSome is Cut for each connection for which pick reports true.
func (p *Proxy) CutSome(pick func() bool) {
	for _, c := range p.connections() {
		if pick() {
			c.cut()
		}
	}
}

// Connections returns the number of open connections.
func (p *Proxy) Connections() int { return len(p.connections()) }

// RoundTrips returns how often a client has sent something either first on its
// connection or after hearing from the server. A pipeline is one round trip.
func (p *Proxy) RoundTrips() int { return int(p.roundTrips.Load()) }

// Commands returns the requests read from clients so far, in order. That
// includes handshakes, and requests that were then held or rejected.
func (p *Proxy) Commands() []Request {
	p.needRESP()
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.requests)
}

// Forget stops adding to Commands, so that a long run does not fill the memory.
func (p *Proxy) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget = true
}

// Count returns how many of Commands match.
func (p *Proxy) Count(match Match) int {
	n := 0
	for _, r := range p.Commands() {
		if match(r) {
			n++
		}
	}
	return n
}

func (p *Proxy) needRESP() {
	if p.opaque {
		p.t.Fatalf("testbed: the proxy at %s is a relay, which does not see commands", p.Addr)
	}
}

func (p *Proxy) accept(listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		c := newConn(p, client)
		p.mu.Lock()
		if p.listener == listener {
			p.conns[c] = struct{}{}
			p.workers.Go(c.serve)
		} else {
			_ = client.Close()
		}
		p.mu.Unlock()
	}
}

func (p *Proxy) connections() []*conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.conns))
}

// record logs a request and returns its position in the log.
func (p *Proxy) record(r Request) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.forget {
		p.requests = append(p.requests, r)
	}
	p.seen++
	return p.seen - 1
}
