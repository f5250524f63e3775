package core

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// recountPause is how long after a failed inner Unlock it is repeated.
const recountPause = time.Second

func (s step) onExtend(w *Waiter, h *Hold, lease time.Duration) {
	// A hold that has ended may have handed its grant to another, whose lease is its own.
	if h.state != live {
		s.wake(w, Failure{Reason: HoldEnded})
		return
	}
	if turn := h.grant.peek().turn; turn != nil {
		s.renew(turn.grant, forUnlock, nil, lease, 0) // An upgrade lasts only as long as its read.
	}
	s.renewFor(w, h.grant, forExtend, lease)
}

// onRefresh has a hold's times count from now, as if it had just been granted on w's terms.
func (s step) onRefresh(w *Waiter, h *Hold) {
	if h.state != live {
		s.wake(w, Failure{Reason: HoldEnded})
		return
	}
	if turn := h.grant.peek().turn; turn != nil && h.parent() == nil {
		s.refreshTurn(turn, w.Terms)
	}
	s.startTimes(h, w.Terms)
	if h.parent() == nil {
		h.grant.rarely().refreshedAt = s.now
	}
	if w.Lease == 0 {
		s.resumeWatchdog(h.grant)
	}
	s.renewFor(w, h.grant, forExtend, s.nestedSpan(h.grant, w.Terms))
}

// onShow gives a leader a new name. Redis knows a term by its token, so every earlier name
// still finds the lock, and later renewals repeat the change in case this one fails.
func (s step) onShow(w *Waiter, h *Hold, value string) {
	if h.state != live {
		s.wake(w, Failure{Reason: HoldEnded})
		return
	}
	traits := h.grant.want().traits(s.config.WatchdogLease)
	h.grant.rarely().shown = s.config.NewOwner(traits.OfLeader(h.token, value))
	s.renewFor(w, h.grant, forExtend, 0)
}

// onAlerted looks at the grants that a message may be about. The message itself proves nothing.
func (s step) onAlerted(owner string) {
	named := func(name string) bool { return len(name) >= len(owner) && name[:len(owner)] == owner }
	for g := range s.grants.all() {
		// A leader may be named by any of its earlier names, and an upgradeable read by its write.
		if named(g.owner.Name) || named(g.peek().recipient) || g.peek().shown != "" || g.owner.Upgradeable {
			s.look(g)
		}
	}
	// The message may have overtaken the answer that grants.
	for a := range s.acquisitions() {
		a.mustVerify = a.mustVerify || a.owner != nil && named(a.owner.Name)
	}
}

// onRenewalAnswered takes in the answer to a renewal, whatever it was for.
func (s step) onRenewalAnswered(r *Renewal, result store.RenewResult) {
	g, f := r.grant, FailureOf(result.Result)
	if !g.live() {
		return // Those who waited were woken when it ended.
	}
	if r.purpose == forReclaim {
		s.onReclaimAnswered(g, r, result)
		return
	}
	if result.Outcome == store.NotHeld && r.Request.Recipient != g.peek().recipient {
		// A transfer may have overtaken it, so it is sent again with the recipient's name.
		s.renewAgain(g, r)
		return
	}
	if result.Outcome == store.NotHeld && r.reclaims != g.peek().reclaims {
		s.renewAgain(g, r) // It has run before the grant was put back.
		return
	}
	if result.Outcome == store.NotHeld && g.mayReclaim(result) {
		s.reclaimAfter(g, r, result)
		return
	}
	if r.purpose == forWatchdog {
		for h := range g.holds.all() {
			if h == g.holds.first() || h.parent() == nil {
				s.out.Renewed = append(s.out.Renewed, Renewed{h, s.now.Sub(r.sentAt), f})
			}
		}
	}
	if result.Outcome == store.NotHeld {
		s.lose(g, &Loss{Cause: Gone, Err: result.Err})
		return
	}
	// An attempt that was stuck behind others must not hide what Redis has said to those.
	addsNothing := result.Unsent && g.peek().trouble != nil
	if !addsNothing && (result.Err != nil || g.rare != nil) {
		g.rarely().trouble = result.Err
	}
	if result.Outcome == store.Done {
		s.confirm(g, r)
		g.process = max(g.process, result.Process)
		s.revoke(g, result.Revocation)
	} else if r.purpose == forVerify {
		g.rarely().verifyAt = s.now.Add(verifyPause)
		s.schedule(g)
	} else if r.purpose == forUnlock && f.outage() {
		// A fixed lease has no renewal to do this, and a write that was given up would go on
		// shutting out readers.
		g.rarely().recountAt = s.now.Add(recountPause)
		s.schedule(g)
	}

	switch w := r.waiter; {
	case w == nil || w.state == woken:
	case r.purpose == forNest:
		s.onRecorded(w, f)
	default:
		s.endCall(w, f)
	}
}

// endCall gives its result to a waiter that waits for a renewal.
func (s step) endCall(w *Waiter, f Failure) {
	w.grant.rare.calls.remove(&w.link)
	switch w.purpose {
	case forTransfer:
		s.endTransfer(w, f)
	case forSplit:
		s.startSplit(w, f)
	default:
		s.wake(w, f)
	}
}

// onRecorded makes a nested hold live, tries again, or takes it back.
func (s step) onRecorded(w *Waiter, f Failure) {
	switch {
	case f.Reason == None:
		w.grant.rare.calls.remove(&w.link)
		w.Hold.state = live
		s.wake(w, f)
	case w.waitsOn(f):
		s.out.Outages = append(s.out.Outages, f)
		w.retryAt = s.now.Add(s.config.PollPause(false, w.failures))
		w.Failure, w.failures = f, w.failures+1
		s.scheduleWaiter(w)
	default:
		s.abandonNested(w, f)
	}
}

// confirm records that Redis has made the lease at least r.lease. A deadline never moves back.
func (s step) confirm(g *grant, r *Renewal) {
	deadline := s.deadlineOf(r.sentAt, r.lease, g.watchdog, g.renewUntil())
	if r.lease > 0 && deadline > g.deadline {
		g.deadline = deadline
		s.out.Extended = slices.AppendSeq(s.out.Extended, g.holds.all())
		if upgrade := g.peek().upgrade; upgrade != nil && upgrade.live() {
			s.out.Extended = slices.AppendSeq(s.out.Extended, upgrade.holds.all())
		}
		if r.suspicions != g.suspicions {
			s.verify(g) // It may have run before a loss, and what followed that did not know of this deadline.
		}
	}
	if g.renewAt != Never && r.lease >= 3*s.period(g) {
		g.renewAt = max(g.renewAt, s.nextRenewal(g, r.sentAt))
	}
	s.schedule(g)
}
