// Package transport sends script calls to one Redis deployment. It batches
// them, routes them on a cluster, waits for replicas, and bounds each in time
// whatever the options of the go-redis client.
package transport

import (
	"crypto/sha1"
	"encoding/hex"
	"sync/atomic"
	"time"
)

// A Script is Lua that serves any number of calls in one run. It is given two
// keys for each call; then "cluster" or "single"; then each call's arguments.
// It returns an array with one reply for each call.
type Script struct {
	source, sha any // strings, boxed once
}

// NewScript prepares source for sending.
func NewScript(source string) *Script {
	sum := sha1.Sum([]byte(source))
	return &Script{source: source, sha: hex.EncodeToString(sum[:])}
}

// A Call is one operation for a script. It is sent once.
type Call struct {
	Script  *Script
	Keys    [2]string // in one hash slot
	Args    []any
	Ack     bool // the replicas are to acknowledge what it writes
	Handler Handler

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
