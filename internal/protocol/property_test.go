package protocol

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const (
	key     = "lock"
	counter = "redisson_lock_token:{lock}"

	// The model's time passes in steps of two seconds, and leases are odd. So real
	// time changes nothing until nearly a second of it has gone, and a trial ends
	// before that, however few steps a loaded machine has allowed it.
	stride    = 2
	timeLimit = 900 * time.Millisecond
	rounding  = 50 * time.Millisecond
)

var leases = []time.Duration{3 * time.Second, 5 * time.Second, 9 * time.Second}

// A scenario says what its trials are made of.
type scenario struct {
	modes  []Mode
	claims int
	asks   []Flags // those that an acquire may have
	verbs  []Verb  // besides Acquire, Renew and Release
}

var (
	unqueued = []Flags{0}
	queued   = []Flags{Waits | Queues, Waits | Queues, Waits | Queues, Waits | Queues | Listens, 0, Cuts}
	allModes = []Mode{Mutex, Read, Write, Semaphore}
)

func TestMutexFollowsTheModel(t *testing.T) {
	scenario{modes: []Mode{Mutex}, claims: 3, asks: unqueued, verbs: []Verb{Force}}.check(t)
}

func TestReadWriteLockFollowsTheModel(t *testing.T) {
	scenario{modes: []Mode{Read, Read, Write}, claims: 6, asks: unqueued, verbs: []Verb{Acquire, Force}}.check(t)
}

// The script looks at only a sample of so many.
func TestManyReadersFollowTheModel(t *testing.T) {
	scenario{modes: []Mode{Read}, claims: 24, asks: unqueued, verbs: []Verb{Acquire, Acquire, Acquire, Renew}}.check(t)
}

func TestSemaphoreFollowsTheModel(t *testing.T) {
	scenario{modes: []Mode{Semaphore}, claims: 5, asks: unqueued, verbs: []Verb{Force}}.check(t)
}

func TestQueueFollowsTheModel(t *testing.T) {
	for name, modes := range map[string][]Mode{"mutex": {Mutex}, "read-write": {Read, Write}, "semaphore": {Semaphore}, "mixed": allModes} {
		t.Run(name, scenario{modes: modes, claims: 5, asks: queued, verbs: []Verb{Acquire}}.check)
	}
}

func TestTokensRise(t *testing.T) {
	asks := []Flags{Token, Token, Token | Waits | Queues, Token | Permanent, 0}
	scenario{modes: []Mode{Mutex, Write}, claims: 3, asks: asks, verbs: []Verb{Fence}}.check(t)
}

func TestTransferAndResumeFollowTheModel(t *testing.T) {
	scenario{modes: allModes, claims: 2, asks: queued, verbs: []Verb{Resume, Resume}}.check(t)
}

func (sc scenario) check(t *testing.T) {
	s := startServer(t)
	succeeded := map[Verb]bool{}
	rapid.Check(t, func(t *rapid.T) {
		s.reset(t)
		tr := &trial{scenario: sc, t: t, server: s, model: model{holders: map[string]*holding{}}, succeeded: succeeded}
		tr.play()
	})
	for _, verb := range sc.allVerbs() {
		if !t.Failed() && !succeeded[verb] {
			t.Errorf("no %s ever succeeded", verb)
		}
	}
}

func (sc scenario) allVerbs() []Verb { return append([]Verb{Acquire, Release, Renew}, sc.verbs...) }

// A trial is one run of calls on one lock, against the server and the model.
type trial struct {
	scenario
	t         *rapid.T
	server    *server
	model     model
	succeeded map[Verb]bool

	contenders []*Claim
	heirs      []*Claim // they resume, and never acquire
	sent       []Op

	floor     int64 // the next token must be above it
	byClock   int64 // the highest token that the server's clock has passed
	permanent bool
}

func draw[T any](t *rapid.T, label string, from ...T) T {
	return rapid.SampledFrom(from).Draw(t, label)
}

func (tr *trial) play() {
	t := tr.t
	owner := func(n int) string { return fmt.Sprintf("00000000-0000-4000-8000-000000000000:%d:1@host", n) }
	for i := range tr.claims {
		l := Lock{Key: key, Mode: draw(t, "mode", tr.modes...)}
		if l.Mode == Semaphore {
			l.Permits, l.Limit = draw(t, "permits", 1, 1, 2, 3), draw(t, "limit", 3, 3, 3, 3, 4)
		}
		tr.contenders = append(tr.contenders, NewClaim(l, owner(i)))
		if slices.Contains(tr.verbs, Resume) {
			tr.heirs = append(tr.heirs, NewClaim(l, owner(100+i)), NewClaim(l, owner(200+i)))
		}
	}

	began := time.Now()
	for range 30 {
		switch rapid.IntRange(0, 9).Draw(t, "event") {
		case 8:
			tr.server.age(t, stride*time.Second)
			tr.model.age(stride)
		case 7:
			if slices.Contains(tr.verbs, Fence) {
				must(t, tr.server.Del(tr.server.ctx, counter).Err())
				tr.floor, tr.permanent = tr.byClock, false
			}
		}
		var ops []Op
		for range rapid.IntRange(1, 3).Draw(t, "batch") {
			ops = append(ops, tr.next())
		}
		replies, immortal := tr.server.run(t, append(ops, Op{Verb: Inspect, Claim: tr.contenders[0]})...)
		if time.Since(began) > timeLimit {
			return
		}
		for i, op := range ops {
			tr.compareReply(op, replies[i])
		}
		tr.compareState(replies[len(ops)], immortal)
	}
	tr.compareGrants()

	tr.server.age(t, slices.Max(leases)+time.Second)
	left, err := tr.server.Keys(tr.server.ctx, "*").Result()
	if must(t, err); slices.ContainsFunc(left, func(k string) bool { return k != counter }) {
		t.Fatalf("keys outlive every lease: %q", left)
	}
}

// next returns a new call, or a copy of any earlier one. Nothing keeps a
// claim's calls in a sensible order.
func (tr *trial) next() Op {
	t := tr.t
	if len(tr.sent) > 0 && draw(t, "again", false, false, true) {
		return tr.sent[len(tr.sent)-1-rapid.IntRange(0, len(tr.sent)-1).Draw(t, "back")]
	}
	anyone := slices.Concat(tr.contenders, tr.heirs)
	claim := func(from []*Claim) *Claim { return from[rapid.IntRange(0, len(from)-1).Draw(t, "claim")] }
	op := Op{Verb: draw(t, "verb", tr.allVerbs()...), Claim: claim(anyone), Count: 1}
	switch op.Verb {
	case Acquire:
		op.Claim, op.Number = claim(tr.contenders), int64(len(tr.sent))
		op.Lease, op.Flags = draw(t, "lease", leases...), draw(t, "flags", tr.asks...)
	case Renew:
		op.Lease, op.Count = draw(t, "lease", append(leases, 0)...), draw(t, "count", 1, 2, 3)
		if op.Claim.Mode == Write {
			if op.Reads = draw(t, "reads", 0, 1, 2); op.Reads > 0 {
				op.Count-- // at zero it is a downgrade
			}
		}
		if i := slices.Index(tr.contenders, op.Claim); i >= 0 && len(tr.heirs) > 0 && draw(t, "transfer", false, true) {
			op.Flags, op.From, op.Count, op.Reads = Transfers, tr.heirs[2*i].Owner, 1, 0
		}
	case Release:
		op.Lease, op.Flags = draw(t, "keep", 0, 0, 0, 0, leases[0]), draw(t, "flags", 0, 0, 0, Silent)
	case Resume:
		op.Claim, op.Lease = claim(tr.heirs), draw(t, "lease", leases...)
		op.From = claim(slices.DeleteFunc(anyone, func(c *Claim) bool { return c == op.Claim || c.Lock != op.Claim.Lock })).Owner
	case Fence: // another node's token, which may be far ahead of this one's clock
		op.Number = draw[int64](t, "token", 1, 1<<52, 1<<52+1000)
	}
	tr.sent = append(tr.sent, op)
	return op
}

func (tr *trial) compareReply(op Op, got Reply) {
	t := tr.t
	t.Logf("%ds: %s", tr.model.now, describe(op))
	if want := tr.model.apply(op); got.Outcome != want {
		t.Fatalf("got %+v, want outcome %d", got, want)
	}
	if got.Outcome != OK {
		return
	}
	tr.succeeded[op.Verb] = true
	if op.Verb == Fence {
		tr.floor = max(tr.floor, op.Number)
	} else if op.Flags&Token != 0 {
		if got.Number <= tr.floor {
			t.Fatalf("got token %d after %d", got.Number, tr.floor)
		}
		if tr.floor = got.Number; got.Number < 1<<52 {
			tr.byClock = got.Number
		}
		tr.permanent = tr.permanent || op.Flags&Permanent != 0
	}
}

func (tr *trial) compareState(inspected Reply, immortal []string) {
	t, m, status := tr.t, &tr.model, inspected.Status
	must(t, inspected.Err)
	if len(status.Holders) != len(m.holders) || status.Waiters != m.waiters() {
		t.Fatalf("got %+v, want %d holders and %d waiters", status, len(m.holders), m.waiters())
	}
	for _, got := range status.Holders {
		want := m.holders[got.Owner]
		if want == nil || want.count != got.Count || string(want.Mode) != status.State {
			t.Fatalf("got %s holder %+v, want %+v", status.State, got, want)
		}
		left := time.Duration(want.until-m.now) * time.Second
		if min(got.Left, status.Left) < left-timeLimit-rounding || got.Left > left+rounding {
			t.Fatalf("%s has %v left and its key %v, want %v", got.Owner, got.Left, status.Left, left)
		}
	}
	var want []string
	if tr.permanent {
		want = []string{counter}
	}
	if !slices.Equal(immortal, want) {
		t.Fatalf("the keys without a TTL are %q, want %q", immortal, want)
	}
}

func (tr *trial) compareGrants() {
	var got []string
	for _, message := range tr.server.messages(tr.t) {
		i := strings.LastIndexByte(message, ' ')
		grant, ok := ParseGrant(message[:i])
		if !ok || grant.Lease != liveness*time.Second {
			tr.t.Fatalf("the message %q does not promise %d s from its ask", message, liveness)
		}
		got = append(got, fmt.Sprint(grant.Seq, message[i:]))
	}
	if !slices.Equal(got, tr.model.grants) {
		tr.t.Fatalf("got grants %q, want %q", got, tr.model.grants)
	}
}
