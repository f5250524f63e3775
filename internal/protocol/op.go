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
)

// Flags change how a call is served.
type Flags uint8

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

	flagLetters = "wqlctpgs"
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
	From   string // the owner to resume from
	Guard  time.Duration
	// Until is when a release that keeps failing is no longer worth repeating.
	Until time.Time
	// Patience is how long a quorum waits for the votes that could break a tie.
	Patience time.Duration
	// Progress, if set, is given a way to ask a quorum how the vote stands.
	Progress func(account func() error)
}

// grants reports whether the op can make its owner a holder or a waiter.
func (op *Op) grants() bool { return op.Verb == Acquire || op.Verb == Resume }

func (op *Op) onLatch() bool {
	return op.Verb == LatchSet || op.Verb == LatchDown || op.Verb == LatchCount
}

func (op *Op) call() transport.Call {
	c := op.Claim
	keys := [2]string{c.Key, c.stem}
	if op.onLatch() {
		return transport.Call{Script: latchScript, Keys: keys, Args: []any{string(op.Verb), c.Owner, op.Number}}
	}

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
	return transport.Call{
		Script: lockScript,
		Keys:   keys,
		Args:   []any{string(op.Verb), string(mode), c.Owner, millis(op.Lease), string(detail)},
		// A release that a failover loses only keeps the lock for longer.
		Ack: op.grants() || op.Verb == Fence || op.Verb == Renew && op.Lease > 0,
	}
}

// millis rounds up, so that Redis never keeps less than was counted on.
func millis(d time.Duration) int64 {
	return int64((max(d, 0) + time.Millisecond - 1) / time.Millisecond)
}
