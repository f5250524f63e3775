package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/test/sim/model"
)

// A Case is a small world: one server, and clients whose callers each lock and unlock once.
type Case struct {
	Clients [][]Caller
	// Faults is the most that one run has. A fault loses a packet, has a request sent again,
	// or holds up a packet, a caller or a whole client for longer than a lease.
	Faults int
	// Coarse has an answer, a message or a subscription arrive as soon as it is sent, unless a
	// fault strikes it. What is left to order is the callers' moves and the requests.
	Coarse bool
}

// A Caller is what one goroutine does.
type Caller struct {
	Want core.Want
	// Cancels gives up at any moment.
	Cancels bool
	// Nests has a second goroutine re-enter the hold, at any moment after it has begun.
	Nests bool
}

// Coverage says how much Explore has tried.
type Coverage struct{ States, Runs int }

// Explore tries every order in which the case's packets can arrive and its callers can move,
// with every choice of faults. Otherwise time passes only when nothing is on its way.
//
// The engine cannot be copied, so each run starts afresh and repeats the choices that lead to
// a branch that is still untried. It ends at a state that has been seen: the same time, data
// and packets, and clients whose memory has the same shape and content.
func Explore(lua *model.Interpreter, c Case) (Coverage, error) {
	s := &search{Case: c, lua: newMemo(lua), seen: make(map[uint64]struct{}), seed: maphash.MakeSeed()}
	for runs := 1; ; runs++ {
		if violation := s.run(nil); violation != nil {
			var trace bytes.Buffer
			_ = s.run(&trace) // The same path gives the same violation.
			return Coverage{len(s.seen), runs}, fmt.Errorf("%w\n%s", violation, &trace)
		}
		if !s.nextBranch() {
			return Coverage{len(s.seen), runs}, nil
		}
	}
}

// A search is a walk through the tree of choices, depth first.
type search struct {
	Case
	lua  evaluator
	path []choice
	seen map[uint64]struct{}
	seed maphash.Seed
}

type choice struct{ taken, of int }

func (s *search) nextBranch() bool {
	for len(s.path) > 0 {
		last := &s.path[len(s.path)-1]
		if last.taken++; last.taken < last.of {
			return true
		}
		s.path = s.path[:len(s.path)-1]
	}
	return false
}

// A branch is one run of a search, and its medium.
type branch struct {
	*world
	search   *search
	onTheWay []pendingPacket
	heldUp   []pendingPacket
	warmed   int
}

type pendingPacket struct {
	*packet
	id uint64
}

func (b *branch) pick(int) int { return 0 } // There is one server, so all connections are alike.

func (b *branch) carry(p *packet) {
	// The packets are kept in an order that does not depend on when they were sent.
	pending := pendingPacket{p, maphash.String(b.search.seed, p.describe())}
	i, _ := slices.BinarySearchFunc(b.onTheWay, pending, func(x, y pendingPacket) int { return cmp.Compare(x.id, y.id) })
	b.onTheWay = slices.Insert(b.onTheWay, i, pending)
}

func (s *search) run(trace io.Writer) *Violation {
	b := &branch{search: s}
	b.world = newWorld(s.lua, b, trace)
	defer b.close()
	b.setUp()
	for depth := 0; b.settle(); depth++ {
		moves := b.moves()
		if depth == len(s.path) {
			state := b.fingerprint()
			if _, seen := s.seen[state]; seen {
				return nil
			}
			s.seen[state], s.path = struct{}{}, append(s.path, choice{of: len(moves)})
		}
		b.make(moves[s.path[depth].taken])
		b.check()
	}
	b.checkReleased()
	b.checkQuiet(b.clients, b.callers, longestLease)
	return b.violation
}

// settle runs what needs no choice, and reports whether there is one to make.
func (b *branch) settle() bool {
	b.runUntil(b.now, always)
	b.runUntil(b.calmSince+serviceTime, func() bool { return len(b.onTheWay) == 0 })
	b.runUntil(b.now, always)
	return b.violation == nil && len(b.onTheWay) > 0
}

// longerThanALease is how long a fault holds things up.
const longerThanALease = watchdogLease + 100*time.Millisecond

// A move is one thing that can happen next.
type move struct {
	packet int // its index
	what   string
	happen func()
}

const arrives = "arrives"

func (b *branch) moves() (moves []move) {
	prompt := slices.IndexFunc(b.onTheWay, func(p pendingPacket) bool { return b.search.Coarse && p.kind != request && p.kind != impulse })
	for i, p := range b.onTheWay {
		if prompt >= 0 && i != prompt {
			continue
		}
		if i > 0 && p.id == b.onTheWay[i-1].id {
			continue // Equal packets have equal moves.
		}
		moves = append(moves, move{i, arrives, p.arrive})
		if b.Faults == b.search.Faults {
			continue
		}
		moves = append(moves, move{i, "is held up", func() { b.holdUp(p) }})
		if p.lose != nil {
			moves = append(moves, move{i, "is lost", p.lose})
		}
		if p.resend != nil {
			moves = append(moves, move{i, "is sent again", p.resend})
		}
		if p.to != nil {
			moves = append(moves, move{i, "finds its client paused", func() {
				p.to.pausedUntil = b.now + longerThanALease
				b.holdUp(p)
			}})
		}
	}
	return moves
}

func (b *branch) make(m move) {
	p := b.onTheWay[m.packet]
	b.onTheWay = slices.Delete(b.onTheWay, m.packet, m.packet+1)
	if b.trace != nil {
		b.logf("%s: %s", m.what, p.describe())
	}
	if m.what != arrives {
		b.Faults++
	}
	if m.what == arrives && p.to != nil && b.now < p.to.pausedUntil {
		b.holdUntil(p, p.to.pausedUntil)
	} else {
		m.happen()
	}
}

func (b *branch) holdUp(p pendingPacket) { b.holdUntil(p, b.now+longerThanALease) }

func (b *branch) holdUntil(p pendingPacket, until time.Duration) {
	b.calmSince = max(b.calmSince, until)
	b.heldUp = append(b.heldUp, p)
	b.after(until-b.now, func() {
		b.heldUp = slices.DeleteFunc(b.heldUp, func(other pendingPacket) bool { return other.packet == p.packet })
		b.carry(p.packet)
	})
}

func (b *branch) fingerprint() uint64 {
	f := fingerprint{visited: make(map[visit]int)}
	f.SetSeed(b.search.seed)
	server := b.addresses[0].primary
	server.data.Hash(&f.Hash, server.ms())
	maphash.WriteComparable(&f.Hash, [...]int64{int64(b.now), int64(b.calmSince), int64(b.Faults), int64(len(b.heldUp)), b.tokens["a"]})
	for _, p := range slices.Concat(b.onTheWay, b.heldUp) {
		f.number(int64(p.id))
	}
	for _, c := range b.clients {
		f.add(reflect.ValueOf([]any{c.library.Engine, c.owners, c.requests, c.pausedUntil}))
		for _, sub := range c.links[0].listening {
			maphash.WriteComparable(&f.Hash, [...]bool{sub.server != nil, sub.told})
		}
	}
	return f.Sum64()
}

// setUp makes the clients. Each has used the server before the search begins, so that the
// search does not spend its time on the order of their introductions.
func (b *branch) setUp() {
	b.addAddress(clock{1})
	for _, callers := range b.search.Clients {
		// No fault here loses data, and the guard's checks would only multiply the states.
		c := b.addClient(clock{1}, false, false, func(upTo time.Duration) time.Duration { return upTo / 2 })
		for _, caller := range callers {
			b.spawn(c, func() {
				want := core.Want{Lock: caller.Want.Lock}
				want.Key = fmt.Sprint("warm", b.warmed)
				b.warmed++
				c.tryCall(nil, want).take().unlock()
			})
		}
	}
	for b.runUntil(0, always); b.callers > 0; b.runUntil(b.now, always) {
		if len(b.onTheWay) > 0 {
			b.make(move{0, arrives, b.onTheWay[0].arrive})
		} else {
			b.next(time.Second)
		}
	}
	for i, callers := range b.search.Clients {
		for _, caller := range callers {
			b.spawn(b.clients[i], func() { b.call(b.clients[i], fmt.Sprint(caller), caller) })
		}
	}
}

// atAnyMoment makes f one of the moves to choose from.
func (b *branch) atAnyMoment(c *client, what string, f func()) {
	b.carry(&packet{kind: impulse, to: c, arrive: f, describe: func() string { return c.name + " " + what }})
}

// hesitate blocks a caller until the search lets it go on.
func (b *branch) hesitate(c *client, what string) {
	b.atAnyMoment(c, what, c.waker())
	b.block()
}

func (b *branch) call(c *client, name string, caller Caller) {
	b.hesitate(c, name+" locks")
	k := c.newCall(nil, caller.Want)
	if caller.Cancels {
		b.atAnyMoment(c, name+" cancels", k.cancellable())
	}
	h := k.take()
	if h == nil {
		return
	}
	if name += " as " + h.owner(); caller.Nests {
		b.spawn(c, func() {
			b.hesitate(c, name+" nests")
			if inner := c.tryCall(h.scope, core.Want{Lock: caller.Want.Lock}).take(); inner != nil {
				b.hesitate(c, name+" unlocks inside")
				inner.unlock()
			}
		})
	}
	b.hesitate(c, name+" unlocks")
	h.unlock()
}
