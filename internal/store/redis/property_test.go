package redis

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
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
	modes  []store.Mode
	claims int
	asks   []flags // those that an acquire may have
	verbs  []verb  // besides Acquire, Renew and Release
	// counts is true if the model follows the token counter, which it cannot where tokens go by message.
	// Reclaims then have tokens, and releases give tokens back.
	counts bool
}

var (
	unqueued = []flags{0}
	queued   = []flags{waits | queues, waits | queues, waits | queues | expectsToWait, waits | queues | listens, 0, skipQueue}
	allModes = []store.Mode{store.Mutex, store.Read, store.Write, store.Semaphore}
)

func TestMutexFollowsTheModel(t *testing.T) {
	scenario{modes: []store.Mode{store.Mutex}, claims: 3, asks: unqueued, verbs: []verb{verbForce}}.check(t)
}

func TestReadWriteLockFollowsTheModel(t *testing.T) {
	scenario{modes: []store.Mode{store.Read, store.Read, store.Write}, claims: 6, asks: unqueued, verbs: []verb{verbAcquire, verbForce}}.check(t)
}

// The script looks at only a sample of so many.
func TestManyReadersFollowTheModel(t *testing.T) {
	scenario{modes: []store.Mode{store.Read}, claims: 24, asks: unqueued, verbs: []verb{verbAcquire, verbAcquire, verbAcquire, verbRenew}}.check(t)
}

func TestSemaphoreFollowsTheModel(t *testing.T) {
	scenario{modes: []store.Mode{store.Semaphore}, claims: 5, asks: unqueued, verbs: []verb{verbForce}}.check(t)
}

func TestQueueFollowsTheModel(t *testing.T) {
	for name, modes := range map[string][]store.Mode{"mutex": {store.Mutex}, "read-write": {store.Read, store.Write}, "semaphore": {store.Semaphore}, "mixed": allModes} {
		t.Run(name, scenario{modes: modes, claims: 5, asks: queued, verbs: []verb{verbAcquire, verbTouch}}.check)
	}
}

func TestTokensRise(t *testing.T) {
	asks := []flags{fenced, fenced | block, fenced | waits | queues, fenced | waits | queues | block | byMessage, fenced | permanent, 0}
	scenario{modes: []store.Mode{store.Mutex, store.Write}, claims: 3, asks: asks, verbs: []verb{verbFence}}.check(t)
}

func TestTransferAndResumeFollowTheModel(t *testing.T) {
	scenario{modes: allModes, claims: 2, asks: queued, verbs: []verb{verbResume, verbResume}}.check(t)
}

// A reclaim may meet any state, since a snapshot can bring back holders and waiters.
func TestReclaimsAndConfirmationsFollowTheModel(t *testing.T) {
	asks := slices.Concat(queued, []flags{confirms, confirms | waits | queues})
	scenario{modes: allModes, claims: 4, asks: asks, verbs: []verb{verbAcquire, verbReclaim}}.check(t)
}

func TestTokenCounterFollowsTheModel(t *testing.T) {
	asks := []flags{fenced, fenced, fenced | confirms}
	scenario{modes: []store.Mode{store.Mutex, store.Write}, claims: 2, asks: asks, verbs: []verb{verbFence, verbReclaim}, counts: true}.check(t)
}

func (sc scenario) check(t *testing.T) {
	s := startServer(t)
	succeeded := map[string]bool{}
	forEachSeed(t, func(t *chance) {
		s.reset(t)
		tr := &trial{scenario: sc, t: t, server: s, model: model{holders: map[string]*holding{}}, succeeded: succeeded}
		tr.model.beats = map[string][]op{}
		tr.play()
	})
	wanted := []string{"format 1 script", "format 2 script", "general script", "lock script"}
	for _, verb := range sc.allVerbs() {
		wanted = append(wanted, verb.String())
	}
	if len(sc.modes) == 1 && sc.modes[0] == store.Mutex {
		wanted = append(wanted, "lone acquire", "lone release")
	} else if sc.counts {
		wanted = append(wanted, "return of tokens", "refusal of an old token")
	} else if slices.Contains(sc.verbs, verbFence) {
		wanted = append(wanted, "block", "token by message")
	}
	for _, what := range wanted {
		if !t.Failed() && !succeeded[what] {
			t.Errorf("no %s ever succeeded", what)
		}
	}
}

func (sc scenario) allVerbs() []verb {
	return append([]verb{verbAcquire, verbRelease, verbRenew}, sc.verbs...)
}

// A trial is one run of calls on one lock, against the server and the model.
type trial struct {
	scenario
	t         *chance
	server    *server
	model     model
	succeeded map[string]bool // verbs, and scripts

	contenders []*store.Owner
	heirs      []*store.Owner // they resume, and never acquire
	sent       []op
	grants     []string // the messages so far, as in the model

	floor     int64          // the next token must be above it
	byClock   int64          // the highest token that the server's clock has passed
	blocks    []store.Tokens // those of this run
	permanent bool
	returns   []op // releases that would give back the tokens of an earlier grant
}

func (tr *trial) play() {
	t := tr.t
	owner := func(n int) string { return fmt.Sprintf("00000000-0000-4000-8000-000000000000:%d:1@host", n) }
	for i := range tr.claims {
		l := store.Lock{Key: key, Mode: draw(t, tr.modes...)}
		if l.Mode == store.Semaphore {
			l.Permits, l.Limit = draw[int32](t, 1, 1, 2, 3), draw[int32](t, 3, 3, 3, 3, 4)
		}
		tr.contenders = append(tr.contenders, &store.Owner{Lock: l, Name: owner(i)})
		if slices.Contains(tr.verbs, verbResume) {
			tr.heirs = append(tr.heirs, &store.Owner{Lock: l, Name: owner(100 + i)}, &store.Owner{Lock: l, Name: owner(200 + i)})
		}
	}

	began := time.Now()
	for range 30 {
		switch t.IntN(10) {
		case 8:
			tr.server.age(t, stride*time.Second)
			tr.model.age(stride)
		case 7:
			if slices.Contains(tr.verbs, verbFence) {
				must(t, tr.server.Del(tr.server.ctx, counter).Err())
				tr.floor, tr.permanent, tr.model.counter = tr.byClock, false, 0
			}
		}
		var ops []op
		for range 1 + t.small(3) {
			ops = append(ops, tr.next())
		}
		script, floor := tr.scriptFor(ops), tr.floor
		replies, _ := tr.server.run(t, script, ops...)
		inspected, immortal := tr.server.run(t, lockScript, op{verb: verbInspect, owner: tr.contenders[0]})
		if time.Since(began) > timeLimit {
			return
		}
		for i, o := range ops {
			tr.compareReply(o, replies[i])
		}
		tr.compareState(inspected[0], immortal)
		tr.compareGrants(floor)
		if tr.counts {
			tr.compareCounter()
		}
	}

	tr.server.age(t, slices.Max(leases)+time.Second)
	left, err := tr.server.Keys(tr.server.ctx, "*").Result()
	if must(t, err); slices.ContainsFunc(left, func(k string) bool { return k != counter }) {
		t.Fatalf("keys outlive every lease: %q", left)
	}
}

// scriptFor chooses the script for a run, and makes ops fit it. The released ones, as in a rolling
// deploy, know nothing of the restart guard. The first also has no heartbeat, and no swap on a transfer.
func (tr *trial) scriptFor(ops []op) *batch.Script {
	all := func(is func(op) bool) bool { return !slices.ContainsFunc(ops, func(o op) bool { return !is(o) }) }
	plain := func(v verb) bool {
		return all(func(o op) bool {
			return o.verb == v && o.owner.Mode == store.Mutex && o.flags&(fenced|noNotify|confirms) == 0 && (v == verbAcquire || o.lease == 0)
		})
	}
	if (plain(verbAcquire) || plain(verbRelease)) && draw(tr.t, true, false) {
		for i := range ops {
			ops[i].lone = true
		}
		return map[verb]*batch.Script{verbAcquire: loneAcquireScript, verbRelease: loneReleaseScript}[ops[0].verb]
	}
	// Whether a brief release reads the queue is the one thing that a short path changes.
	if len(tr.model.queue) > 0 || !all(func(o op) bool { return o.flags&queues == 0 }) {
		for i := range ops {
			ops[i].flags &^= brief
		}
	}
	unguarded := all(func(o op) bool { return o.verb != verbReclaim && o.flags&(confirms|returnsTokens) == 0 })
	script, choice := lockScript, draw(tr.t, "lock", "lock", "general", "format 1", "format 2")
	switch {
	case choice == "general":
		script = generalScript
	case choice == "format 1" && unguarded && all(func(o op) bool { return o.flags&transfers == 0 && o.verb != verbTouch }):
		script = format1Script
	case choice == "format 2" && unguarded:
		script = format2Script
	default:
		choice = "lock"
	}
	tr.succeeded[choice+" script"] = true
	return script
}

// next returns a new call, or a copy of any earlier one. Nothing keeps a
// claim's calls in a sensible order.
func (tr *trial) next() op {
	t := tr.t
	if len(tr.sent) > 0 && draw(t, false, false, true) {
		return tr.sent[len(tr.sent)-1-t.small(len(tr.sent))]
	}
	anyone := slices.Concat(tr.contenders, tr.heirs)
	claim := func(from []*store.Owner) *store.Owner { return from[t.small(len(from))] }
	o := op{verb: draw(t, tr.allVerbs()...), owner: claim(anyone), count: 1}
	switch o.verb {
	case verbAcquire:
		o.owner, o.number = claim(tr.contenders), int64(len(tr.sent))
		o.lease, o.flags = draw(t, leases...), draw(t, tr.asks...)
		o.text = draw(t, "", insideTag+Digest("outer")+"."+Digest("turn")) // No release's script may mind it.
	case verbRenew:
		o.lease, o.count = draw(t, append(leases, 0)...), draw(t, 1, 2, 3)
		if o.owner.Mode == store.Write {
			if o.reads = draw(t, 0, 1, 2); o.reads > 0 {
				o.count-- // at zero it is a downgrade
			}
		}
		if i := slices.Index(tr.contenders, o.owner); i >= 0 && len(tr.heirs) > 0 && draw(t, false, true) {
			o.flags, o.text, o.count, o.reads = transfers, tr.heirs[2*i].Name, 1, 0
		}
	case verbReclaim:
		o.lease, o.text = draw(t, leases...), "0"
		if tr.counts {
			o.flags, o.text = fenced, fmt.Sprint(draw(t, 1, tr.model.counter, 1<<52))
		}
	case verbRelease:
		if len(tr.returns) > 0 && draw(t, true, false) {
			o = tr.returns[len(tr.returns)-1-t.small(len(tr.returns))]
			break
		}
		o.lease, o.flags = draw(t, 0, 0, 0, 0, leases[0]), draw(t, 0, 0, brief, noNotify)
		o.flags |= fenced.when(slices.Contains(tr.verbs, verbFence) && draw(t, true, false))
	case verbTouch:
		var asks []op
		for _, sent := range slices.Backward(tr.sent) {
			if sent.flags&queues != 0 && len(asks) < 3 && !slices.ContainsFunc(asks, func(ask op) bool { return ask.owner == sent.owner }) {
				asks = append(asks, sent)
			}
		}
		if len(asks) == 0 {
			return tr.next()
		}
		o = touchOf("", asks...)
		if behind := claim(tr.contenders); behind.Mode == store.Mutex {
			o.owner.Name = behind.Name
		}
		tr.model.beats[o.text] = asks
	case verbResume:
		o.owner, o.lease = claim(tr.heirs), draw(t, leases...)
		o.text = claim(slices.DeleteFunc(anyone, func(c *store.Owner) bool { return c == o.owner || c.Lock != o.owner.Lock })).Name
	case verbFence: // another node's token, which may be far ahead of this one's clock
		o.number = draw[int64](t, 1, 1<<52, 1<<52+1000)
	}
	tr.sent = append(tr.sent, o)
	return o
}

func (tr *trial) compareReply(o op, got reply) {
	t := tr.t
	t.Logf("%ds: %s", tr.model.now, describe(o))
	if o.verb == verbTouch {
		if want := tr.model.touch(o); got.Outcome != store.Busy || !slices.Equal(got.touched().MustAsk, want) {
			t.Fatalf("got %+v, want that %v must ask", got, want)
		}
		tr.succeeded[o.verb.String()] = true
		return
	}
	before := tr.model.counter
	want := tr.model.apply(o)
	if got.Outcome != want {
		t.Fatalf("got %+v, want outcome %d", got, want)
	}
	if tr.counts {
		tr.followCounter(o, got, before)
	}
	if got.Outcome != store.Done {
		return
	}
	if tr.succeeded[o.verb.String()] = true; o.lone {
		tr.succeeded["lone "+o.verb.String()] = true
	}
	if o.verb == verbFence {
		tr.floor = max(tr.floor, o.number)
	} else if o.flags&fenced != 0 && o.verb == verbAcquire {
		tr.compareTokens(got.acquired(o.owner).Tokens, tr.floor)
		tr.permanent = tr.permanent || o.flags&permanent != 0
	}
}

// followCounter takes in what an op has done to the token counter, which was at before.
func (tr *trial) followCounter(o op, got reply, before int64) {
	m := &tr.model
	switch {
	case o.verb == verbReclaim && got.Outcome == store.NotHeld:
		tr.succeeded["refusal of an old token"] = true
	case o.verb == verbAcquire && got.Outcome == store.Done:
		m.counter = got.acquired(o.owner).LastToken // It comes from the server's clock, which the model lacks.
		// The released scripts' replies end with the tokens.
		if len(got.words) > 3 {
			if was := got.words.number(3); was != before {
				tr.t.Fatalf("the reply says that the counter was at %d, want %d", was, before)
			}
			tr.returns = append(tr.returns, op{
				verb: verbRelease, owner: o.owner, count: 1, flags: fenced | returnsTokens, number: m.counter, text: fmt.Sprint(before),
			})
		}
	case m.counter < before:
		tr.succeeded["return of tokens"] = true
		tr.floor, tr.blocks = m.counter, nil
	default:
		tr.floor = max(tr.floor, m.counter)
	}
}

func (tr *trial) compareCounter() {
	got, err := tr.server.Get(tr.server.ctx, counter).Int64()
	if !errors.Is(err, redis.Nil) {
		must(tr.t, err)
	}
	if got != tr.model.counter {
		tr.t.Fatalf("the token counter is at %d, want %d", got, tr.model.counter)
	}
}

// compareTokens requires a block to lie above floor, and to share no token with another.
func (tr *trial) compareTokens(got store.Tokens, floor int64) {
	overlaps := func(b store.Tokens) bool {
		return b.Token > floor && got.Token <= b.LastToken && b.Token <= got.LastToken
	}
	if got.Token <= floor || got.LastToken < got.Token || slices.ContainsFunc(tr.blocks, overlaps) {
		tr.t.Fatalf("got tokens %v after %d, and %v", got, floor, tr.blocks)
	}
	if got.LastToken > got.Token {
		tr.succeeded["block"] = true
	}
	if tr.floor, tr.blocks = max(tr.floor, got.LastToken), append(tr.blocks, got); got.LastToken < 1<<52 {
		tr.byClock = max(tr.byClock, got.LastToken)
	}
}

func (tr *trial) compareState(inspected reply, immortal []string) {
	t, m := tr.t, &tr.model
	status, _ := inspected.status()
	must(t, inspected.Err)
	if len(status.Holders) != len(m.holders) || status.Waiters != m.waiters() {
		t.Fatalf("got %+v, want %d holders and %d waiters", status, len(m.holders), m.waiters())
	}
	for _, got := range status.Holders {
		want := m.holders[got.Owner]
		if want == nil || want.count != got.Count || want.Mode.String() != status.State {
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

// compareGrants ends a run, before which every token was at most floor.
func (tr *trial) compareGrants(floor int64) {
	for _, message := range tr.server.messages(tr.t) {
		grant, ok := parseGrant(message)
		if !ok || grant.Lease != liveness*time.Second {
			tr.t.Fatalf("the message %q does not promise %d s from its ask", message, liveness)
		}
		if tr.grants = append(tr.grants, fmt.Sprint(grant.Seq, " ", grant.Owner)); grant.Token != 0 {
			tr.compareTokens(grant.Tokens, floor)
			tr.succeeded["token by message"] = true
		}
	}
	if tr.blocks = nil; !slices.Equal(tr.grants, tr.model.grants) {
		tr.t.Fatalf("got grants %q, want %q", tr.grants, tr.model.grants)
	}
}
