package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// silence is how long an ask may go unanswered before an earlier refusal no
// longer counts as the reason for a failed wait.
const silence = 500 * time.Millisecond

func (s step) machine() machine {
	if s.config.Quorum {
		return votingMachine{}
	}
	return queueing{}
}

func (s step) listOf(a *acquisition) *list[acquisition] {
	if a.style == sharedWait {
		return &s.shared
	}
	return &s.private
}

// findShared returns the acquisition that waiters with the given want join, or nil.
func (s step) findShared(want Want) *acquisition {
	for a := range s.shared.all() {
		if a.want == want {
			return a
		}
	}
	return nil
}

// newAcquisition returns an idle one with w as its waiter.
func (s step) newAcquisition(w *Waiter, style style) *acquisition {
	a := &acquisition{style: style, want: w.Want, began: s.now, last: w.Failure}
	s.listOf(a).push(&a.link, a)
	a.enqueue(w)
	return a
}

func (a *acquisition) enqueue(w *Waiter) {
	w.state, w.acquisition = waiting, a
	a.waiters.push(&w.link, w)
}

func (a *acquisition) dequeue(w *Waiter) {
	w.acquisition = nil
	a.waiters.remove(&w.link)
}

// onAcquire finds a new contender its acquisition.
func (s step) onAcquire(w *Waiter) {
	switch {
	case w.Once:
		s.advance(s.newAcquisition(w, singleAttempt))
	case w.Fair:
		s.advance(s.newAcquisition(w, privateWait))
	case !w.Mode.Exclusive() && s.findShared(w.Want) == nil:
		// Readers and permits do not queue behind each other while nobody is refused.
		s.advance(s.newAcquisition(w, firstAttempt))
	default:
		s.joinShared(w)
	}
}

func (s step) joinShared(w *Waiter) {
	if a := s.findShared(w.Want); a != nil {
		a.enqueue(w)
		s.block(w, a.last.Holder)
	} else {
		s.advance(s.newAcquisition(w, sharedWait))
	}
}

// advance follows every change to a's waiters. It starts an idle acquisition that has
// any, and finishes one that has none, returning its withdrawal if it needs one.
func (s step) advance(a *acquisition) *Release {
	if !a.waiters.empty() {
		if a.state == idle {
			s.machine().start(s, a)
		}
		return nil
	}
	r := s.machine().withdraw(s, a, false)
	s.reset(a)
	a.state = finished
	s.listOf(a).remove(&a.link)
	if a.ticket != nil {
		s.spend(a.ticket, a.resumed)
	}
	return r
}

// spend follows an attempt to resume a ticket.
func (s step) spend(t *Ticket, resumed bool) {
	if !resumed && !t.local {
		return // The ticket may still be good.
	}
	// After a success this is for a late ask, or a node that missed the swap.
	request := store.Release{Owner: t.Owner, Foreign: true, NoNotify: resumed && s.config.Quorum, RetryFor: s.config.WatchdogLease}
	s.send(request)
	if s.config.Quorum && t.Was != "" {
		// A node that missed the transfer still has the owner from before it.
		request.Owner = &store.Owner{Lock: t.Owner.Lock, Name: t.Was}
		s.send(request)
	}
}

// win turns a's owner into a grant for its first waiter. It reports false if the lease,
// which counts from the last ask, is over already.
func (s step) win(a *acquisition, lease time.Duration, token int64) bool {
	// The lease may have begun as early as the moment the ask left.
	sentAt := a.ask.sentAt
	deadline := sentAt.Add(validFor(lease))
	if s.now >= deadline {
		return false
	}
	if a.ticket != nil {
		token, a.resumed = a.ticket.Token, true
	}
	g := s.startGrant(a.owner, a.want.Terms, token, deadline)
	s.startWatchdog(g, sentAt, lease)
	s.keepListening(a)
	s.reset(a)
	a.misses, a.last = 0, Taken()
	a.last.Holder = g.owner.Name
	s.serve(a, g)

	if a.want.Mode == store.Read {
		// The readers who have waited go in with the first, before any writer that came later.
		for w := range a.waiters.all() {
			a.dequeue(w)
			w.Failure = Taken()
			follower := s.newAcquisition(w, firstAttempt)
			follower.skipQueue = true
			s.advance(follower)
		}
	}
	s.advance(a)
	return true
}

// serve starts a hold on g for a's first waiter.
func (s step) serve(a *acquisition, g *grant) {
	w := a.waiters.first()
	a.dequeue(w)
	s.startHold(w, g, live)
	s.wake(w, Failure{})
}

// obstacle is the reason to give for a wait that ends now.
func (s step) obstacle(a *acquisition) Failure {
	silent := a.inFlight() && s.now.Sub(a.ask.sentAt) > silence
	// An error says more than silence does, but a quorum can say how its vote stands.
	if a.last.Reason == None || silent && (s.config.Quorum || !a.last.outage()) {
		return Failure{Reason: NoAnswer, Asker: a.owner}
	}
	return a.last
}

// leave takes w out of its acquisition, and gives it f.
func (s step) leave(w *Waiter, f Failure, awaitWithdrawal bool) {
	a := w.acquisition
	a.dequeue(w)
	if r := s.advance(a); r != nil && awaitWithdrawal {
		s.wakeAfter(r, w, f)
	} else {
		s.wake(w, f)
	}
}

// giveUp ends the wait of w, whose context has ended or whose limit has passed.
func (s step) giveUp(w *Waiter, pastLimit bool) {
	a := w.acquisition
	answering := !a.last.outage() && (!a.inFlight() || s.now.Sub(a.ask.sentAt) <= silence)
	if pastLimit && w == a.waiters.first() && a.inFlight() && a.last.Reason == None && answering {
		// To withdraw the ask would take longer than to hear its answer. Under overload
		// every short wait would otherwise end just before its grant arrives.
		s.giveGrace(w)
		return
	}
	s.leave(w, s.obstacle(a), answering)
}
