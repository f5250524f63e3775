package core

import (
	"time"

	"github.com/redlatch/redlatch/internal/store"
)

// This file has what an acquisition does while a server that has lost data grants nothing.

// longestExcuse is how much of a call's waiting is not counted against its limit. It covers a grace period
// and a few lock-delays. Without it a single attempt would never end on a server that evicts each key at once.
const longestExcuse = 4 * time.Second

// pause follows Withheld and Delayed.
func (s step) pause(a *acquisition, r store.Result) {
	if r.Outage {
		s.out.Outages = append(s.out.Outages, a.last)
	}
	for w := range a.waiters.all() {
		s.tellOfPause(w, r.Err)
	}
	s.stopListening(a)
	a.notices = notices{}
	if r.Outcome == store.Delayed {
		s.becomeOnProbation(a, r.Lasts)
		return
	}
	// A key that the owner has taken is in the way of the holder that comes to reclaim it. Nobody is
	// woken, since the next waiter would be in the way too. A ticket cannot be given back.
	if a.ticket() == nil {
		s.releaseOwner(a, true)
		a.refusedBy = nobody
	}
	pause := r.Lasts
	if r.Outage {
		pause = min(pause, s.config.PollPause(true, 0)) // The address may soon lead to a server that grants.
	}
	if pause == 0 {
		pause = s.config.PollPause(false, a.misses)
		a.misses++
	}
	s.becomeBackoff(a, s.now.Add(pause))
}

// confirmProbation asks whether a's owner still has the key.
func (s step) confirmProbation(a *acquisition) {
	ask := s.newAsk(a)
	ask.Request.Confirms = true
	ask.Request.Lease += max(a.probationEnd.Sub(s.now), 0)
	s.out.Asks = append(s.out.Asks, ask)
}

// excuseAll keeps a short pause from counting against a's waiters.
func (s step) excuseAll(a *acquisition, p store.Pause) {
	// The limit must fall just after the next ask, so that even the shortest wait hears its answer.
	a.excusedTo = s.now.Add(max(p.Lasts, s.config.PollPause(false, a.misses)) + time.Millisecond)
	for w := range a.waiters.all() {
		s.excuse(w, max(a.ask.sentAt, w.arrived), a)
	}
}

// excuse puts off w's limit by what it has not been excused yet of the time from then to the end of a's pause.
func (s step) excuse(w *Waiter, from Instant, a *acquisition) {
	s.tellOfPause(w, a.last.Err)
	more := max(a.excusedTo.Sub(max(from, w.excusedTo)), 0)
	if w.Limit != 0 {
		more = max(more, a.excusedTo.Sub(w.limit()))
	}
	if w.Excused+more > longestExcuse {
		return
	}
	w.Excused, w.excusedTo, w.graceEnd = w.Excused+more, max(w.excusedTo, a.excusedTo), 0
	s.scheduleWaiter(w)
}

// justExcused reports whether a's last ask is the first after a pause that its waiters were excused.
func (a *acquisition) justExcused() bool { return a.last.paused() && a.ask.sentAt <= a.excusedTo }

func (s step) tellOfPause(w *Waiter, why error) {
	if !w.told {
		w.told = true
		s.out.Blocked = append(s.out.Blocked, Blocked{Waiter: w, Pause: why})
	}
}
