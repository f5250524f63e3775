package testbed

import (
	"math"
	"slices"
	"sync"
)

type faultKind int

const (
	dropReply faultKind = iota
	holdRequest
	holdReply
	holdMessages
	reject
	duplicate
	hangUp
	rewrite
)

// A Fault strikes the next matching request that a client sends.
//
// DropReply, HoldReply and Duplicate pass over a request that the server
// answers with NOSCRIPT, and strike the one that does run the script.
type Fault struct {
	proxy     *Proxy
	kind      faultKind
	match     Match
	from      int // the first position in the proxy's log that it applies to
	errorText string
	edit      func(string) string

	caught, released, answered signal

	limit, hits int // guarded by proxy.mu
}

// A Gate is a Fault that keeps what it catches until Release.
type Gate struct{ *Fault }

// DropReply lets the server run a request, drops the reply and closes the
// connection. go-redis then sends the request again.
func (p *Proxy) DropReply(match Match) *Fault { return p.arm(dropReply, match, 1, "") }

// Duplicate has the server run a request twice. The client gets the second reply.
func (p *Proxy) Duplicate(match Match) *Fault { return p.arm(duplicate, match, 1, "") }

// HoldRequest keeps a request from the server, and with it all that follows on
// its connection. Release delivers it even if the client has hung up or was Cut.
// An EVALSHA is caught whether or not the server has the script, so run the
// script once beforehand.
func (p *Proxy) HoldRequest(match Match) *Gate { return &Gate{p.arm(holdRequest, match, 1, "")} }

// HoldReply lets the server run a request, and keeps the reply from the client,
// and with it all that follows on its connection.
func (p *Proxy) HoldReply(match Match) *Gate { return &Gate{p.arm(holdReply, match, 1, "")} }

// Reject answers every matching request with an error, such as "LOADING wait",
// until undo is called. The server does not run them.
func (p *Proxy) Reject(match Match, errorText string) (undo func()) {
	return p.arm(reject, match, math.MaxInt, errorText).Undo
}

// RejectOnce is Reject for the next matching request alone.
func (p *Proxy) RejectOnce(match Match, errorText string) *Fault {
	return p.arm(reject, match, 1, errorText)
}

// HangUp closes every connection on which a matching request comes, as some
// proxies do for a command that they lack. The server does not run it.
func (p *Proxy) HangUp(match Match) *Fault { return p.arm(hangUp, match, math.MaxInt, "") }

// RewriteInfo passes the text of every reply to INFO through edit.
func (p *Proxy) RewriteInfo(edit func(info string) string) *Fault {
	return p.add(&Fault{kind: rewrite, match: Command("info"), limit: math.MaxInt, edit: edit})
}

// Times makes the fault strike n requests in all, instead of one.
func (f *Fault) Times(n int) *Fault {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	f.limit = n
	return f
}

// Times makes the gate catch n requests in all, instead of one.
func (g *Gate) Times(n int) *Gate {
	g.Fault.Times(n)
	return g
}

// Caught closes when the fault first strikes.
func (f *Fault) Caught() <-chan struct{} { return f.caught.done }

// Hits returns how often the fault has struck.
func (f *Fault) Hits() int {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	return f.hits
}

// Undo disarms the fault and lets go of anything it holds. It may be called twice.
func (f *Fault) Undo() {
	p := f.proxy
	p.mu.Lock()
	p.faults = slices.DeleteFunc(p.faults, func(other *Fault) bool { return other == f })
	p.mu.Unlock()
	f.released.fire()
	if f.kind == holdMessages {
		for _, c := range p.connections() {
			c.releaseMessages()
		}
	}
}

// Release sends on what the gate has caught, and it catches no more.
func (g *Gate) Release() { g.Undo() }

// Answered closes when the server has run a request that HoldRequest caught.
func (g *Gate) Answered() <-chan struct{} { return g.answered.done }

func (p *Proxy) arm(kind faultKind, match Match, limit int, errorText string) *Fault {
	return p.add(&Fault{kind: kind, match: match, limit: limit, errorText: errorText})
}

func (p *Proxy) add(f *Fault) *Fault {
	p.needRESP()
	p.mu.Lock()
	defer p.mu.Unlock()
	f.proxy, f.from = p, p.seen
	f.caught, f.released, f.answered = newSignal(), newSignal(), newSignal()
	p.faults = append(p.faults, f)
	return f
}

// claim uses up one strike of the oldest fault of a kind that applies to the
// request at a position in the log. It returns nil if there is none.
func (p *Proxy) claim(kind faultKind, r Request, position int) *Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.faults {
		if f.kind == kind && f.hits < f.limit && position >= f.from && f.match(r) {
			f.hits++
			return f
		}
	}
	return nil
}

// refund gives back a strike that had no effect.
func (f *Fault) refund() {
	f.proxy.mu.Lock()
	defer f.proxy.mu.Unlock()
	f.hits--
}

// A signal is a channel that may be closed more than once.
type signal struct {
	done chan struct{}
	fire func()
}

func newSignal() signal {
	done := make(chan struct{})
	return signal{done, sync.OnceFunc(func() { close(done) })}
}
