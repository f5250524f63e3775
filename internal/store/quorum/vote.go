package quorum

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
)

// A Node is a Store that can be part of a quorum.
type Node interface {
	store.Store
	// Fence raises the token counter to token, if the ask r holds the lock.
	Fence(r store.Acquire, token int64, done func(store.Result))
	// Restore puts back the hold that r would renew, if it fits.
	Restore(r store.Renew)
	Name() string
	Warn(message string, cause error)
}

// A ballot is one node's answer. It has the fields of every kind of result.
type ballot struct {
	store.AcquireResult
	heard  bool
	status *store.Status
}

func ballotOf(r store.Result) ballot { return ballot{AcquireResult: store.AcquireResult{Result: r}} }

// A vote gathers the nodes' answers to one request.
type vote struct {
	quorum   *Quorum
	question question
	patience time.Duration
	// decided is called once, with the ballots as they stood.
	decided func(store.Result, []ballot)
	// lacking, if set, is called for each node that does not have a hold which a
	// majority has confirmed.
	lacking func(Node)

	mu        sync.Mutex
	ballots   []ballot
	outcome   store.Outcome
	timer     sched.Timer
	impatient bool // the votes still missing are not waited for
}

func (q *Quorum) newVote(question question, patience time.Duration, decided func(store.Result, []ballot)) *vote {
	return &vote{quorum: q, question: question, patience: patience, decided: decided, ballots: make([]ballot, len(q.nodes))}
}

func (v *vote) cast(node int, b ballot) {
	v.mu.Lock()
	if err := v.secondVote(b); err != nil {
		b = ballotOf(store.Result{Outcome: store.Unavailable, Err: err})
		if driver.Permanent(err) {
			b.Outcome = store.Refused
		}
		defer v.quorum.nodes[node].Warn("two nodes of the quorum are one server", err)
	}
	v.ballots[node] = b
	v.restore(node)
	v.settleAndUnlock()
}

// secondVote returns an error if b is a yes from a server that has given one
// already, under another address.
func (v *vote) secondVote(b ballot) error {
	const advice = "and a server votes once: name each only once"
	if b.Outcome != store.Done {
		return nil
	}
	// Each ask has a new owner. If that holds already, another node's ask may have made
	// it so, and where a server gives no name nothing can show otherwise.
	suspect := b.Server == "" && b.Again
	for i, other := range v.ballots {
		switch {
		case other.Outcome != store.Done:
		case b.Server != "" && other.Server == b.Server:
			return driver.Lasting("it is the same server as %s, %s", v.quorum.nodes[i].Name(), advice)
		case (b.Server == "") != (other.Server == ""):
			suspect = suspect || b.Again || other.Again
		}
	}
	if suspect {
		return fmt.Errorf("it may be the same server as another node, %s", advice)
	}
	return nil
}

// settleAndUnlock answers the caller if the outcome has just become known.
func (v *vote) settleAndUnlock() {
	var c counts
	var result store.Result
	for _, b := range v.ballots {
		c[b.Outcome]++
		result.Repeated = result.Repeated || b.Repeated
	}
	verdict := tally(v.question, c)
	decidable := v.outcome == store.Unknown && verdict.outcome != store.Unknown
	waits := decidable && verdict.provisional && !v.impatient
	if waits && v.timer == nil {
		v.timer = v.quorum.sched.After(v.patience, v.stopWaiting)
	}
	if !decidable || waits {
		v.mu.Unlock()
		return
	}
	v.outcome, result.Outcome = verdict.outcome, verdict.outcome
	if v.outcome != store.Done {
		result.Err = v.explain()
	}
	if v.timer != nil {
		v.timer.Stop()
	}
	for node := range v.ballots {
		v.restore(node)
	}
	ballots := append([]ballot(nil), v.ballots...)
	v.mu.Unlock()
	v.decided(result, ballots)
}

// restore follows only a vote that a majority has confirmed, so it can never be what
// makes a majority of a lost hold.
func (v *vote) restore(node int) {
	if v.lacking != nil && v.outcome == store.Done && v.ballots[node].Outcome == store.NotHeld {
		v.lacking(v.quorum.nodes[node])
	}
}

// stopWaiting decides without the votes that are still missing.
func (v *vote) stopWaiting() {
	v.mu.Lock()
	v.impatient = true
	v.settleAndUnlock()
}

// A voteError says how each node voted.
type voteError struct {
	votes  []string
	causes []error
}

func (a *voteError) Error() string   { return strings.Join(a.votes, "; ") }
func (a *voteError) Unwrap() []error { return a.causes }

func (v *vote) explain() error {
	a := &voteError{}
	var permanent []error
	for i, b := range v.ballots {
		var said string
		switch {
		case b.Outcome == store.Unknown:
			said = "has not answered"
		case b.Outcome == store.Done:
			said = "agreed"
		case b.Outcome == store.Busy:
			said = "refused"
		case b.Outcome == store.NotHeld:
			said = "does not have the hold"
		case b.Outcome == store.Withheld, b.Outcome == store.Delayed:
			said, a.causes = fmt.Sprint("waits: ", b.Err), append(a.causes, b.Err)
		case driver.Permanent(b.Err):
			said, permanent = fmt.Sprint("failed: ", b.Err), append(permanent, b.Err)
		default:
			said, a.causes = fmt.Sprint("failed: ", b.Err), append(a.causes, b.Err)
		}
		a.votes = append(a.votes, v.quorum.nodes[i].Name()+" "+said)
	}
	// A wait ends on a permanent error, so a minority's must not show as one.
	if len(permanent) > len(v.ballots)-majority(len(v.ballots)) {
		a.causes = permanent
	}
	return a
}
