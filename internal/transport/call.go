// Package transport sends script calls to one Redis deployment. It batches
// them, routes them on a cluster, waits for replicas, and bounds each in time
// whatever the options of the go-redis client.
//
// It takes nothing about a server for granted. go-redis does not say which
// connection carries a command, and two connections to one address can reach two
// servers. So each exchange that may grant or renew ends with INFO, and is judged
// by that answer alone. What earlier exchanges have shown only decides what to
// send, and an exchange that was sent on a wrong guess is sent again.
package transport

import (
	"crypto/sha1"
	"encoding/hex"
	"sync/atomic"
	"time"
)

// A Script is Lua that serves any number of calls in one run. It is given two
// keys for each call, and then their side keys; then "cluster" if pub/sub is to be
// sharded, or "single"; then each call's arguments. It returns an array with one
// reply for each call.
type Script struct {
	source, sha any // strings, boxed once
}

// NewScript prepares source for sending.
func NewScript(source string) *Script {
	sum := sha1.Sum([]byte(source))
	return &Script{source: source, sha: hex.EncodeToString(sum[:])}
}

// A Proof is what must be established before a call's reply counts.
type Proof uint8

// The proofs. Each includes those before it.
const (
	// NoProof is for a call that is harmless on the wrong server.
	NoProof Proof = iota
	// OnPrimary requires that it ran on the only server that takes writes.
	OnPrimary
	// Acknowledged requires that the replicas have what it wrote, if the server
	// has had any.
	Acknowledged
)

// A Call is one operation for a script. It is sent once.
type Call struct {
	Script   *Script
	Keys     [2]string // in one hash slot
	SideKeys []string  // the other keys that it may touch, in the same slot
	Args     []any
	Proof    Proof
	Handler  Handler

	deadline time.Time
	finished atomic.Bool
	copies   atomic.Int32
	failures int // on a cluster, the attempts that a network error ended
}

// A Handler follows a call. Its methods must not block.
type Handler interface {
	// Withdrawn reports that the call need not be sent after all.
	Withdrawn() bool
	// Finish is called exactly once, at the latest when the call's time is up.
	Finish(Result)
	// Late is called when a call that was given up has come back after all.
	Late()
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
	// Server names the process that ran a call which needed a proof, if it gives a name.
	Server string
}

func (c *Call) finish(r Result) {
	if c.finished.Swap(true) {
		c.Handler.Late()
		return
	}
	r.Copies = int(c.copies.Load())
	c.Handler.Finish(r)
}

// expire gives the call up. It may yet reach the server.
func (c *Call) expire(sent bool) {
	if c.finished.Swap(true) {
		return
	}
	r := Result{Err: ErrNoAnswer, Copies: int(c.copies.Load())}
	if sent {
		r.Copies++
	}
	c.Handler.Finish(r)
}
