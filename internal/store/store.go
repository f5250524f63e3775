// Package store is what the engine asks of Redis: typed requests, their results,
// and notices from subscriptions. store/redis answers them on one deployment, and
// store/quorum on a majority of several.
package store

import "time"

// A Store keeps locks.
//
// Each method returns at once. A function that it is given is called exactly once,
// in bounded time, on another goroutine and with no mutex held; it must not block.
// So the methods may be called under a mutex that the function takes.
type Store interface {
	Acquire(Acquire, func(AcquireResult))
	Heartbeat(Heartbeat, func(HeartbeatResult))
	Renew(Renew, func(RenewResult))
	Release(Release, func(ReleaseResult))
	// Break removes a holder on somebody else's behalf.
	Break(key, holder string, done func(Result))
	// Revoke asks a holder to stop, and leaves it the lock.
	Revoke(key string, holder Holder, reason string, done func(Result))
	Inspect(key string, done func(InspectResult))

	// Subscribe calls notify for each notice, as the other methods call their
	// functions. Notices can be lost, and some may still arrive after stop.
	Subscribe(topic Topic, notify func(Notice)) (stop func())

	// Check finds out whether Redis has lost data, unless a call has just done so.
	Check()
	// OnLoss sets the function that hears when a check or a call has found that it may have. That function
	// is called as the others are, and before the call's own. OnLoss must come before all other methods.
	OnLoss(func())

	// Silence says why owner's ask, or with nil any call, has no answer yet.
	Silence(owner *Owner) error
}

// Millis returns d as Redis is told it. It rounds up, so that Redis never keeps less than was counted on.
func Millis(d time.Duration) int64 {
	return int64((max(d, 0) + time.Millisecond - 1) / time.Millisecond)
}

// An Origin is the caller that a request is sent for, or nil. Stores and the core only pass it
// on, to where its trace is given to the Redis client.
type Origin any

// Acquire asks for a lock. Running it twice does what running it once does.
type Acquire struct {
	Origin Origin
	Owner  *Owner
	Lease  time.Duration
	// Seq is the ask's number, which a grant message echoes.
	Seq int64
	// From, if set, is a holder whose place Owner is to take. There is no other way
	// for the ask to succeed then, and the fields from Waits on do not apply.
	From string
	// Over is the reader beside which an upgrade is to write, and its Recipient if it has one.
	// Without that reader and its gate the outcome is NotHeld.
	Over [2]string
	// Once is for work that is done once. The outcome is Finished if there is a run that is not among the IDs in Passed.
	Once   bool
	Passed string
	// LeaveWithin, if above zero, is how long the ask may wait to be sent.
	LeaveWithin time.Duration
	// Patience is how long a quorum waits for the votes that could break a tie.
	Patience time.Duration

	Waits         bool // the caller will ask again
	Queues        bool // it takes a place in the queue
	Listens       bool // it may be passed over if its channel has no subscriber
	ExpectsToWait bool // the lock is contended, and a refusal need not say Left
	ExpectsFree   bool // it is not, and a refusal may take a second round trip
	SkipQueue     bool // it need not wait for its turn
	Fair          bool // its Release will be Fair, and it is refused if that would be
	Confirms      bool // it follows Delayed, and must not take a key that the owner no longer has

	Fenced         bool // it wants a token
	Block          bool // it has a use for more than one
	TokenByMessage bool // it has a use for them in its grant message
	Permanent      bool // the token counter never expires
}

// A Heartbeat stands for asks by owners that are in one lock's queue. It keeps their
// places, and grants nothing.
type Heartbeat struct {
	Asks []Acquire
	// Behind, if set, is from a Refusal. If that holder has gone, the first must ask.
	Behind string
}

// Renew sets a holder's counts, and makes its lease at least Lease. Unless it is a
// Reclaim, it never brings back a holder that has gone.
type Renew struct {
	Origin Origin
	Owner  *Owner
	Lease  time.Duration
	// Count is the number of holds, and Reads that of reads inside a write. A write
	// with a Count of zero becomes a read.
	Count, Reads int
	// Recipient is the owner that a transfer has, or may have, passed the lock to.
	Recipient string
	// Transfer then passes the lock to Recipient.
	Transfer bool
	// Shown, if set and there is no Recipient, is a leader's name from now on.
	Shown string
	// Age is how long the owner has held the lock.
	Age time.Duration

	// LeaveWithin is as in Acquire.
	LeaveWithin time.Duration

	// Routine is for a renewal that leaves time for another attempt. Releases and other renewals go before it.
	Routine bool
	// Verifies is for a renewal that follows a loss of data. It leaves together with releases.
	Verifies bool
	// Reclaim first puts the holder back, if it fits and the token counter is not above Token.
	// It raises the counter to Token, for good if that is Permanent.
	Reclaim   bool
	Token     int64
	Permanent bool
}

// Release takes an owner out of a lock, whether it holds or waits. The owner must
// not ask again. Where none of its asks has left, nothing is sent.
type Release struct {
	Origin    Origin
	Owner     *Owner
	Recipient string // as in Renew
	// Keep is how long the lock stays taken all the same, and Age is as in Renew.
	Keep, Age time.Duration
	// Finish, if set, is left for those who wait, provided that the owner still holds.
	Finish *Finish
	// RetryFor is how long a release that fails is worth repeating in the background.
	RetryFor time.Duration
	// Patience is how long a quorum waits for the votes that could still matter.
	Patience time.Duration

	Held     bool // the owner is known to have been granted the lock
	Fenced   bool // the releaser uses tokens, so it may mint them for the next holder
	Brief    bool // nobody is likely to be waiting, so the queue is read only if somebody listens
	Recorded bool // it may have a record, which a renewal or a swap makes
	Fair     bool // Redisson's fair waiters are to be woken too
	Foreign  bool // it may be in Redis without any ask by this client
	NoNotify bool // nobody is woken
}

// A Topic is what a subscription is about.
type Topic struct {
	// Key is the key as it is sent, and SeenKey as Redis sees it after any hook.
	Key, SeenKey string
	Mode         Mode
	// Owner, if set, is any owner of the client whose grant messages are wanted.
	Owner string
	// Channel, if set, is the only one to listen on.
	Channel string
	// Mailbox is true if Channel is the client's own, on which the only notices are Alerted.
	Mailbox bool
}

// A Notice is something that a subscription has heard.
type Notice struct {
	Kind NoticeKind
	// A grant says that Owner holds the lock for Lease, counted from when it sent
	// the ask with the number Seq.
	Owner string
	Seq   int64
	Lease time.Duration
	Tokens
	// Key is that of the lock with Alerted, as its sender has it. Owner may then lack its ending.
	Key string
}

// A NoticeKind says what a Notice is.
type NoticeKind uint8

// The kinds of Notice.
const (
	Freed            NoticeKind = iota + 1 // the lock may have changed
	Granted                                // a release has passed it to a waiter
	Alerted                                // a holder has been revoked or removed
	SubscriptionUp                         // messages arrive from now on
	SubscriptionDown                       // they no longer do
)
