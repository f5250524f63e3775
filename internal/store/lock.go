package store

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/guard"
)

// A Mode is a way of holding a lock.
type Mode uint8

// The modes. The zero value is for calls that hold nothing.
const (
	Mutex Mode = iota + 1
	Read
	Write
	Semaphore
)

var modeNames = [...]string{Mutex: "mutex", Read: "read", Write: "write", Semaphore: "semaphore"}

// String is the mode as scripts and tickets spell it.
func (m Mode) String() string { return modeNames[m] }

// ParseMode returns the mode with the given name, or zero.
func ParseMode(name string) Mode {
	for mode, spelling := range modeNames {
		if spelling == name {
			return Mode(mode)
		}
	}
	return 0
}

// Exclusive reports whether a holder in this mode is the only one.
func (m Mode) Exclusive() bool { return m == Mutex || m == Write }

// ReadWrite reports whether it is a mode of a read-write lock.
func (m Mode) ReadWrite() bool { return m == Read || m == Write }

// A Lock is a key and a way of holding it.
type Lock struct {
	Key            string
	Permits, Limit int32 // of a semaphore
	Mode           Mode
	Resizable      bool // the semaphore's other users may have other limits
	Upgradeable    bool // it is a read that holds the gate too, so that a write may come in beside it
	Upgrade        bool // it is a write beside a read of the same caller
}

// Traits are what an owner's name tells to those who inspect the lock.
type Traits struct {
	// Lease is what it asks for, and Renewal the watchdog's lease if that renews it.
	Lease, Renewal time.Duration
	Label          string
	// Token and Value are a leader's, which has no Label in its name.
	Token int64
	Value string
}

// OfLeader returns the traits of a leader on the same terms. Its record tells its age and its label.
func (t Traits) OfLeader(token int64, value string) Traits {
	return Traits{Renewal: t.Renewal, Token: token, Value: value}
}

// An Owner is one request for one lock, from its first ask to its release. Its name
// is never used again, so no late copy of that release can remove a live holder.
type Owner struct {
	Lock
	Name string
	// Delivery is for stores alone.
	Delivery Delivery
}

// A Delivery is where an owner may have left something. The masks have a bit for each
// node of a quorum.
type Delivery struct {
	Left     atomic.Uint64 // an ask has left, or is about to
	Reached  atomic.Uint64 // an ask may have run
	Refused  atomic.Uint64 // the last ask was answered, and has changed nothing
	Released atomic.Bool
	NoNotify atomic.Bool // it was released without waking anybody
	// Recovery is nil unless an ask has gone astray, or has met a server that had lost data.
	Recovery atomic.Pointer[Recovery]
}

// Recovery is what few owners need. Its mutex guards the rest.
type Recovery struct {
	sync.Mutex
	Probation guard.Probation
	// Unused are the tokens that asks have been given during a grace period.
	Unused []UnusedTokens
}

// UnusedTokens says that an ask on a node has raised its counter from Was to Last.
type UnusedTokens struct {
	Node      uint64
	Was, Last int64
}
