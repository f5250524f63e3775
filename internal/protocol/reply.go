package protocol

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/transport"
)

// An Outcome is the gist of a reply.
type Outcome uint8

// The outcomes. The last three come with Reply.Err.
const (
	OK      Outcome = iota
	NotHeld         // the owner does not hold the lock
	Busy
	WrongKind
	Unacked // done on the primary, but too few replicas have it
	Failed
)

// A Reply is the answer to an Op.
type Reply struct {
	Outcome Outcome
	Err     error // for Busy and NotHeld, a quorum's account of the vote
	Number  int64 // a token, or a latch's answer
	Status  *Status

	// Repeated is true if the script may have run more than once, so that
	// NotHeld after a release may be that release's own doing.
	Repeated bool
	// Heard is true if a release left the lock free and woke somebody.
	Heard bool
	// Again is true if an ask found its owner holding the lock already.
	Again bool
	// Server names the process that granted or renewed, if it gives a name.
	Server string
	// Key is the lock's key as Redis sees it, after any hook. It comes with Busy
	// and with Status, and the lock's channels are named after it.
	Key string

	// Channel is where a latch's changes are announced, and Marked is true if its
	// waiter has a mark.
	Channel string
	Marked  bool

	// The rest describes Busy.
	Left   time.Duration // when it is worth asking again at the latest
	Holder string
	Joined bool // the claim had no place in the queue, and now has
	Hinted bool // a grant message must be confirmed by asking
	Split  bool // no one holder has a quorum's majority
}

// Status is a lock's state.
type Status struct {
	State   string // a Mode, "plain", or empty when free
	Left    time.Duration
	Limit   int
	Waiters int
	Holders []Holder
}

// A Holder is one owner in a Status.
type Holder struct {
	Owner string
	Count int
	Left  time.Duration
}

var errYoung = errors.New("restarted too recently to vote")

func decode(op *Op, r transport.Result) Reply {
	var reply Reply
	if r.Err != nil {
		reply = failed(op, r.Err)
	} else {
		reply = decodeValue(op, r.Value)
	}
	// Copies of one ask can be queued on two servers, and only the one that replied
	// is known to need no acknowledgement.
	reply.Repeated, reply.Hinted, reply.Server = r.Copies > 1, r.Acking || r.Copies > 1, r.Server
	if reply.Outcome == OK && r.Unacked != nil {
		reply.Outcome, reply.Err = Unacked, r.Unacked
	}
	return reply
}

func decodeValue(op *Op, value any) Reply {
	if n, ok := value.(int64); ok {
		switch {
		case op.onLatch():
			return Reply{Number: n}
		case n == 0:
			return Reply{Outcome: NotHeld}
		}
		return Reply{Heard: n == 2}
	}
	list, _ := value.([]any)
	a := array(list)
	switch a.text(0) {
	case "token":
		return Reply{Number: a.number(1)}
	case "again":
		return Reply{Number: a.number(1), Again: true}
	case "count":
		return Reply{Number: a.number(1), Channel: a.text(2), Marked: a.number(3) == 1}
	case "lost":
		return Reply{Outcome: NotHeld}
	case "damaged":
		return Reply{Outcome: WrongKind, Err: fmt.Errorf("%w ticket: it is for other permits than its owner holds", ErrInvalid)}
	case "lacks":
		return lacking(op, a.text(1), scriptError(a.text(2)))
	case "busy":
		holder := strings.TrimSuffix(a.text(2), ":write")
		return Reply{Outcome: Busy, Left: a.duration(1), Holder: holder, Joined: a.number(3) == 1, Key: a.text(4)}
	case "limit":
		return Reply{Outcome: WrongKind, Err: fmt.Errorf("it is in use with a limit of %d, not %d", a.number(1), op.Claim.Limit)}
	case "young":
		return Reply{Outcome: Failed, Err: errYoung}
	case "status":
		return Reply{Status: a.status(), Key: a.text(5)}
	case "error":
		return decodeError(op, scriptError(a.text(1)))
	}
	return Reply{Outcome: Failed, Err: fmt.Errorf("unexpected reply %v", value)}
}

func decodeError(op *Op, err scriptError) Reply {
	switch {
	case !transport.WrongType(err):
		return failed(op, err)
	case op.Verb == Renew || op.Verb == Release || op.Verb == Force:
		return Reply{Outcome: NotHeld}
	}
	_, why, _ := strings.Cut(err.Error(), "WRONGTYPE ")
	return Reply{Outcome: WrongKind, Err: errors.New(why)}
}

// failed is the reply for an error, which it explains in terms of locks.
func failed(op *Op, err error) Reply {
	switch {
	case transport.Full(err):
		err = fmt.Errorf("the server is full, and grants nothing until it has memory to spare: %w", err)
	case transport.CrossSlot(err) && !sharesSlot(op.Claim.Key):
		err = transport.Lasting("%w name: on a cluster, braces in it must form a hash tag, as in {user:7}:cart", ErrInvalid)
	case transport.CrossSlot(err):
		err = fmt.Errorf("the server puts the lock and its side keys in different slots: use a name and a prefix without braces, "+
			"or have it hash only the first hash tag, as Redis Cluster does (%w)", err)
	}
	return Reply{Outcome: Failed, Err: err}
}

// lacking is the reply when a script cannot run a command that a holder needs.
func lacking(op *Op, command string, err error) Reply {
	if transport.Passing(err) {
		return failed(op, err)
	}
	return Reply{Outcome: Failed, Err: transport.Lasting(
		"a script cannot run %s, without which the lock could not be renewed or released: "+
			"use Redis 6.2 or later, and allow the command in the ACL (%w)", strings.ToUpper(command), err)}
}

// A scriptError is the server's refusal of a command inside the script.
type scriptError string

// Error leaves out the line end that Redis 6.2 gives some of them.
func (e scriptError) Error() string { return strings.TrimSpace(string(e)) }

// RedisError makes it a redis.Error.
func (scriptError) RedisError() {}

// An array reads a script's reply, with zero for whatever is missing.
type array []any

func (a array) at(i int) any {
	if i < len(a) {
		return a[i]
	}
	return nil
}

func (a array) text(i int) string {
	s, _ := a.at(i).(string)
	return s
}

func (a array) number(i int) int64 {
	n, _ := a.at(i).(int64)
	return n
}

func (a array) duration(i int) time.Duration { return time.Duration(a.number(i)) * time.Millisecond }

func (a array) status() *Status {
	s := &Status{State: a.text(1), Left: a.duration(2), Limit: int(a.number(3)), Waiters: int(a.number(4))}
	for i := 6; i < len(a); i += 3 {
		s.Holders = append(s.Holders, Holder{Owner: a.text(i), Count: int(a.number(i + 1)), Left: a.duration(i + 2)})
	}
	return s
}

// A Grant is a message from a release: the owner holds the lock for Lease,
// counted from when it sent the ask with number Seq.
type Grant struct {
	Seq   int64
	Lease time.Duration
}

// ParseGrant reads a grant message whose owner has been taken off its end.
func ParseGrant(message string) (Grant, bool) {
	first, second, _ := strings.Cut(message, " ")
	seq, err1 := strconv.ParseInt(first, 10, 64)
	ms, err2 := strconv.ParseInt(second, 10, 64)
	return Grant{Seq: seq, Lease: time.Duration(ms) * time.Millisecond}, err1 == nil && err2 == nil
}
