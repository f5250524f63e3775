package store

import (
	"errors"
	"time"
)

var (
	// ErrInvalid is in the error of a call that only Redis could show to be wrong.
	ErrInvalid = errors.New("invalid")
	// ErrNotReplicated is in the error of a call that is Refused because no replica can ever acknowledge it.
	ErrNotReplicated = errors.New("not replicated")
)

// An Outcome is the gist of a result.
type Outcome uint8

// The outcomes. Those from WrongKind to Refused come with an error. Withheld and Delayed
// are answers to an ask on a server that has lost data, and come with a Pause.
const (
	Unknown Outcome = iota // the zero value, which grants nothing
	Done
	Busy
	NotHeld       // the owner does not hold the lock
	WrongKind     // the key is something else
	NotReplicated // too few replicas have acknowledged what the primary did
	Withheld      // nothing is granted now, and what the owner has taken is to be given back
	Delayed       // the owner has the key, and is granted if it still has that after the Pause
	Unavailable   // it failed, for a reason that may pass
	Refused       // it will fail until a person changes a setting
	Finished      // work that is done once has had a run, which its callers are to judge; no quorum is asked about that
)

// A Result is the answer to a request.
type Result struct {
	Outcome Outcome
	// Repeated is true if the script may have run more than once, so that NotHeld
	// after a release may be that release's own doing.
	Repeated bool
	// Unsent is true if the request was given up while it waited to be sent.
	Unsent bool
	// Err says why it failed. With Busy and NotHeld it is a quorum's account of the vote.
	Err error
	// Server names the process that granted or renewed, if it gives a name.
	Server string
	// Process numbers that process among those that the client has met, or is zero.
	Process uint32
	Pause
}

// A Pause is how long a grant must wait, because Redis has lost data.
type Pause struct {
	Lasts time.Duration
	// Outage is true if that is too long not to count against a caller's limit.
	Outage bool
}

// MayHaveApplied reports whether a request about a holder has found it, or may have by an
// earlier copy that took the holder away.
func (r Result) MayHaveApplied() bool { return r.Outcome == Done || r.Outcome == NotHeld && r.Repeated }

// Gist returns r. Every kind of result has this method, since each embeds a Result.
func (r Result) Gist() Result { return r }

// An AcquireResult is the answer to an Acquire.
type AcquireResult struct {
	Result
	Tokens
	// Again is true if the owner held the lock already.
	Again bool
	Refusal
	// Revocation is that of a resumed hold.
	Revocation
	// ServerTime is when an ask for work that is done once was granted or Finished, in milliseconds.
	ServerTime int64
	// Runs go with Finished.
	Runs Runs
}

// A RenewResult is the answer to a Renew.
type RenewResult struct {
	Result
	Revocation
	// ReclaimWithin is for how long the process that has answered is sure to grant nothing, if it has
	// granted nothing since it started. It is zero otherwise.
	ReclaimWithin time.Duration
	// Rival goes with Busy, the answer to a reclaim that does not fit.
	Rival Rival
}

// A Rival is what is known of the owner that is in a reclaim's way.
type Rival uint8

// The kinds of Rival.
const (
	// Holding may be at work under the lock, since its client knows no grace period.
	Holding Rival = iota
	// Waiting has not been granted the lock by this process, and may be about to give it back.
	Waiting
)

// A Revocation says whether a holder has been asked to stop, and why.
type Revocation struct {
	Revoked bool
	Reason  string
}

// Tokens is a block of fencing tokens that nobody else gets. Both ends are zero if there are none.
type Tokens struct{ Token, LastToken int64 }

// A HeartbeatResult is the answer to a Heartbeat. It is Busy unless it has failed.
type HeartbeatResult struct {
	Result
	// MustAsk are the indexes of the asks that must be sent after all.
	MustAsk []int
	// SeenKey and NeedsConfirm are as in Refusal.
	SeenKey      string
	NeedsConfirm bool
}

// A Refusal describes Busy.
type Refusal struct {
	Holder string
	// Left is when it is worth asking again at the latest, or zero.
	Left time.Duration
	// SeenKey is the key as Redis sees it, which the lock's channels are named after.
	SeenKey string
	// Behind names the holder for a Heartbeat. It is empty unless that is exclusive.
	Behind string

	AtGate       bool // it waits at the gate of a read-write lock, which is a mutex, and SeenKey is the gate's
	Own          bool // the holder is of the same client
	External     bool // the holder is another library's, whose owners are used again
	Joined       bool // the owner had no place in the queue, and now has
	NeedsConfirm bool // a grant message counts only once an ask has confirmed it
	Unfinished   bool // the script stopped short while clearing away the dead
	Split        bool // no one holder has a quorum's majority
	Partial      bool // a minority of a quorum has agreed
}

// A ReleaseResult is the answer to a Release.
type ReleaseResult struct {
	Result
	// Heard is true if the lock is free now, and somebody was woken.
	Heard bool
}

// An InspectResult is a lock's state.
type InspectResult struct {
	Result
	Status
}

// Plain is the State of a string with a TTL, which is somebody's SET NX PX lock.
const Plain = "plain"

// Status is a lock's state at one moment.
type Status struct {
	State   string // a Mode's name, Plain, or empty when it is free
	SeenKey string // as in Refusal
	Left    time.Duration
	// Limit and Used are a semaphore's. Used may count holders whose leases have just ended.
	Limit, Used int
	Waiters     int
	// Runs are those of work that is done once, and ServerTime is when they were read. A quorum has neither.
	Runs       Runs
	ServerTime int64
	// Grace is for how much longer the server grants nothing.
	Grace   time.Duration
	Holders []Holder
	Queue   []Waiter // the first of the Waiters
}

// A Waiter is one place in a lock's queue.
type Waiter struct {
	Owner  string
	Mode   Mode
	Waited time.Duration
	// Permits and Limit are what it asks of a semaphore.
	Permits, Limit int
	// Inside has the digests of the holders that it has said it runs inside.
	Inside []string
}

// A Holder is one owner in a Status.
type Holder struct {
	Owner string
	Count int
	Left  time.Duration
	Label string
	// Age is how long it has held the lock, or negative if that is not known.
	Age time.Duration
	// Silence is how long ago it was granted or last renewed, if Age is known.
	Silence time.Duration
	Revocation
}
