package redlatch

import (
	"time"

	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A Holder is one owner of a lock, which may stand for several readers of one client.
type Holder struct {
	Owner     string
	Host      string // empty for another library's owner
	PID       int
	Count     int // nested holds, or a semaphore's permits
	LeaseLeft time.Duration
	// Label is what the holder gave to [Label].
	Label string
	// Since is when it got the lock, by the reader's clock and to about a second. It is zero
	// where Redis does not tell, as for Redisson's holders, and in errors and events.
	Since time.Time
	// State and Renewed, the time of its grant or last renewal, are known where Since is.
	State   HolderState
	Renewed time.Time
	// Revoked is true if [Client.Revoke] has asked it to stop, for Reason.
	Revoked bool
	Reason  string
}

// A HolderState says whether a holder shows signs of life. It is empty if that is not known.
type HolderState string

// The states of a holder.
const (
	// StateRunning means that its watchdog renews the lock on time.
	StateRunning HolderState = "running"
	// StateKept means that it has finished, and [MinHold] keeps the lock.
	StateKept HolderState = "kept"
	// StateNotRenewing means that a renewal is overdue. The holder is dead, frozen, cut off
	// or near the end of its [MaxHold].
	StateNotRenewing HolderState = "not-renewing"
	// StateLeased means that it has a fixed lease or is a ticket's, so that Redis cannot
	// tell whether anybody is at work.
	StateLeased HolderState = "leased"
)

// stateOf allows for a late renewal, and for the rounding of the lease in an owner's name.
func stateOf(h store.Holder) HolderState {
	switch info := redisstore.ParseOwner(h.Owner); {
	case info.Kept:
		return StateKept
	case !info.Current:
		return ""
	case info.Renewal == 0:
		return StateLeased
	case h.Silence > info.Renewal/3+min(info.Renewal/6, 2*time.Second)+200*time.Millisecond:
		return StateNotRenewing
	}
	return StateRunning
}

// A Waiter is one place in a lock's queue, which may stand for several goroutines of one client.
type Waiter struct {
	Host  string
	PID   int
	Label string
	Kind  Kind
	Since time.Time // by the reader's clock
}

func newHolder(owner string) Holder {
	info := redisstore.ParseOwner(owner)
	return Holder{Owner: owner, Host: info.Host, PID: info.PID, Label: info.Label}
}

// holderOf returns a holder that Redis has described at the given time.
func holderOf(h store.Holder, now time.Time) Holder {
	holder := newHolder(h.Owner)
	holder.Count, holder.LeaseLeft, holder.Label = h.Count, h.Left, h.Label
	holder.State, holder.Revoked, holder.Reason = stateOf(h), h.Revoked, h.Reason
	if h.Age >= 0 {
		holder.Since, holder.Renewed = now.Add(-h.Age), now.Add(-h.Silence)
	}
	return holder
}

// age is how long it has held the lock, or zero if that is not known.
func (h Holder) age() time.Duration {
	if h.Since.IsZero() {
		return 0
	}
	return time.Since(h.Since)
}

// String names the holder in a form that is safe to print on a terminal.
func (h Holder) String() string {
	return fault.Who(h.Owner)
}
