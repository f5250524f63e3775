package redis

import (
	"fmt"
	"strconv"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// A verb is what a call does. The files in lua define them.
type verb uint8

const (
	verbAcquire verb = iota
	verbTouch
	verbResume
	verbRenew
	verbReclaim
	verbRelease
	verbForce
	verbFence
	verbInspect
	verbRevoke
	verbAwaited
	verbForget

	verbReadResult // a plain GET, and no script

	verbPost
	verbCollect
	verbPut
	verbGet

	verbAppend
	verbRecall

	verbSet
	verbDown
	verbCount
	verbLeave
	verbDelete
)

// These are the verbs and the modes as arguments, which takes an allocation each.
var (
	words = [...]any{
		verbAcquire: "acquire", verbTouch: "touch", verbResume: "resume", verbRenew: "renew", verbReclaim: "reclaim", verbRelease: "release",
		verbForce: "force", verbFence: "fence", verbInspect: "inspect", verbRevoke: "revoke", verbAwaited: "awaited", verbForget: "forget", verbReadResult: "read result",
		verbPost: "post", verbCollect: "collect", verbPut: "put", verbGet: "get", verbAppend: "append", verbRecall: "recall",
		verbSet: "set", verbDown: "down", verbCount: "count", verbLeave: "leave", verbDelete: "delete",
	}
	modeWords = [...]any{"", store.Mutex.String(), store.Read.String(), store.Write.String(), store.Semaphore.String()}
)

func (v verb) String() string { return words[v].(string) }

// flags change how a call is served. They are in the order of their letters, whose
// meanings verbs.lua gives.
type flags uint32

const (
	waits flags = 1 << iota
	queues
	listens
	skipQueue
	fenced
	permanent
	confirms
	noNotify
	vets
	transfers
	block
	byMessage
	expectsToWait
	brief
	recorded
	fair
	once
	renames
	upgrades
	resizable
	returnsTokens
	gated
	alone
	failedRun

	flagLetters = "wqlctpksvxbmjurfonezyghd"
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
	lone         bool // it tries the small script for an uncontended mutex first
	recalls      bool // it may only find a result, and so is sent without WAIT first
	restores     bool // it puts a hold back on a node of a quorum, and asks for nothing new
	verifies     bool // it only finds out whether its holder is still there, which needs no acknowledgement
	flags        flags
	origin       store.Origin
	owner        *store.Owner
	lease        time.Duration
	count, reads int
	number       int64
	text         string
	resultSize   int // that of the large result which it is to read

	// triesFairQueue has an ask declare Redisson's fair queue, so that an ACL that would refuse the release refuses the grant.
	triesFairQueue bool
}

// grants reports whether the op can make its owner a holder or a waiter.
func (o *op) grants() bool {
	return o.verb == verbAcquire || o.verb == verbResume || o.verb == verbReclaim
}

// asks reports whether the op is for a grant that its owner has not had, and so must wait after a loss of data.
func (o *op) asks() bool {
	return o.verb == verbAcquire && !o.restores || o.verb == verbResume || o.verb == verbTouch
}

// unsettles reports whether the op takes away something that the client has left, or may
// leave something that a release must follow.
func (o *op) unsettles() bool { return o.verb == verbRelease || o.verb == verbLeave || o.grants() }

func (o *op) onLatch() bool { return o.verb >= verbSet }

func (o *op) changesLatch() bool {
	return o.verb == verbSet || o.verb == verbDown || o.verb == verbDelete
}

// proof is what must be established about the server for the op's reply to count.
// A release that goes astray, and leaves no result, only keeps the lock for longer.
func (o *op) proof() batch.Proof {
	switch {
	case o.recalls, o.verifies, o.verb == verbForce, o.verb == verbRevoke:
		return batch.OnPrimary
	case o.grants(), o.verb == verbTouch, o.verb == verbFence, o.verb == verbRenew && (o.lease > 0 || o.flags&renames != 0):
		return batch.Acknowledged
	case o.changesLatch(), o.verb == verbForget, o.verb == verbRelease && o.flags&once != 0:
		return batch.Acknowledged
	case o.verb == verbCount, o.verb == verbInspect, o.verb == verbRecall:
		return batch.InDatabase // In another one, the latch would be at zero, the lock free and the history empty.
	}
	return batch.NoProof
}

// encode fills in what c is to send. It uses args for the arguments.
func (o *op) encode(c *batch.Call, args *[5]any) {
	key, name := o.owner.Key, o.owner.Name
	c.Key, c.Proof, c.Asks, c.Origin = key, o.proof(), o.asks(), o.origin
	if o.verb == verbReadResult {
		c.Script, c.Keys = batch.Get, []any{stem(key) + "result"}
		return
	}
	if o.verb >= verbPost && o.verb <= verbGet {
		c.Script, c.Keys, c.Source = mailScript, []any{key, stem(key)}, true
		c.Args = append(args[:0], words[o.verb], key, o.text)
		return
	}
	if o.verb == verbAppend || o.verb == verbRecall {
		c.Script, c.Keys = historyScript, []any{key, stem(key)}
		c.Args = append(args[:0], words[o.verb], store.Millis(o.lease), o.text)
		return
	}
	if o.onLatch() {
		side := "wait:"
		if o.changesLatch() {
			side = "done:"
		}
		c.Script, c.Keys = latchScript, []any{key, stem(key), stem(key) + side + name, stem(key) + "deleted"}
		c.Args = append(args[:0], words[o.verb], name, o.number, o.text)
		return
	}
	c.Keys = declared(o)
	switch {
	case o.lone && o.verb == verbAcquire:
		c.Script, c.Args = loneAcquireScript, append(args[:0], words[o.verb], store.Millis(o.lease), name)
	case o.lone:
		c.Script, c.Args = loneReleaseScript, append(args[:0], words[o.verb], name)
	default:
		var buffer [64]byte
		mode, detail := o.appendDetail(buffer[:0])
		c.Script, c.Args = lockScript, append(args[:0], words[o.verb], modeWords[mode], name, store.Millis(o.lease), string(detail))
	}
}

// appendDetail appends the op's last argument, and returns the mode that goes with it.
func (o *op) appendDetail(detail []byte) (store.Mode, []byte) {
	mode, count, extra := o.owner.Mode, o.count, o.reads
	switch {
	case mode == store.Semaphore:
		count, extra = int(o.owner.Permits), int(o.owner.Limit)
	case mode == store.Write && o.grants() && count == 0: // This restores a downgraded hold.
		mode, count, extra = store.Read, o.reads, 0
	}
	flags := o.flags | upgrades.when(o.owner.Upgrade) | gated.when(o.owner.Upgradeable) | resizable.when(o.owner.Resizable)
	for i := range len(flagLetters) {
		if flags&(1<<i) != 0 {
			detail = append(detail, flagLetters[i])
		}
	}
	for _, n := range [...]int64{int64(count), int64(extra), o.number} {
		detail = strconv.AppendInt(append(detail, ' '), n, 10)
	}
	return mode, append(append(detail, ' '), o.text...)
}

// touchOf returns the heartbeat that stands for asks on one key.
func touchOf(behind string, asks ...op) op {
	var text []byte
	for _, ask := range asks {
		text = fmt.Appendf(text, "%s %s %d ", ask.owner.Name, ask.owner.Mode, store.Millis(ask.lease))
		_, text = ask.appendDetail(text)
		text = append(text, ',')
	}
	return op{verb: verbTouch, origin: asks[0].origin, owner: outsider(asks[0].owner.Key, behind), text: string(text)}
}

// outsider is the owner of a call by somebody who does not hold the lock.
func outsider(key, name string) *store.Owner {
	return &store.Owner{Lock: store.Lock{Key: key}, Name: name}
}
