package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// This file has how a wait ends before a grant: at its limit, or when it is cancelled.

// Silence is how long an ask may go unanswered before an earlier refusal no
// longer counts as the reason for a failed wait.
const Silence = 500 * time.Millisecond

func (s step) silent(a *acquisition) bool {
	return a.state == asking && s.now.Sub(a.ask.sentAt) > Silence
}

// answering reports whether an answer from Redis is worth waiting for.
func (s step) answering(a *acquisition) bool {
	return (!a.last.outage() || a.last.paused()) && !s.silent(a)
}

// refusedBefore reports whether the latest word on the lock is a refusal from before w came. Its holder may have gone meanwhile.
func (a *acquisition) refusedBefore(w *Waiter) bool {
	return a.last.Outcome == store.Busy && a.lastAt < w.arrived
}

// lacksAnswer reports whether nothing is known of the lock since w came.
func (s step) lacksAnswer(w *Waiter) bool {
	a := w.acquisition
	return a.last.Reason == None || a.refusedBefore(w) && s.grants.empty()
}

// obstacle is the reason to give for a wait that ends now.
func (s step) obstacle(a *acquisition) Failure {
	// An error says more than silence does, but a quorum can say how its vote stands.
	if a.last.Reason == None || s.silent(a) && (s.config.Quorum || !a.last.outage()) {
		return Failure{Reason: NoAnswer, Asker: a.owner}
	}
	return a.last
}

// giveUp ends the wait of w, which is in an acquisition.
func (s step) giveUp(w *Waiter) {
	a := w.acquisition
	f := s.obstacle(a)
	if f.Reason == Answered && a.refusedBefore(w) && !s.grants.empty() {
		f = s.grants.last().inTheWay()
	}
	s.leave(w, f, s.answering(a))
}

// onOverdue is for a waiter in an acquisition: at its limit, after each answer that comes
// later, and at the end of its Grace.
func (s step) onOverdue(w *Waiter) {
	a := w.acquisition
	afterPause := a.state == asking && a.justExcused()
	switch {
	case !s.lacksAnswer(w) && !afterPause:
		s.giveUp(w)
	case s.now < w.graceEnd && s.answering(a):
		// To withdraw the ask would take longer than to hear its answer. Under overload
		// every short wait would otherwise end just before its grant arrives.
		a.hasOverdue = true
		s.scheduleWaiter(w)
		if a.state != asking {
			s.askAt(a, s.now)
		}
	case s.lacksAnswer(w):
		s.leave(w, Failure{Reason: NoAnswer, Asker: a.owner}, false)
	default:
		s.giveUp(w)
	}
}
