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
	reply := Reply{Outcome: Failed, Err: r.Err}
	if r.Err == nil {
		reply = decodeValue(op, r.Value)
	}
	reply.Repeated, reply.Hinted = r.Copies > 1, r.Acking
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
	case "busy":
		holder := strings.TrimSuffix(a.text(2), ":write")
		return Reply{Outcome: Busy, Left: a.duration(1), Holder: holder, Joined: a.number(3) == 1}
	case "limit":
		return Reply{Outcome: WrongKind, Err: fmt.Errorf("it is in use with a limit of %d, not %d", a.number(1), op.Claim.Limit)}
	case "young":
		return Reply{Outcome: Failed, Err: errYoung}
	case "status":
		return Reply{Status: a.status()}
	case "error":
		return decodeError(op, a.text(1))
	}
	return Reply{Outcome: Failed, Err: fmt.Errorf("unexpected reply %v", value)}
}

func decodeError(op *Op, text string) Reply {
	_, why, wrongType := strings.Cut(text, "WRONGTYPE ")
	switch {
	case !wrongType:
		return Reply{Outcome: Failed, Err: scriptError(text)}
	case op.Verb == Renew || op.Verb == Release || op.Verb == Force:
		return Reply{Outcome: NotHeld}
	}
	return Reply{Outcome: WrongKind, Err: errors.New(why)}
}

// A scriptError is the server's refusal of a command inside the script.
type scriptError string

func (e scriptError) Error() string { return string(e) }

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
	for i := 5; i < len(a); i += 3 {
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
