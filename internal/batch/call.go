// Package batch gathers script calls into batches, the most urgent first, and
// holds each to its time limit whatever the options of the Redis client.
package batch

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
)

var (
	// ErrNoAnswer ends a call whose time is up.
	ErrNoAnswer = errors.New("no answer in time")
	// ErrWithdrawn ends a call that nobody needed any more.
	ErrWithdrawn = errors.New("withdrawn before it was sent")
)

// A Script is Lua that serves any number of calls in one run. It is given two
// keys for each call, and then their side keys; then "cluster" if pub/sub is to be
// sharded, or "single"; then each call's arguments. It returns an array with one
// reply for each call. For a single call it may return a number without the array.
type Script struct {
	Source, SHA any // strings, boxed once
}

// Get stands for no script, but a plain GET of a call's first key. Such a call must be Long.
var Get = &Script{}

var commentLine = regexp.MustCompile(`(?m)^ *--.*\n`)

// NewScript prepares source for sending, without its comment lines.
func NewScript(source string) *Script {
	source = commentLine.ReplaceAllString(source, "")
	sum := sha1.Sum([]byte(source))
	return &Script{Source: source, SHA: hex.EncodeToString(sum[:])}
}

// A Proof is what must be established before a call's reply counts.
type Proof uint8

// The proofs. Each includes those before it.
const (
	// NoProof is for a call that is harmless on the wrong server.
	NoProof Proof = iota
	// InDatabase requires that it ran in the client's own database, and not on a former primary
	// that the address has moved away from.
	InDatabase
	// OnPrimary requires that it ran on the only server that takes writes, and that the
	// server's marker was read after it.
	OnPrimary
	// Acknowledged requires that the replicas have what it wrote, if the server
	// has had any.
	Acknowledged
)

// A Priority says which calls leave first.
type Priority uint8

// The priorities, from the highest.
const (
	Renewal    Priority = iota // a hold is lost if it is late
	Release                    // others wait for it
	Routine                    // a renewal that can wait, since there is time for another
	Withdrawal                 // others may be waiting for it
	Ask                        // and whatever else a caller can wait for
	Bulk                       // its reply is long, so a batch has only a mebibyte's worth of such calls
	priorities
)

// A Call is one operation for a script.
type Call struct {
	Script   *Script // nil for a check, which only has its Proof established
	Source   bool    // the script's text is to be sent, and not its hash
	Key      string
	Keys     []any // Key, a second, and then the side keys: strings in one hash slot, never changed
	Args     []any // the last is a string
	Proof    Proof
	Priority Priority
	Long     bool // it is as much work as a run of merged calls, and is not merged
	Asks     bool // it asks for a new grant, so it is not sent during a grace period
	// ReplySize is about how many bytes the reply to a Bulk call has.
	ReplySize int
	Handler   Handler
	// Origin is a Caller, or nil. A batch of calls with one Origin is sent in that caller's trace.
	Origin any

	// Deadline is when the call is given up, on the scheduler's clock. If it is still
	// in a queue at LeaveBy, it is given up then.
	Deadline, LeaveBy time.Duration
	// Failures counts the attempts on a cluster that a network error has ended.
	Failures int

	// Unproven is the reply to a copy that has run, but did not count.
	Unproven any

	finished atomic.Bool
	strayed  atomic.Bool
	copies   atomic.Int32
	users    atomic.Int32 // one for each Add and Keep, less the batches that have returned
}

// A Caller is somebody that calls are sent for.
type Caller interface {
	// Trace returns the context values that a tracer has added for the caller, or nil. The caller's
	// own values must not be among them: a hook that chose a server, a database or a key by those would
	// put a lock in one place when its call goes alone, and in another when it shares a batch.
	Trace() context.Context
}

// withTrace adds to ctx the trace of the one caller that the calls are all for, if there is one.
func withTrace(ctx context.Context, calls []*Call) context.Context {
	caller, ok := calls[0].Origin.(Caller)
	if !ok || slices.ContainsFunc(calls[1:], func(c *Call) bool { return c.Origin != calls[0].Origin }) {
		return ctx
	}
	if trace := caller.Trace(); trace != nil {
		return driver.Overlay(ctx, trace)
	}
	return ctx
}

// A Handler follows a call. Its methods must not block.
type Handler interface {
	// Withdrawn reports that the call need not be sent after all.
	Withdrawn() bool
	// Leaving is called before each write, and reports whether that may go ahead.
	Leaving() bool
	// Finish is called exactly once, at the latest by the first sweep after the call's time is up.
	Finish(Result)
	// Late is called when a call that was given up has come back after all.
	Late()
	// Recycle is called once at most, when the call has ended and nothing refers to it any more.
	Recycle()
}

// A Result is the end of a call.
type Result struct {
	Value any
	Err   error
	// Copies is how many times the script may have run for this call.
	Copies int
	// Acking is true if writes on this server need acknowledgement.
	Acking bool
	// Unacked says why, if this call needed acknowledgement and did not get it.
	Unacked error
	// Strayed is true if a copy may still be on its way.
	Strayed bool
	// Server names the process that ran a call which needed a proof, if it gives a name. Process
	// numbers it among those that the client has met, and is zero if it has no run id.
	Server  string
	Process uint32
	// Standing is what the server's marker meant just after the call had run.
	Standing guard.Standing
	// Marker is the marker's text, for a call whose proof is InDatabase.
	Marker string
}

// AddCopies notes that the script may have run n more times for the call.
func (c *Call) AddCopies(n int) { c.copies.Add(int32(n)) }

// Stray notes that a copy of the call has been written, and not answered.
func (c *Call) Stray() { c.strayed.Store(true) }

// Keep keeps the call from being recycled. It is for whoever refers to the call after the sending
// of its batch has returned, and must be called before that.
func (c *Call) Keep() { c.users.Add(1) }

// drop follows a batcher's last use of the call. Any answer has come by then, however late.
func (c *Call) drop() {
	users := c.users.Add(-1)
	if users == 0 {
		c.Handler.Recycle()
	}
}

// Finished reports whether the call has ended.
func (c *Call) Finished() bool { return c.finished.Load() }

// Finish ends the call with r, or tells its handler that it has come back late.
func (c *Call) Finish(r Result) {
	late := c.finished.Swap(true)
	if late {
		c.Handler.Late()
		return
	}
	r.Copies, r.Strayed = int(c.copies.Load()), c.strayed.Load()
	c.Handler.Finish(r)
}

// giveUp ends a call whose time is up. One that is on its way may yet run.
func (c *Call) giveUp(onItsWay bool) {
	late := c.finished.Swap(true)
	if late {
		return
	}
	r := Result{Err: ErrNoAnswer, Copies: int(c.copies.Load()), Strayed: onItsWay || c.strayed.Load()}
	if onItsWay {
		r.Copies++
	}
	c.Handler.Finish(r)
}

// HighestProof is the most that any of the calls requires.
func HighestProof(calls []*Call) (proof Proof) {
	for _, c := range calls {
		proof = max(proof, c.Proof)
	}
	return proof
}

// Filter returns the calls for which keep is true, which it asks once about each. It leaves calls as
// they are, since a batcher's timer reads them, and copies them only if it must.
func Filter(calls []*Call, keep func(*Call) bool) []*Call {
	first := slices.IndexFunc(calls, func(c *Call) bool { return !keep(c) })
	if first < 0 {
		return calls
	}
	kept := slices.Clone(calls[:first])
	for _, c := range calls[first+1:] {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}
