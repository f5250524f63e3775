package redis

import (
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// A verb is what a call does. The files in lua define them.
type verb string

const (
	verbAcquire verb = "acquire"
	verbResume  verb = "resume"
	verbRenew   verb = "renew"
	verbRelease verb = "release"
	verbForce   verb = "force"
	verbFence   verb = "fence"
	verbInspect verb = "inspect"

	verbSet   verb = "set"
	verbDown  verb = "down"
	verbCount verb = "count"
	verbLeave verb = "leave"
)

// flags change how a call is served. They are in the order of their letters, whose
// meanings verbs.lua gives.
type flags uint16

const (
	waits flags = 1 << iota
	queues
	listens
	skipQueue
	fenced
	permanent
	guarded
	noNotify
	vets
	transfers

	flagLetters = "wqlctpgsvx"
)

// when returns f if on is true.
func (f flags) when(on bool) flags {
	if on {
		return f
	}
	return 0
}

// An op is one call as the scripts take it.
type op struct {
	verb         verb
	owner        *store.Owner
	flags        flags
	lease        time.Duration
	count, reads int
	number       int64
	text         string
}

// grants reports whether the op can make its owner a holder or a waiter.
func (o *op) grants() bool { return o.verb == verbAcquire || o.verb == verbResume }

// unsettles reports whether the op takes away something that the client has left, or may
// leave something that a release must follow.
func (o *op) unsettles() bool { return o.verb == verbRelease || o.verb == verbLeave || o.grants() }

func (o *op) onLatch() bool {
	return o.verb == verbSet || o.verb == verbDown || o.verb == verbCount || o.verb == verbLeave
}

// proof is what must be established about the server for the op's reply to count.
// A release that goes astray only keeps the lock for longer.
func (o *op) proof() batch.Proof {
	switch {
	case o.grants(), o.verb == verbFence, o.verb == verbRenew && o.lease > 0:
		return batch.Acknowledged
	case o.verb == verbForce, o.verb == verbSet, o.verb == verbDown:
		return batch.OnPrimary
	}
	return batch.NoProof
}

// encode fills in what c is to send.
func (o *op) encode(c *batch.Call) {
	key, name, stem := o.owner.Key, o.owner.Name, stem(o.owner.Key)
	c.Keys, c.Proof = [2]string{key, stem}, o.proof()
	if o.onLatch() {
		c.Script, c.Args = latchScript, []any{string(o.verb), name, o.number, o.text}
		if c.SideKeys = []string{stem + "wait:" + name}; o.verb == verbSet || o.verb == verbDown {
			c.SideKeys[0] = stem + "done:" + name
		}
		return
	}
	// A reader's lease is left out, since the script alone knows who the readers are.
	c.SideKeys = []string{stem + "queue", stem + "waiters", stem + "leases"}
	if o.flags&fenced != 0 || o.verb == verbFence {
		c.SideKeys = append(c.SideKeys, "redisson_lock_token:"+braced(key))
	}
	c.Script, c.Args = lockScript, o.lockArgs()
}

func (o *op) lockArgs() []any {
	mode, count, extra := o.owner.Mode, o.count, o.reads
	switch {
	case mode == store.Semaphore:
		count, extra = int(o.owner.Permits), int(o.owner.Limit)
	case mode == store.Write && o.grants() && count == 0: // This restores a downgraded hold.
		mode, count, extra = store.Read, o.reads, 0
	}
	detail := make([]byte, 0, 64)
	for i := range len(flagLetters) {
		if o.flags&(1<<i) != 0 {
			detail = append(detail, flagLetters[i])
		}
	}
	for _, n := range [...]int64{int64(count), int64(extra), o.number} {
		detail = strconv.AppendInt(append(detail, ' '), n, 10)
	}
	detail = append(append(detail, ' '), o.text...)
	return []any{string(o.verb), mode.String(), o.owner.Name, millis(o.lease), string(detail)}
}

// millis rounds up, so that Redis never keeps less than was counted on.
func millis(d time.Duration) int64 {
	return int64((max(d, 0) + time.Millisecond - 1) / time.Millisecond)
}
