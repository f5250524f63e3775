package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/alarm"
	"github.com/redlatch/redlatch/internal/store"
)

// A Lock is one client's state for one key. It is not safe for concurrent use.
//
// What has ended is reached only through events: a lost grant through its hold's Unlock,
// a release through its answer. So a Lock that is Empty may be dropped, and a new one
// made for the next event.
type Lock struct {
	config *Config

	grants  list[grant] // the live ones, oldest first; no two conflict
	permits int32       // the sum of their permits
	lasting int32       // how many of them have lasted
	// draining refuses new holds, except to callers that are under one. A closed Lock is draining too.
	draining, closed bool

	shared        list[acquisition] // those that other waiters can join
	private       list[acquisition]
	subscriptions list[Subscription]
	yield         *yield

	alarms alarm.Heap[any] // for a *grant, *acquisition, *Waiter, *Subscription or *yield
}

// A step is one call of Lock.Step.
type step struct {
	*Lock
	now Instant
	out *Effects
}

type waiterState uint8

const (
	unstarted   waiterState = iota
	waiting                 // it is in an acquisition's queue
	waitingTurn             // it waits for its turn under an enclosing hold
	upgrading               // it has its turn, and is about to ask for the write
	confirming              // its nested hold is being recorded
	renewing                // it waits for the answer to a renewal
	releasing               // it waits for the answer to a release
	withdrawing             // it has its result, and waits briefly for a release
	woken
)

// A Waiter is one blocked call. It is woken exactly once.
type Waiter struct {
	// Caller is not used by the core.
	Caller any
	// Origin is given to the requests that are sent for it alone.
	Origin store.Origin
	// Request is set for Acquire, Nest, Resume and Refresh.
	Request

	// Failure is the result, and is zero after a success.
	Failure Failure
	// Ticket is the result of a Transfer.
	Ticket *Ticket
	// Recall is set for work that is done once, after a success and with the outcome Finished.
	Recall *Recall
	// Excused is how long it has waited for a server that had lost data. That does not count against its Limit.
	Excused time.Duration

	state       waiterState
	purpose     purpose // of the renewal that it waits for
	told        bool    // it has been reported as blocked
	lent        bool    // a request names it, whose answer may come after it has been woken
	failures    int     // of a nested hold's renewals
	arrived     Instant
	graceEnd    Instant // zero until its limit has passed
	retryAt     Instant // when its nested hold is next recorded, or zero
	excusedTo   Instant // the end of the last pause that it was excused
	acquisition *acquisition
	parent      *Hold // the hold that it nests in, or for an upgrade its turn
	grant       *grant
	link        link[Waiter] // in the acquisition's queue, the parent's, or the grant's calls
	alarm       alarm.Alarm[any]
}

// A Request asks for a hold.
type Request struct {
	Want
	// OneAttempt fails the request at the first refusal.
	OneAttempt bool
	// UnderHold says that the caller is at work under a live hold, which Drain waits for.
	UnderHold bool
	// Limit is when the waiter gives up, or zero. An answer that comes within Grace may still grant.
	Limit Instant
	// Hold is the new Hold that a success starts. It may be lost by the time the caller
	// runs, and must be unlocked all the same.
	Hold *Hold
}

// A Recall is what Redis has told of work that is done once. Several waiters may share one.
type Recall struct {
	store.Runs
	// ServerTime is what the server's clock has shown, in milliseconds, at some time from SentAt to AnsweredAt.
	ServerTime         int64
	SentAt, AnsweredAt Instant
}

// A Ticket lets another owner take a transferred grant's place.
type Ticket struct {
	// Owner is the holder in Redis, which no ask has named.
	Owner *store.Owner
	// Was names the owner before the transfer, if there was another.
	Was   string
	Token int64
	Keep  time.Duration // what is left of MinHold
	Lease time.Duration // the hold's fixed one, or else the watchdog's
	// local is true if Owner is this client's own, because Redis was not told.
	local bool
}

// A swap is an acquisition's attempt to take the place of a ticket's owner.
type swap struct {
	ticket      *Ticket // nil during the first step of a split
	leaderValue *string // as in Resume
	split       bool    // it gets a ticket for its waiter's hold, and no grant
	done        bool    // the ticket is spent
}

type holdState uint8

const (
	pending holdState = iota
	holdConfirming
	live
	unlocked
	holdLost
	holdTransferred
)

// A Hold is one caller's share of a grant.
type Hold struct {
	// Caller is not used by the core. It is nil for the turn of an upgrade.
	Caller any

	state       holdState
	mode        store.Mode
	upgradeable bool
	fenced      bool // its grant has a token
	depth       int32
	token       int64
	grant       *grant
	link        link[Hold] // in the grant's holds, until it is unlocked

	began, renewUntil, keepUntil Instant
	nesting                      *nesting // nil until it is nested or has nested holds
}

// nesting is a hold's place in a tree of holds. A hold admits one exclusive nested hold
// or any number of reads, in the order in which they came.
type nesting struct {
	parent    *Hold
	inside    int // nested holds that have the turn
	exclusive bool
	waiting   list[Waiter]
}

type grantState uint8

const (
	open grantState = iota
	closed
	transferring
	lost
	grantReleasing
	transferred
)

// A grant is one owner's time as a holder in Redis. A hold and those nested in it share
// one. So do holds that pass the lock on in memory, and the readers of a cohort.
type grant struct {
	state      grantState
	downgraded bool // Redis has been told that the write is only a read now
	unopposed  bool // it was got at the first ask
	lasted     bool // it is older than lastsFrom
	recorded   bool // Redis may have a record of it
	fair       bool
	suspicions uint16 // how often Redis may have lost it
	trees      int32  // outermost holds, each counted until all inside it are unlocked too
	process    uint32 // the latest server process to have confirmed it, as the store numbers them

	// These are the outermost holds' terms.
	lease, maxHold time.Duration
	// watchdog is their Watchdog too. Under a fixed lease it is that of the nested hold that last began the renewing.
	watchdog time.Duration

	owner *store.Owner
	// Token is the latest hold's. Those after it, up to LastToken, are for its successors.
	store.Tokens
	holds list[Hold]
	count int32 // holds in the owner's mode
	reads int32 // reads on a write

	grantedAt, deadline Instant
	renewAt             Instant // Never if the watchdog does not renew it

	rare  *rare
	link  link[grant]
	alarm alarm.Alarm[any]
}

// rare is what most grants never need. It is apart so that a held lock takes little memory.
type rare struct {
	keepUntil   Instant      // the end of its unlocked holds' MinHold
	refreshedAt Instant      // when its outermost hold was last refreshed, or zero
	recountAt   Instant      // when Redis is to be told the counts, or zero
	verifyAt    Instant      // when a verification that has failed is sent again, or zero
	recipient   string       // the owner that a transfer has, or may have, passed the lock to
	trouble     error        // why the last renewal failed
	calls       list[Waiter] // those that wait for a renewal
	loss        *Loss

	reclaim  *reclaim // the one under way, if any
	reclaims int      // how many have succeeded

	turn       *Hold  // as in acquisition; it ends when the write and all inside that are unlocked
	upgrade    *grant // the latest write beside this read
	label      string
	shown      string // a leader's latest name, if it has changed its value
	revocation store.Revocation
	finish     *store.Finish // what the release of work that is done once is to leave
}

func (g *grant) live() bool { return g.state < lost }

// rarely returns what g rarely needs, for changing it.
func (g *grant) rarely() *rare {
	if g.rare == nil {
		g.rare = &rare{}
	}
	return g.rare
}

// peek returns what g rarely needs, for reading it.
func (g *grant) peek() rare {
	if g.rare == nil {
		return rare{}
	}
	return *g.rare
}

// A Subscription is the channels of one key, for all the acquisitions that wait for it.
type Subscription struct {
	Topic store.Topic
	// Stop is not used by the core.
	Stop func()

	up          bool
	members     list[acquisition]
	byOwner     map[string]*acquisition
	lingerUntil Instant

	// Its members' heartbeats are at one time, and rest on the last refusal that any has had.
	nextBeat, lastBeat Instant
	refusal            store.Refusal
	leaseEnd           Instant // by that refusal

	link  link[Subscription]
	alarm alarm.Alarm[any]
}

// A yield records a release that woke other clients, or a tight loop would always win. On a
// quorum the releaser's next ask is delayed as theirs are. On one store its next releases
// look at the queue.
type yield struct {
	at     Instant
	spread time.Duration
	alarm  alarm.Alarm[any]
}
