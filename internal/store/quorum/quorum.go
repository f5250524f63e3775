// Package quorum is the Store on a majority of independent nodes (Redlock). It asks
// all nodes at once, and answers as soon as the outcome is certain.
package quorum

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
)

const (
	// MaxNodes is the largest quorum.
	MaxNodes = 64
	// surveyPatience is how long Inspect and Break wait for the nodes beyond a majority.
	surveyPatience = 250 * time.Millisecond
)

// A Quorum is a Store made of Stores.
type Quorum struct {
	nodes []Node
	sched sched.Scheduler

	mu     sync.Mutex
	voting map[*store.Owner]*vote // on each ask that is not yet decided
}

// New returns the Quorum of nodes.
func New(nodes []Node, s sched.Scheduler) *Quorum {
	return &Quorum{nodes: nodes, sched: s, voting: make(map[*store.Owner]*vote)}
}

// Acquire implements store.Store. After an ask that did not succeed, the caller gives
// back the minority by releasing the owner.
func (q *Quorum) Acquire(r store.Acquire, done func(store.AcquireResult)) {
	question := toAcquire
	if r.From != "" {
		question = toConfirm
	}
	finish := func(result store.AcquireResult) {
		q.setVote(r.Owner, nil)
		done(result)
	}
	v := q.newVote(question, r.Patience, func(result store.Result, ballots []ballot) {
		if merged := mergeAsks(result, ballots); merged.Outcome == store.Done && r.Fenced {
			q.fence(r, merged.Tokens, finish)
		} else {
			finish(merged)
		}
	})
	q.setVote(r.Owner, v)
	for i, node := range q.nodes {
		node.Acquire(r, func(result store.AcquireResult) { v.cast(i, ballot{AcquireResult: result}) })
	}
}

// fence writes the highest token back to a majority before any is handed out. The next
// holder's majority overlaps that one, so its token is higher.
func (q *Quorum) fence(r store.Acquire, tokens store.Tokens, done func(store.AcquireResult)) {
	v := q.newVote(toConfirm, 0, func(result store.Result, _ []ballot) {
		if result.Outcome == store.NotHeld {
			result.Outcome = store.Unavailable
		}
		done(store.AcquireResult{Result: result, Tokens: tokens})
	})
	q.setVote(r.Owner, v)
	for i, node := range q.nodes {
		node.Fence(r, tokens.LastToken, func(result store.Result) { v.cast(i, ballotOf(result)) })
	}
}

func (q *Quorum) setVote(owner *store.Owner, v *vote) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.voting[owner] = v
	if v == nil {
		delete(q.voting, owner)
	}
}

// Silence implements store.Store, with how the vote on owner's ask stands.
func (q *Quorum) Silence(owner *store.Owner) error {
	q.mu.Lock()
	v := q.voting[owner]
	q.mu.Unlock()
	if v == nil {
		return batch.ErrNoAnswer
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.explain()
}

// Check implements store.Store.
func (q *Quorum) Check() {
	for _, node := range q.nodes {
		node.Check()
	}
}

// OnLoss implements store.Store.
func (q *Quorum) OnLoss(hear func()) {
	for _, node := range q.nodes {
		node.OnLoss(hear)
	}
}

// Heartbeat implements store.Store. A quorum keeps no queue, so no ask has a place.
func (q *Quorum) Heartbeat(r store.Heartbeat, done func(store.HeartbeatResult)) {
	result := store.HeartbeatResult{Result: store.Result{Outcome: store.Busy}}
	for i := range r.Asks {
		result.MustAsk = append(result.MustAsk, i)
	}
	q.sched.Go(func() { done(result) })
}

// Renew implements store.Store. It puts the hold back on nodes that have lost it. That takes the
// place of a reclaim, which a quorum never offers: a majority that has forgotten the hold may be
// made of nodes that forgot at different times, with a grant in between.
func (q *Quorum) Renew(r store.Renew, done func(store.RenewResult)) {
	v := q.newVote(toConfirm, 0, func(result store.Result, ballots []ballot) {
		done(store.RenewResult{Result: result, Revocation: revocationIn(ballots)})
	})
	if r.Lease > 0 && !r.Transfer && !r.Owner.Upgrade {
		v.lacking = func(node Node) { node.Restore(r) }
	}
	for i, node := range q.nodes {
		node.Renew(r, func(result store.RenewResult) {
			b := ballotOf(result.Result)
			b.Revocation = result.Revocation
			v.cast(i, b)
		})
	}
}

// revocationIn returns any node's.
func revocationIn(ballots []ballot) store.Revocation {
	for _, b := range ballots {
		if b.Revoked {
			return b.Revocation
		}
	}
	return store.Revocation{}
}

// Release implements store.Store.
func (q *Quorum) Release(r store.Release, done func(store.ReleaseResult)) {
	v := q.newVote(toRelease, r.Patience, func(result store.Result, ballots []ballot) {
		done(store.ReleaseResult{Result: result, Heard: slices.ContainsFunc(ballots, func(b ballot) bool { return b.heard })})
	})
	for i, node := range q.nodes {
		node.Release(r, func(result store.ReleaseResult) {
			b := ballotOf(result.Result)
			b.heard = result.Heard
			if result.MayHaveApplied() {
				b.Outcome = store.Done
			}
			v.cast(i, b)
		})
	}
}

// Break implements store.Store.
func (q *Quorum) Break(key, holder string, done func(store.Result)) {
	q.onAny(func(node Node, done func(store.Result)) { node.Break(key, holder, done) }, done)
}

// Revoke implements store.Store.
func (q *Quorum) Revoke(key string, holder store.Holder, reason string, done func(store.Result)) {
	q.onAny(func(node Node, done func(store.Result)) { node.Revoke(key, holder, reason, done) }, done)
}

// onAny sends a request about a holder to every node. It is Done if any of them has that holder.
func (q *Quorum) onAny(send func(Node, func(store.Result)), done func(store.Result)) {
	v := q.newVote(toSurvey, surveyPatience, func(result store.Result, ballots []ballot) {
		if result.Outcome == store.Done && !slices.ContainsFunc(ballots, func(b ballot) bool { return b.Outcome == store.Done }) {
			result.Outcome = store.NotHeld
		}
		done(result)
	})
	for i, node := range q.nodes {
		send(node, func(result store.Result) { v.cast(i, ballotOf(result)) })
	}
}

// Inspect implements store.Store.
func (q *Quorum) Inspect(key string, done func(store.InspectResult)) {
	v := q.newVote(toSurvey, surveyPatience, func(result store.Result, ballots []ballot) {
		done(store.InspectResult{Result: result, Status: mergeStatuses(ballots)})
	})
	for i, node := range q.nodes {
		node.Inspect(key, func(result store.InspectResult) {
			b := ballotOf(result.Result)
			if result.Outcome == store.Done {
				b.status = &result.Status
			}
			v.cast(i, b)
		})
	}
}

// Subscribe implements store.Store. The subscription is up while any node's is.
func (q *Quorum) Subscribe(topic store.Topic, notify func(store.Notice)) (stop func()) {
	// The mutex keeps the nodes' ups and downs in the order in which they are counted.
	var mu sync.Mutex
	up := 0
	stops := make([]func(), len(q.nodes))
	for i, node := range q.nodes {
		stops[i] = node.Subscribe(topic, func(n store.Notice) {
			mu.Lock()
			defer mu.Unlock()
			switch n.Kind {
			case store.SubscriptionUp:
				up++
			case store.SubscriptionDown:
				up--
				if up > 0 {
					return
				}
			}
			notify(n)
		})
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// mergeAsks returns the highest tokens, or the holder that most nodes name.
func mergeAsks(result store.Result, ballots []ballot) store.AcquireResult {
	merged := store.AcquireResult{Result: result, Revocation: revocationIn(ballots)}
	held := make(map[string]int)
	for _, b := range ballots {
		// A node that has the last holder's write-back begins its block above that.
		merged.Token, merged.LastToken = max(merged.Token, b.Token), max(merged.LastToken, b.LastToken)
		merged.SeenKey = cmp.Or(merged.SeenKey, b.SeenKey)
		merged.Partial = merged.Partial || b.Outcome == store.Done || b.Outcome == store.Delayed
		merged.Unfinished = merged.Unfinished || b.Unfinished
		if b.Outcome != store.Busy {
			continue
		}
		held[b.Holder]++
		if held[b.Holder] > held[merged.Holder] || b.Holder == merged.Holder {
			merged.Holder, merged.Left, merged.External = b.Holder, b.Left, b.External
		}
	}
	merged.Pause = pauseOf(result.Outcome, ballots)
	merged.Split = result.Outcome == store.Busy && held[merged.Holder] < majority(len(ballots))
	return merged
}

// pauseOf returns when an ask with the given outcome is worth following up: once all its delayed
// keys count, or as soon as any node that abstains votes again.
func pauseOf(outcome store.Outcome, ballots []ballot) store.Pause {
	var pauses []store.Pause
	for _, b := range ballots {
		if b.Outcome == outcome && (outcome == store.Delayed || outcome == store.Withheld) {
			pauses = append(pauses, b.Pause)
		}
	}
	byLength := func(a, b store.Pause) int { return cmp.Compare(a.Lasts, b.Lasts) }
	switch {
	case len(pauses) == 0:
		return store.Pause{}
	case outcome == store.Delayed:
		return slices.MaxFunc(pauses, byLength)
	}
	// A node that does not have the key has no wait of its own, and must not hide that of the others.
	if waiting := slices.DeleteFunc(slices.Clone(pauses), func(p store.Pause) bool { return p.Lasts == 0 }); len(waiting) > 0 {
		pauses = waiting
	}
	return slices.MinFunc(pauses, byLength)
}
