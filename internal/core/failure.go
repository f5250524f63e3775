package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// A Reason says why a call has failed.
type Reason uint8

// The reasons.
const (
	None             Reason = iota // it has not failed
	Answered                       // the store's outcome says why
	NoAnswer                       // Redis has not answered
	TooLate                        // the grant arrived after its lease had run out
	ClientClosed                   // the client is closed
	HoldEnded                      // the hold that the call is about, or under, has ended
	WasLost                        // the grant was lost
	SiblingInside                  // another nested hold has the turn
	CannotUpgrade                  // Redis no longer has the read, or its gate
	OutlivedByNested               // work that is done once has ended, and a hold that is nested in it has not
	WriteInsideRead                // the rest are refusals to nest or to transfer
	UpgradeableInsideRead
	MinHoldInUpgrade
	OtherKind
	NotFenced
	NotAlone
)

// A Failure is why a call has failed, or what is in its way.
type Failure struct {
	Reason Reason
	// Outcome, Err, Holder and Left are the store's. With NoAnswer the engine fills in Err.
	Outcome store.Outcome
	Err     error
	Holder  string
	Left    time.Duration
	// Asker is the owner whose ask has no answer, if it is an ask.
	Asker *store.Owner
	Loss  *Loss // with WasLost
}

// FailureOf returns the Failure for a result, which is the zero one if it is Done.
func FailureOf(r store.Result) Failure {
	if r.Outcome == store.Done {
		return Failure{}
	}
	return Failure{Reason: Answered, Outcome: r.Outcome, Err: r.Err}
}

// passing reports whether waiting may cure the failure.
func (f *Failure) passing() bool { return f.Outcome == store.Busy || f.outage() }

// paused reports whether Redis answers, but grants nothing yet because it has lost data.
func (f *Failure) paused() bool { return f.Outcome == store.Withheld || f.Outcome == store.Delayed }

// outage reports whether Redis is not serving, for a reason that may pass.
func (f *Failure) outage() bool {
	switch f.Outcome {
	case store.Unavailable, store.NotReplicated, store.Withheld, store.Delayed:
		return true
	}
	return f.Reason == NoAnswer || f.Reason == TooLate
}

// A Loss is why a grant has ended without a release. Its holds share one.
type Loss struct {
	Cause Cause
	// Err is the store's account with Gone, and the last renewal's error with
	// RenewalsFailed and NotReclaimed. With Unconfirmed the engine fills it in.
	Err     error
	MaxHold time.Duration // with MaxHoldOver
}

// A Cause is the kind of a Loss.
type Cause uint8

// The causes.
const (
	Gone           Cause = iota + 1 // Redis no longer has it
	LeaseOver                       // its fixed lease ran out
	MaxHoldOver                     // its MaxHold ran out
	RenewalsFailed                  // its lease ran out while renewals failed
	Unconfirmed                     // its lease ran out with no answer to a renewal
	Closed                          // the client was closed
	NotReclaimed                    // Redis has restarted without it, and it could not be put back
)
