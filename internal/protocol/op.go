package protocol

import (
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/transport"
)

// A Verb is what a call does. The files in lua define them.
type Verb string

// The verbs.
const (
	Acquire Verb = "acquire"
	Renew   Verb = "renew"
	Release Verb = "release"
	Force   Verb = "force"
	Resume  Verb = "resume"
	Fence   Verb = "fence"
	Inspect Verb = "inspect"

	LatchSet   Verb = "set"
	LatchDown  Verb = "down"
	LatchCount Verb = "count"
	LatchLeave Verb = "leave"
)

// Flags change how a call is served.
type Flags uint16

// The flags, in the order of their letters in the script.
const (
	Waits     Flags = 1 << iota // the caller will ask again
	Queues                      // it takes a place in the queue
	Listens                     // it may be passed over if its channel has no subscriber
	Cuts                        // it need not wait for its turn
	Token                       // it wants a fencing token
	Permanent                   // the token counter never expires
	Guarded                     // a server that is younger than Guard refuses
	Silent                      // a release wakes nobody
	Vets                        // the commands that a holder needs are tried first
	Transfers                   // a renewal passes the lock on to From

	flagLetters = "wqlctpgsvx"
)

// A Mark is a key that a latch's waiter keeps beside the count. If both are gone,
// Redis has lost them.
type Mark string

// What a call to count does about the mark. The zero value does nothing.
const (
	ToMark Mark = "mark"   // the waiter has none yet
	Marked Mark = "marked" // it has had one
)

// An Op is one call about one claim.
type Op struct {
	Verb  Verb
	Claim *Claim
	Flags Flags
	// Lease is the least time to hold for. On a release it is how long the lock
	// stays taken.
	Lease time.Duration
	// Count is the hold count, and Reads that of reads inside a write.
	Count, Reads int
	// Number is an ask's sequence number, a token to record, or a latch's count.
	Number int64
	// From is the owner of a ticket: the one to resume from, or the one that a
	// holder's transfer has, or may have, passed the lock to.
	From string
	// Mark says what a latch's waiter knows of its mark.
	Mark  Mark
	Guard time.Duration
	// Until is when a release that keeps failing is no longer worth repeating.
	Until time.Time
	// Patience is how long a quorum waits for the votes that could break a tie.
	Patience time.Duration
	// Progress, if set, is given a way to ask a quorum how the vote stands.
	Progress func(account func() error)
}

// grants reports whether the op can make its owner a holder or a waiter.
func (op *Op) grants() bool { return op.Verb == Acquire || op.Verb == Resume }

// tidies reports whether the op takes away something that the client has left.
func (op *Op) tidies() bool { return op.Verb == Release || op.Verb == LatchLeave }

func (op *Op) onLatch() bool {
	return op.Verb == LatchSet || op.Verb == LatchDown || op.Verb == LatchCount || op.Verb == LatchLeave
}

// proof is what must be established about the server for the op's reply to count.
// A release that goes astray only keeps the lock for longer.
func (op *Op) proof() transport.Proof {
	switch {
	case op.grants(), op.Verb == Fence, op.Verb == Renew && op.Lease > 0:
		return transport.Acknowledged
	case op.Verb == Force, op.Verb == LatchSet, op.Verb == LatchDown:
		return transport.OnPrimary
	}
	return transport.NoProof
}

// sideKeys are the keys that the op may touch, besides the lock's own. A reader's
// lease is left out, since the script alone knows who the readers are.
func (op *Op) sideKeys() []string {
	c := op.Claim
	switch {
	case op.Verb == LatchSet || op.Verb == LatchDown:
		return []string{c.stem + "done:" + c.Owner}
	case op.onLatch():
		return []string{c.stem + "wait:" + c.Owner}
	}
	keys := []string{c.stem + "queue", c.stem + "waiters", c.stem + "leases"}
	if op.Flags&Token != 0 || op.Verb == Fence {
		keys = append(keys, "redisson_lock_token:"+braced(c.Key))
	}
	return keys
}

func (op *Op) call() transport.Call {
	c := op.Claim
	var args []any
	script := lockScript
	if op.onLatch() {
		script, args = latchScript, []any{string(op.Verb), c.Owner, op.Number, string(op.Mark)}
	} else {
		args = op.lockArgs()
	}
	return transport.Call{Script: script, Keys: [2]string{c.Key, c.stem}, SideKeys: op.sideKeys(), Args: args, Proof: op.proof()}
}

func (op *Op) lockArgs() []any {
	c := op.Claim
	mode, count, extra := c.Mode, op.Count, op.Reads
	switch {
	case mode == Semaphore:
		count, extra = c.Permits, c.Limit
	case mode == Write && op.grants() && count == 0: // restoring a downgraded hold
		mode, count, extra = Read, op.Reads, 0
	}
	detail := make([]byte, 0, 64)
	for i := range len(flagLetters) {
		if op.Flags&(1<<i) != 0 {
			detail = append(detail, flagLetters[i])
		}
	}
	for _, n := range [...]int64{int64(count), int64(extra), op.Number} {
		detail = strconv.AppendInt(append(detail, ' '), n, 10)
	}
	detail = append(append(detail, ' '), op.From...)
	if op.Flags&Guarded != 0 {
		detail = strconv.AppendInt(detail, millis(op.Guard), 10)
	}
	return []any{string(op.Verb), string(mode), c.Owner, millis(op.Lease), string(detail)}
}

// millis rounds up, so that Redis never keeps less than was counted on.
func millis(d time.Duration) int64 {
	return int64((max(d, 0) + time.Millisecond - 1) / time.Millisecond)
}
