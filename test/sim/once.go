package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	library "github.com/redlatch/redlatch/internal/client"
	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/once"
)

// This file has the callers of work that is done once, and what is promised to them.

const (
	doneOnce     = "work is not run again while its result or its failure counts"
	runsWhenDue  = "a caller is given only a run that counts for it"
	staysForgot  = "a run that began before a Forget is given to nobody who calls after it"
	remembered   = 500 * time.Millisecond // for how long a run counts, and the length of a period
	periodMargin = remembered / 4
)

// A result is what a run has returned.
type result struct {
	key, value    string
	failed        bool
	call          *call
	askedAt       time.Duration // when its owner first asked
	startedAt, at time.Duration
	stored        bool // its Unlock has said so
	storedAt      time.Duration
	losses        int // how often data had been lost when it started
}

// A forget is a call to Forget.
type forget struct {
	key string
	interval
	done bool // it has returned no error
}

// once runs work that is to succeed once, or gets what another run has left.
func (r *run) once(c *client, want core.Want, policy once.Policy) {
	want.MinHold = 0
	k := r.request(c, nil, want)
	k.verb, k.policy = runOnce, policy
	h := k.take()
	if h == nil {
		if k.result.Found {
			r.found(k)
		}
		return
	}
	own := &result{key: want.Key, value: fmt.Sprint("result of ", h.owner()), failed: r.IntN(3) == 0, call: k, losses: len(r.losses)}
	own.askedAt, own.startedAt = r.owner(h.owner()).askedAt, r.now
	rival := r.someClient()
	switch r.IntN(4) {
	case 0, 1: // Another caller comes, and has the time to join the queue. Or it comes for a later period.
		r.spawn(rival, func() { rival.Sleep(r.upTo(oneOf(r, 0, 0, remembered))); r.once(rival, want, policy) })
		c.Sleep(r.upTo(20 * r.latency))
	case 2:
		r.spawn(rival, func() { r.forget(rival, want, policy) })
		c.Sleep(r.upTo(8 * r.latency))
	}
	r.work(c)

	own.at, r.results[want.Key], r.latest = r.now, append(r.results[want.Key], own), own
	finish, leaves := func() error { return k.turn.Succeed(own.value) }, true
	if own.failed {
		finish, leaves = func() error { return k.turn.Fail(errors.New(own.value)) }, policy.KeepFailure > 0 && !h.revoked
	} else {
		r.see("success", 1)
	}
	own.stored = h.unlockBy(finish) == nil && leaves
	own.storedAt = r.now
}

// somePolicy returns one in which all times are the same. The callers of one run agree on whether they have a period.
func (r *run) somePolicy() once.Policy {
	policy := once.Policy{Keep: remembered, KeepFailure: oneOf(r, 0, remembered)}
	if r.periodic {
		policy.Keep, policy.Schedule = 0, once.Every(remembered)
	}
	return policy
}

// forget forgets, and then calls.
func (r *run) forget(c *client, want core.Want, policy once.Policy) {
	c.Sleep(r.upTo(8 * r.latency))
	f := &forget{key: want.Key, interval: interval{r.now, time.Duration(core.Never)}}
	r.forgets = append(r.forgets, f)
	_, err := c.library.Forget(context.Background(), library.Forgetting{Key: want.Key, Policy: policy})
	f.to, f.done = r.now, err == nil
	r.see("forget", 1)
	r.once(c, want, policy)
}

// found follows a call that has been given a run.
func (c *checker) found(k *call) {
	key, text := k.wants[0].Key, k.turn.Value
	if k.result.Err != nil {
		text = k.result.Err.Error()
	}
	i := slices.IndexFunc(c.results[key], func(r *result) bool {
		return strings.HasSuffix(text, r.value) && r.failed == (k.result.Err != nil)
	})
	if i < 0 {
		c.fail(runsWhenDue, "a caller got %q, which no work has returned", text)
		return
	}
	r := c.results[key][i]
	c.see(map[bool]string{false: "result", true: "kept failure"}[r.failed], 1)
	if c.Faults == 0 && c.isOver(r, k) {
		c.fail(runsWhenDue, "a call that began at %v got the %s", k.began, r.value)
	}
	for _, f := range c.forgets {
		if f.key == key && f.done && r.startedAt < f.from && f.to < k.began && r.losses == len(c.losses) {
			c.fail(staysForgot, "a call that began at %v got the %s, which was forgotten by %v", k.began, r.value, f.to)
		}
	}
}

// periodsOf returns the first and the last period that the library may take a call for, if no fault has struck.
func (c *checker) periodsOf(k *call) (first, last time.Duration) {
	at, doubt := epochMicros*time.Microsecond+c.addresses[0].primary.reading(k.began)+periodMargin, 6*c.longestLatency+k.preempted+3*time.Millisecond
	doubt += (c.loop.now - k.began) / 50 // The clocks drift apart while it waits.
	return (at - doubt) / remembered, (at + doubt) / remembered
}

// isOver reports whether r is sure to count no longer for k.
func (c *checker) isOver(r *result, k *call) bool {
	if k.policy.Schedule == nil {
		return r.storedAt > 0 && k.began > r.storedAt+remembered+remembered/50+k.preempted+(c.loop.now-k.began)/50
	}
	_, ran := c.periodsOf(r.call)
	called, _ := c.periodsOf(k)
	return called > ran
}

// mayBeGone reports whether Redis need not have r.
func (c *checker) mayBeGone(r *result) bool {
	return !r.stored || r.losses != len(c.losses) || c.loop.now >= r.at+remembered-remembered/50 ||
		slices.ContainsFunc(c.forgets, func(f *forget) bool { return f.key == r.key && f.to >= r.askedAt })
}

// checkRun follows the start of the hold under which k is to run its work.
func (c *checker) checkRun(h *hold, k *call) {
	if len(c.owner(h.owner()).confirmedBy) == 0 {
		c.fail(doneOnce, "%v has started on a message, and has not looked for a result", h)
	}
	for _, r := range c.results[h.want.Key] {
		if c.mayBeGone(r) {
			continue
		}
		ran, _ := c.periodsOf(r.call)
		_, called := c.periodsOf(k)
		if k.policy.Schedule == nil || c.Faults == 0 && called <= ran {
			c.fail(doneOnce, "%v has started after the %s", h, r.value)
		}
	}
}

// checkLatestResult is to a success what checkBacking is to a hold.
func (c *checker) checkLatestResult() {
	r := c.latest
	if r == nil || r.failed || c.mayBeGone(r) {
		return
	}
	lacks := func(s *server) bool { return s.data.Get(r.key+"{"+r.key+"}:redlatch:result", s.ms()).Type == "" }
	if s := c.anySuccessor(c.addresses[0], lacks); s != nil {
		c.fail(doneOnce, "%s does not have the %s", s.name, r.value)
	}
}
