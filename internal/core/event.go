package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// An Event is one of the types in this file. Each Waiter in one is new.
type Event interface{ isEvent() }

// event has a size so that no Event is a bare pointer. If one were, the compiler would take every
// Event that is given to Step to escape, and allocate it.
type event struct{ _ byte }

func (event) isEvent() {}

// These events come from callers.
type (
	// Acquire asks for the lock as a new contender.
	Acquire struct {
		event
		Waiter *Waiter
	}
	// Nest asks for a hold inside Parent.
	Nest struct {
		event
		Waiter *Waiter
		Parent *Hold
	}
	// Resume makes one attempt to take the place of a ticket's owner. With a LeaderValue, the
	// new owner's name shows that value and the token.
	Resume struct {
		event
		Waiter      *Waiter
		Ticket      *Ticket
		LeaderValue *string
	}
	// Cancel ends a wait within Grace.
	Cancel struct {
		event
		Waiter *Waiter
	}
	// Refresh has a hold's Lease, MaxHold and MinHold, which the Waiter gives again, count from now.
	Refresh struct {
		event
		Waiter *Waiter
		Hold   *Hold
	}
	// Unlock ends a hold. Unused is for one that its caller never got: its MinHold does
	// not count, and Redis is waited for only within Grace.
	Unlock struct {
		event
		Waiter *Waiter
		Hold   *Hold
		Unused bool
		// By, if set, is when the Grace of the call that an unused hold was for is over.
		By Instant
		// Finish, if set, is what the hold's work, which is done once, is to leave.
		Finish *store.Finish
	}
	// Extend makes a hold's lease at least Lease from now.
	Extend struct {
		event
		Waiter *Waiter
		Hold   *Hold
		Lease  time.Duration
	}
	// Transfer ends a hold and leaves the lock in Redis, for a Resume. With Local that
	// Resume follows at once in this client, and Redis need not be told.
	Transfer struct {
		event
		Waiter *Waiter
		Hold   *Hold
		Local  bool
	}
	// Expel is for applications' tests. It loses a hold that is in a cohort, and fails for
	// any other.
	Expel struct {
		event
		Waiter *Waiter
		Hold   *Hold
	}
	// Forfeit is for applications' tests too. It loses every hold.
	Forfeit struct{ event }
	// Show changes the value that a leader's hold shows.
	Show struct {
		event
		Waiter *Waiter
		Hold   *Hold
		Value  string
	}
	// Drain ends all waits for new holds, and refuses more, except those that are UnderHold.
	Drain struct{ event }
	// Close ends all waits and holds, and refuses new ones. Unlock still works.
	Close struct{ event }
)

// These events come from the store.
type (
	// AskAnswered is the result of an Ask.
	AskAnswered struct {
		event
		Ask    *Ask
		Result store.AcquireResult
	}
	// HeartbeatAnswered is the result of a Heartbeat.
	HeartbeatAnswered struct {
		event
		Heartbeat *Heartbeat
		Result    store.HeartbeatResult
	}
	// RenewalAnswered is the result of a Renewal.
	RenewalAnswered struct {
		event
		Renewal *Renewal
		Result  store.RenewResult
	}
	// ReleaseAnswered is the result of a Release.
	ReleaseAnswered struct {
		event
		Release *Release
		Result  store.ReleaseResult
	}
	// Alerted says that Owner, which may lack its ending, may have been revoked or removed.
	Alerted struct {
		event
		Owner string
	}
	// LossSuspected says that Redis may have lost keys.
	LossSuspected struct{ event }
	// Noticed is what a Subscription has heard.
	Noticed struct {
		event
		Subscription *Subscription
		Notice       store.Notice
	}
)

// Tick says that time has passed. Every other event says so too.
type Tick struct{ event }
