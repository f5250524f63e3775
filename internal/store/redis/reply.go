package redis

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/store"
)

// A reply is a script's answer to one op: its outcome, and the rest as it came.
type reply struct {
	store.Result
	number int64 // if it is only a number
	words  array // if it is an array
	acking bool  // writes on its server need acknowledgement

	standing guard.Standing
	marker   string
}

func decode(o *op, r batch.Result) reply {
	decoded := reply{acking: r.Acking, standing: r.Standing, marker: r.Marker}
	switch value := r.Value.(type) {
	case int64:
		decoded.number, decoded.Outcome = value, store.Done
		if value <= 0 && !o.onLatch() {
			decoded.Outcome = store.NotHeld
		}
	case string: // Only a plain GET gives one.
		decoded.words, decoded.Outcome = array{value}, store.Done
	case []any:
		decoded.words, decoded.Result = value, outcomeOf(o, value)
	default:
		decoded.Result = failed(o, fmt.Errorf("unexpected reply %v", value))
	}
	if r.Err != nil {
		decoded.Result = failed(o, r.Err)
	} else if r.Unacked != nil && (decoded.Outcome == store.Done || decoded.Outcome == store.Busy) {
		// The owner that is in the way may be as unacknowledged as this one would have been.
		decoded.Result = unreplicated(r.Unacked)
	}
	decoded.Repeated, decoded.Unsent = r.Copies > 1, r.Copies == 0 && errors.Is(r.Err, batch.ErrNoAnswer)
	decoded.Server, decoded.Process = r.Server, r.Process
	return decoded
}

func outcomeOf(o *op, a array) store.Result {
	switch a.text(0) {
	case "token", "again", "count", "status", "revoked", "awaited", "mail", "history", "forgot":
		return store.Result{Outcome: store.Done}
	case "busy", "touched":
		return store.Result{Outcome: store.Busy}
	case "finished":
		return store.Result{Outcome: store.Finished}
	case "lost":
		return store.Result{Outcome: store.NotHeld}
	case "damaged":
		return wrongKind(fmt.Errorf("%w ticket: it is for other permits than its owner holds", store.ErrInvalid))
	case "limit":
		return wrongKind(fmt.Errorf("it is in use with a limit of %d, not %d", a.number(1), o.owner.Limit))
	case "lacks":
		return failed(o, driver.Lacking(a.text(1), driver.ErrorReply(a.text(2))))
	case "error":
		return scriptFailed(o, driver.ErrorReply(a.text(1)))
	}
	return failed(o, fmt.Errorf("unexpected reply %v", []any(a)))
}

func unreplicated(err error) store.Result {
	if driver.Permanent(err) {
		return store.Result{Outcome: store.Refused, Err: fmt.Errorf("%w: %w", store.ErrNotReplicated, err)}
	}
	return store.Result{Outcome: store.NotReplicated, Err: err}
}

func wrongKind(err error) store.Result { return store.Result{Outcome: store.WrongKind, Err: err} }

// scriptFailed is the result when the server has refused a command inside the script.
func scriptFailed(o *op, err error) store.Result {
	switch {
	case !driver.WrongType(err):
		return failed(o, err)
	case o.verb == verbRenew || o.verb == verbReclaim || o.verb == verbRelease || o.verb == verbForce || o.verb == verbRevoke:
		return store.Result{Outcome: store.NotHeld}
	}
	_, why, _ := strings.Cut(err.Error(), "WRONGTYPE ")
	return wrongKind(errors.New(why))
}

// failed is the result for an error, which it explains in terms of locks.
func failed(o *op, err error) store.Result {
	switch {
	case errors.Is(err, driver.ErrChangesKeys):
		err = driver.Lasting("%w client: %w", store.ErrInvalid, err)
	case o.triesFairQueue && driver.Forbidden(err):
		err = fmt.Errorf("%w (Fair needs the keys redisson_lock_queue:* too)", err)
	case driver.Full(err):
		err = fmt.Errorf("the server is full, and grants nothing until it has memory to spare: %w", err)
	case driver.CrossSlot(err) && !sharesSlot(o.owner.Key):
		err = driver.Lasting("%w name: on a cluster, braces in it must form a hash tag, as in {user:7}:cart", store.ErrInvalid)
	case driver.CrossSlot(err):
		err = fmt.Errorf("the server puts the lock and its side keys in different slots: use a name and a prefix without braces, "+
			"or have it hash only the first hash tag, as Redis Cluster does (%w)", err)
	}
	if driver.Permanent(err) {
		return store.Result{Outcome: store.Refused, Err: err}
	}
	return store.Result{Outcome: store.Unavailable, Err: err}
}

// needsConfirm reports whether a grant message for the ask would have to be confirmed. Copies
// of one ask can be queued on two servers, and only the one that replied is known to need no
// acknowledgement.
func (r reply) needsConfirm() bool { return r.acking || r.Repeated || r.standing.MustConfirm() }

func (r reply) acquired(asker *store.Owner) store.AcquireResult {
	result, a := store.AcquireResult{Result: r.Result, Revocation: r.revocation()}, r.words
	if r.Outcome == store.Withheld {
		return result // Its tokens are to be given back, and no quorum must take them for the highest.
	}
	switch a.text(0) {
	case "token", "again":
		result.Token, result.LastToken, result.Again = a.number(1), max(a.number(1), a.number(2)), a.text(0) == "again"
		result.ServerTime = a.number(4)
	case "finished":
		result.ServerTime, result.Runs = a.number(1), r.runs()
	case "busy":
		holder := strings.TrimSuffix(a.text(2), ":write")
		result.Refusal = store.Refusal{
			Left: a.duration(1), Holder: holder, External: !isOurs(holder), Own: strings.HasPrefix(holder, asker.Name[:uuidLen]),
			Joined: a.number(3) == 1, SeenKey: a.text(4), Unfinished: a.number(5) == 1, NeedsConfirm: r.needsConfirm(),
		}
		result.AtGate = a.text(6) == "gate"
		switch store.ParseMode(a.text(6)) {
		case store.Mutex:
			result.Behind = holder
		case store.Write:
			result.Behind = holder + ":write"
		}
	}
	return result
}

// resultAt returns where the reply has the result of work that is done once, which its failure follows.
func (r reply) resultAt() (i int, has bool) {
	switch r.words.text(0) {
	case "finished":
		return 2, true
	case "status":
		return 10, true
	}
	return 0, false
}

func (r reply) runs() store.Runs {
	at, has := r.resultAt()
	if !has || r.Err != nil {
		return store.Runs{}
	}
	return store.Runs{Succeeded: parseRun(r.words.text(at)), Failed: parseRun(r.words.text(at + 1))}
}

// stub returns what stands for a large result in the reply, if anything does.
func (r reply) stub() (size int, id string, found bool) {
	if at, has := r.resultAt(); has && r.Err == nil {
		return parseStub(r.words.text(at))
	}
	return 0, "", false
}

func (r reply) renewed() store.RenewResult {
	result := store.RenewResult{Result: r.Result, Revocation: r.revocation(), ReclaimWithin: r.standing.Reclaim}
	if r.words.text(0) == "busy" && ParseOwner(strings.TrimSuffix(r.words.text(2), ":write")).Guarded {
		result.Rival = store.Waiting
	}
	return result
}

func (r reply) revocation() store.Revocation {
	if r.words.text(0) != "revoked" {
		return store.Revocation{}
	}
	return store.Revocation{Revoked: true, Reason: r.words.text(1)}
}

func (r reply) touched() store.HeartbeatResult {
	result := store.HeartbeatResult{Result: r.Result, NeedsConfirm: r.needsConfirm()}
	if a := r.words; a.text(0) == "touched" {
		result.SeenKey = a.text(1)
		for i := 2; i < len(a); i++ {
			result.MustAsk = append(result.MustAsk, int(a.number(i))-1)
		}
	}
	return result
}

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
