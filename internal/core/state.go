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
	// draining refuses new holds, though not nested ones. A closed Lock is draining too.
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
	// Request is set for Acquire, Nest and Resume.
	Request

	// Failure is the result, and is zero after a success. Before an Acquire, it may say
	// what was in the way of the same caller a moment ago.
	Failure Failure
	// Ticket is the result of a Transfer.
	Ticket *Ticket
	// Value is the result of work that is done once, with the outcome Finished.
	Value string
	// Excused is how long it has waited for a server that had lost data. That does not count against its Limit.
	Excused time.Duration

	state       waiterState
	purpose     purpose // of the renewal that it waits for
	told        bool    // it has been reported as blocked
	overdue     bool    // it is past its limit, and waits out its Grace for a first answer
	lent        bool    // a request names it, whose answer may come after it has been woken
	failures    int     // of a nested hold's renewals
	arrived     Instant
	excusedTo   Instant // the end of the last pause that it was excused
	acquisition *acquisition
	parent      *Hold
	grant       *grant
	link        link[Waiter] // in the acquisition's queue, the parent's, or the grant's calls
	alarm       alarm.Alarm[any]
}

// A Request asks for a hold.
type Request struct {
	Want
	// Once makes one attempt.
	Once bool
	// Limit is when the caller will give up, or zero.
	Limit Instant
	// Hold is the new Hold that a success starts. It may be lost by the time the caller
	// runs, and must be unlocked all the same.
	Hold *Hold
	// Turn is for an upgrade: a hold inside its read, which keeps other nested holds out. After a
	// success it is the core that unlocks it, when the write and all inside that are unlocked.
	Turn *Hold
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
	// Caller is not used by the core.
	Caller any

	state holdState
	mode  store.Mode
	depth int32
	token int64
	grant *grant
	link  link[Hold] // in the grant's holds, until it is unlocked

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
	state       grantState
	downgraded  bool // Redis has been told that the write is only a read now
	unopposed   bool // it was got at the first ask
	lasted      bool // it is older than lastsFrom
	recorded    bool // Redis may have a record of it
	fair        bool
	upgradeable bool   // it is a read that a write may come in beside
	doubts      uint16 // how often Redis may have lost it
	trees       int32  // outermost holds, each counted until all inside it are unlocked too
	process     uint32 // the latest server process to have confirmed it, as the store numbers them

	// These are the outermost holds' terms.
	lease, maxHold time.Duration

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
	keepUntil Instant      // the end of its unlocked holds' MinHold
	recountAt Instant      // when Redis is to be told the counts, or zero
	verifyAt  Instant      // when a verification that has failed is sent again, or zero
	heir      string       // the owner that a transfer has, or may have, passed the lock to
	trouble   error        // why the last renewal failed
	calls     list[Waiter] // those that wait for a renewal
	loss      *Loss

	reclaim  *reclaim // the one under way, if any
	reclaims int      // how many have succeeded

	turn       *Hold // as in Request
	label      string
	shown      string // a leader's latest name, if it has changed its value
	revocation store.Revocation
	// success is what the release of work that is done once will leave, if it has succeeded.
	success   *store.Success
	succeeded bool
}

type acquisitionState uint8

const (
	idle       acquisitionState = iota
	standingBy                  // an open grant may yet serve its waiters
	asking
	queued
	backoff
	onProbation // it has the key, and waits for the lock-delay
	delaying    // on a quorum
	voting      // on a quorum
	finished
)

// A style says whom an acquisition serves, and for how long.
type style uint8

const (
	sharedWait    style = iota // all waiters with its want, until each has the lock
	privateWait                // one Fair waiter
	singleAttempt              // one waiter, which fails if the answer is no
	firstAttempt               // one permit or timed reader, which then joins a sharedWait
)

// An acquisition is the asking for a lock in Redis, from the first ask to a grant. After
// a grant it starts afresh for its next waiter.
type acquisition struct {
	state   acquisitionState
	style   style
	want    Want
	waiters list[Waiter]
	began   Instant

	hasServed bool    // it has had waiters before those that it has now
	skipQueue bool    // it is a reader that follows one who has just got in
	ticket    *Ticket // what it resumes
	resumed   bool    // the ticket is spent
	splits    bool    // it gets a ticket for its waiter's hold, and no grant
	ownerName string  // for its first owner, if that must be a particular one

	owner     *store.Owner // nil between owners
	ask       *Ask         // the last one
	seq       int64
	roundTrip time.Duration // of the last ask
	nextAsk   Instant
	beats     bool          // the next ask is only a heartbeat
	misses    int           // polls, failures or split votes in a row
	patience  time.Duration // for a quorum's slow nodes
	last      Failure       // the latest word on the lock
	process   uint32        // the server process that gave the last answer

	excusedTo    Instant // the end of the last pause that its waiters were excused
	probationEnd Instant

	refused      bool   // it has been told that the lock is busy
	crowded      bool   // by another client, the last time
	needsConfirm bool   // a grant message is only a reason to ask
	passedOver   bool   // it lost its place while listening, so it no longer claims to listen
	ahead        string // the holder at the last refusal

	// These are the notices that came while it was asking.
	grantNotice store.Notice
	freed       bool
	poked       bool // its grant, if it gets one, must be verified

	retimed bool // it has asked a second time, to learn in which period it was called

	subscription *Subscription
	damper       askDamper
	link, member link[acquisition] // in the Lock's list, and in the subscription's
	alarm        alarm.Alarm[any]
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
