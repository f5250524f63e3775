package redlatch

import (
	"errors"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/protocol"
	"github.com/redlatch/redlatch/internal/transport"
	"github.com/redlatch/redlatch/internal/watchdog"
)

// silence is how long an ask may go unanswered before an earlier refusal no
// longer counts as the reason for a failed wait.
const silence = 500 * time.Millisecond

var (
	taken    = protocol.Reply{Outcome: protocol.Busy}
	noAnswer = protocol.Reply{Outcome: protocol.Failed, Err: transport.ErrNoAnswer}
	tooLate  = protocol.Reply{Outcome: protocol.Failed, Err: errors.New("the grant arrived after its lease had run out")}
)

// A bid is the asking for a lock in Redis, from the first ask to a grant. It has
// no goroutine: replies, messages and its timer leave a note and signal its
// line, whose head calls step. After a grant it starts afresh for
// the next in line.
type bid struct {
	client *Client
	name   string
	key    lineKey
	op     protocol.Op // what every ask has in common
	once   bool
	owner  string // for the first claim, if it must be a particular one
	token  int64  // that of the hold that it resumes
	line   *line

	// Only the stepping goroutine uses these.
	claim    *protocol.Claim
	ears     ears
	heardKey string // the key that ears listen for, as Redis sees it
	damper   damper
	timer    *time.Timer
	next     time.Time // when to ask again
	misses   int       // polls, failures or split votes in a row
	ahead    string    // the holder at the last refusal
	queued   bool
	outright bool // a grant message for the last ask needs no confirming
	deaf     bool // it was passed over while listening, so it no longer claims to

	mu       sync.Mutex
	seq      int64
	sentAt   time.Time
	took     time.Duration // the last ask's round trip
	asking   bool
	answered bool           // last is a reply that step has not seen
	last     protocol.Reply // the latest word on the lock
	grant    protocol.Grant
	nudged   bool
	account  func() error // how a quorum's vote stands
}

func (r *request) prepareBid(l *line, once bool) {
	c, b := r.client, &l.State
	b.client, b.name, b.key, b.once, b.line = c, r.name, lineKey{r.target, r.terms}, once, l
	if b.last = noAnswer; r.refused != nil {
		b.last = *r.refused
	}
	b.op = protocol.Op{Verb: protocol.Acquire, Lease: max(r.span(c.watchdogLease), r.minHold), Count: 1, Patience: patience}
	if !r.once {
		b.op.Flags |= protocol.Waits
	}
	if !once && !c.quorum {
		b.op.Flags |= protocol.Queues
	}
	if r.fenced {
		b.op.Flags |= protocol.Token
	}
	if r.fenced && c.permanentTokens {
		b.op.Flags |= protocol.Permanent
	}
	if c.quorum {
		b.joinQuorum(r.wait)
	}
}

func (b *bid) onReply(r protocol.Reply) {
	b.mu.Lock()
	b.last, b.asking, b.answered, b.took = r, false, true, time.Since(b.sentAt)
	b.mu.Unlock()
	b.line.Signal()
}

func (b *bid) onMessage(message string) {
	grant, ok := protocol.ParseGrant(message)
	b.mu.Lock()
	if b.nudged = true; ok {
		b.grant = grant
	}
	b.mu.Unlock()
	b.line.Signal()
}

// step acts on what has happened since it was last called. It returns a tenure,
// an error that ends the wait, or neither.
func (b *bid) step() (*tenure, error) {
	b.mu.Lock()
	if b.asking {
		b.mu.Unlock()
		return nil, nil
	}
	reply, answered, grant, nudged := b.last, b.answered, b.grant, b.nudged
	b.answered, b.grant, b.nudged = false, protocol.Grant{}, false
	b.mu.Unlock()

	if answered {
		if t, err := b.hear(reply); t != nil || err != nil {
			return t, err
		}
	}
	// A grant counts from when the ask that it echoes was sent. Any other is only
	// a reason to ask, and so is one with too little left to be renewed in time.
	if b.outright && grant.Seq == b.seq &&
		watchdog.ValidFor(grant.Lease)-time.Since(b.sentAt) > min(b.op.Lease, time.Second)/2 {
		if t := b.win(grant.Lease, 0); t != nil {
			return t, nil
		}
	}
	if grant != (protocol.Grant{}) {
		b.hurry(time.Time{})
	} else if nudged {
		b.hurry(b.damper.woken())
	}
	if pause := time.Until(b.next); pause <= 0 {
		b.ask()
	} else if b.timer == nil {
		b.timer = time.AfterFunc(pause, b.line.Signal)
	} else {
		b.timer.Reset(pause)
	}
	return nil, nil
}

func (b *bid) ask() {
	if b.claim == nil {
		if b.owner == "" {
			b.owner = b.client.owners.Next()
		}
		b.claim, b.owner = protocol.NewClaim(b.key.Lock, b.owner), ""
		if !b.once && b.ears == nil && b.client.listensTo(b.key.Lock) {
			b.listen(b.key.Key)
		}
	}
	op := b.op
	if !b.key.fair && !b.deaf && b.ears.live() {
		op.Flags |= protocol.Listens
	}
	b.outright = false
	b.mu.Lock()
	b.seq++
	b.asking, b.sentAt = true, time.Now()
	b.mu.Unlock()
	op.Claim, op.Number = b.claim, b.seq
	b.client.store.Do(op, b.onReply)
}

// listen subscribes to the channels of key, which is the lock's own unless a hook
// has changed it on the way to Redis.
func (b *bid) listen(key string) {
	l, direct := protocol.Lock{Key: key, Mode: b.key.Mode}, ""
	if !b.client.quorum {
		direct = l.GrantChannel(b.claim.Owner)
	}
	b.ears.close(false)
	b.ears, b.heardKey = b.client.listen(b.key.Key, b.claim.Owner, l.Channels(), direct, b.onMessage), key
}

// hear takes in the reply to an ask, and decides when to ask again.
func (b *bid) hear(r protocol.Reply) (*tenure, error) {
	if r.Outcome == protocol.OK {
		if t := b.win(b.key.span(b.client.watchdogLease), max(r.Number, b.token)); t != nil {
			return t, nil
		}
		if b.withdraw(0); b.client.isClosed() {
			return nil, closed(b.name)
		}
		r = tooLate
		b.note(r)
	}
	if r.Outcome == protocol.Busy && b.once && !b.client.quorum && !r.Repeated {
		b.claim = nil // it left nothing to withdraw
	}
	passing := r.Outcome == protocol.Busy || r.Outcome == protocol.Failed && !transport.Permanent(r.Err)
	if b.once || !passing {
		b.withdraw(b.giveBack())
		return nil, refusal(b.name, r)
	}

	pause := pollPause(false, b.misses)
	if r.Outcome == protocol.Busy {
		pause = b.wait(r)
	} else {
		b.misses++
		b.client.noteTrouble(refusal(b.name, r))
	}
	if b.client.quorum && b.claim != nil {
		b.client.abandon(b.claim, b.giveBack(), b.op.Lease)
		b.claim = nil
	}
	b.next = time.Now().Add(pause)
	return nil, nil
}

// wait settles in after a refusal, and returns how long to sleep.
func (b *bid) wait(r protocol.Reply) time.Duration {
	b.deaf = b.deaf || r.Joined && b.queued
	b.queued, b.outright = true, !r.Hinted && !b.key.confirmed()
	b.damper.refused(r, b.sentAt, b.took)
	if b.ears == nil || b.heardKey != r.Key && !b.client.quorum {
		if b.listen(r.Key); b.ears.live() {
			b.onMessage("") // one may have passed just before
		}
	}
	listening := b.ears.live()
	if !b.client.quorum && r.Holder != b.ahead {
		b.ahead, b.misses = r.Holder, 0 // the queue moves, so a poller's turn may be near
	}
	pause := pollPause(listening, b.misses)
	if r.Split {
		pause = b.splitPause()
	} else if !listening {
		b.misses++
	}
	if r.Left > 0 {
		pause = min(pause, max(r.Left+time.Millisecond, minLease))
	}
	return pause
}

// win turns the claim into a tenure, unless its lease is already over.
func (b *bid) win(lease time.Duration, token int64) *tenure {
	t := b.client.newTenure(b.name, b.claim, b.key.terms, b.sentAt, lease, token)
	if t != nil {
		b.note(protocol.Reply{Outcome: protocol.Busy, Holder: b.claim.Owner})
		b.reset(true)
	}
	return t
}

func (b *bid) note(r protocol.Reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = r
}

// withdraw takes the claim out of Redis, in the background.
func (b *bid) withdraw(flags protocol.Flags) {
	if b.claim != nil {
		b.client.abandon(b.claim, flags, b.op.Lease)
	}
	b.reset(false)
}

func (b *bid) reset(won bool) {
	b.ears.close(won && b.queued)
	b.claim, b.ears, b.next = nil, nil, time.Time{}
	b.queued, b.outright, b.deaf, b.damper = false, false, false, damper{}
	if won {
		b.misses = 0
	}
}

// close ends the bid when nobody waits on it any more.
func (b *bid) close(satisfied bool) {
	if b.timer != nil {
		b.timer.Stop()
	}
	if b.claim == nil && b.queued && b.key.Mode == protocol.Write {
		// A writer on a quorum has no claim between asks, but holds off readers.
		b.claim = protocol.NewClaim(b.key.Lock, b.client.owners.Next())
	}
	b.ears.close(satisfied && b.queued)
	b.ears = nil
	b.withdraw(0)
}

func (c *Client) abandon(claim *protocol.Claim, flags protocol.Flags, lease time.Duration) {
	c.store.Do(protocol.Op{Verb: protocol.Release, Claim: claim, Flags: flags, Until: time.Now().Add(lease)}, nil)
}

// blocker returns whom the bid is known to be waiting for.
func (b *bid) blocker() (owner string, blocked bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last.Holder, b.last.Outcome == protocol.Busy
}

// standing is the reason to give for a wait that ends now.
func (b *bid) standing() protocol.Reply {
	b.mu.Lock()
	r, account := b.last, b.account
	unanswered := b.asking && (time.Since(b.sentAt) > silence || errors.Is(r.Err, transport.ErrNoAnswer) && r.Outcome != protocol.Busy)
	b.mu.Unlock()
	switch {
	case unanswered && account != nil:
		return protocol.Reply{Outcome: protocol.Failed, Err: account()}
	case unanswered && (r.Outcome != protocol.Failed || errors.Is(r.Err, transport.ErrNoAnswer)):
		return b.client.unanswered()
	case r.Outcome == protocol.OK: // granted at the last moment, or to the one in front
		return taken
	}
	return r
}
