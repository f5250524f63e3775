package core

import (
	"iter"
	"time"

	"github.com/redlatch/redlatch/internal/alarm"
	"github.com/redlatch/redlatch/internal/store"
)

// This file has an acquisition's state, and the only functions that change it.

type acquisitionState uint8

const (
	idle        acquisitionState = iota
	standingBy                   // an open grant may yet serve its waiters
	asking                       // an ask is on its way
	queued                       // it has a place in Redis's queue
	backoff                      // it waits a while before it asks again
	onProbation                  // it has the key, and waits for the lock-delay
	finished
)

// A style says whom an acquisition serves, and for how long.
type style uint8

const (
	sharedWait    style = iota // all waiters with its want, until each has the lock
	privateWait                // one waiter, which is Fair or an upgrade
	singleAttempt              // one waiter, which fails if the answer is no
	firstAttempt               // one permit or timed reader, which then joins a sharedWait
	queueJump                  // a firstAttempt by a reader that follows one who has just got in
)

// An acquisition is the asking for a lock in Redis, for waiters with one want. After a grant it
// starts afresh for its next waiter. This is the part that the two machines share.
type acquisition struct {
	state   acquisitionState
	style   style
	want    Want
	machine machine
	swap    *swap // set if it takes another owner's place
	turn    *Hold // set for an upgrade: the hold inside its read that keeps other nested holds out

	waiters    list[Waiter]
	hasServed  bool // it has had waiters before those that it has now
	hasOverdue bool // some of its waiters may be past their limits, and wait only for an answer

	seq       int64   // of the last ask
	misses    int     // polls, failures or split votes in a row
	last      Failure // the latest word on the lock
	lastAt    Instant // that word was true at this time or later
	excusedTo Instant // the end of the last pause that its waiters were excused
	attempt

	subscription *Subscription
	link, member link[acquisition] // in the Lock's list, and in the subscription's
	alarm        alarm.Alarm[any]
}

// An attempt is what an acquisition forgets when it becomes idle.
type attempt struct {
	owner        *store.Owner // nil between owners
	ask          *Ask         // the last one
	nextAsk      Instant
	probationEnd Instant
	process      uint32 // the server process that gave the last answer
	refusedBy    rival
	mustVerify   bool // its grant, if it gets one, may have been revoked or lost already
	notices      notices
	throttle     askThrottle
}

// A rival is who had the lock at an attempt's last refusal.
type rival uint8

const (
	nobody rival = iota
	thisClient
	anotherClient
)

// notices are those that an acquisition has yet to act on.
type notices struct {
	grant store.Notice
	freed bool
}

// A machine is what differs between asking one store, which has a queue, and asking a quorum.
type machine interface {
	// start begins the asking for the first waiter of an idle acquisition.
	start(step)
	// sendAsk sends the next ask.
	sendAsk(step)
	// onRefusal follows the answer Busy, after which the acquisition is to ask again.
	onRefusal(step, store.Refusal)
	// onOutage follows a passing error, before the acquisition backs off.
	onOutage(step)
	// triesAgain reports whether even a single attempt goes on after r.
	triesAgain(step, store.AcquireResult) bool
	// trusts reports whether a grant message is a grant, and not only a reason to ask.
	trusts(step, store.Notice) bool
	// delay is how long to wait between a notice and the ask that it causes.
	delay(step) time.Duration
	// patience is how long an ask waits for slow nodes.
	patience() time.Duration
	// withdraw takes the acquisition out of Redis, and returns the release if one is needed.
	// refused is true if that follows the answer to its last ask.
	withdraw(s step, refused bool) *Release
}

// waits reports whether a asks again after a refusal.
func (a *acquisition) waits() bool { return a.style == sharedWait || a.style == privateWait }

func (a *acquisition) refused() bool { return a.refusedBy != nobody }

// becomeIdle leaves a with no owner, and no memory of the last one's wait.
func (s step) becomeIdle(a *acquisition) {
	s.stopListening(a)
	s.alarms.Clear(&a.alarm)
	s.dropAsk(a)
	a.state, a.attempt = idle, attempt{}
}

func (s step) becomeStandingBy(a *acquisition, until Instant) {
	a.state = standingBy
	s.askAt(a, until)
}

func (s step) becomeAsking(a *acquisition, ask *Ask) {
	s.dropAsk(a)
	a.state, a.ask = asking, ask
	s.alarms.Clear(&a.alarm)
}

func (s step) becomeQueued(a *acquisition, until Instant) {
	a.state = queued
	s.askAt(a, until)
}

func (s step) becomeBackoff(a *acquisition, until Instant) {
	a.state = backoff
	s.askAt(a, until)
}

// becomeOnProbation has a keep its key for delay, and then confirm that it has.
func (s step) becomeOnProbation(a *acquisition, delay time.Duration) {
	a.state, a.probationEnd = onProbation, s.now.Add(delay)
	if a.ask.Request.Lease < delay+a.want.asked(s.config.WatchdogLease)/2 {
		s.askAt(a, s.now) // The key would expire first, so its lease is made longer now.
	} else {
		s.askAt(a, a.probationEnd)
	}
}

func (s step) becomeFinished(a *acquisition) {
	s.becomeIdle(a)
	a.state = finished
	s.listOf(a).remove(&a.link)
	s.out.spares.finished.push(&a.link, a)
}

// askAt sets the time of a's next ask, and leaves its state as it is.
func (s step) askAt(a *acquisition, at Instant) {
	a.nextAsk = at
	s.alarms.Set(&a.alarm, a, int64(at))
}

func (s step) listOf(a *acquisition) *list[acquisition] {
	if a.style == sharedWait {
		return &s.shared
	}
	return &s.private
}

// acquisitions yields them all. The loop may finish the one that it was given, and no other.
func (l *Lock) acquisitions() iter.Seq[*acquisition] {
	return func(yield func(*acquisition) bool) {
		for _, acquisitions := range [...]*list[acquisition]{&l.shared, &l.private} {
			for a := range acquisitions.all() {
				if !yield(a) {
					return
				}
			}
		}
	}
}
