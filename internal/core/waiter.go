package core

// arrive notes the start of a request for a hold.
func (s step) arrive(w *Waiter) {
	w.arrived = s.now
	s.scheduleWaiter(w)
}

// scheduleWaiter sets w's alarm for whatever it needs next.
func (s step) scheduleWaiter(w *Waiter) {
	at := Never
	if w.overdue() {
		at = w.graceEnd
	} else if w.Limit != 0 {
		at = w.limit()
	}
	s.alarms.Set(&w.alarm, w, int64(min(at, orNever(w.retryAt))))
}

// limit is when w gives up, if it has a Limit.
func (w *Waiter) limit() Instant { return w.Limit.Add(w.Excused) }

func (w *Waiter) overdue() bool { return w.graceEnd != 0 }

// noteOverdue begins w's Grace if its limit has just passed. A waiter that came after its limit is a
// later step of a call, and gets only what is left. So a call has one Grace, however many steps it has.
func (s step) noteOverdue(w *Waiter) {
	switch {
	case w.Limit == 0 || w.overdue() || s.now < w.limit():
	case w.arrived >= w.limit():
		w.graceEnd = w.limit().Add(Grace)
	default:
		w.graceEnd = s.now.Add(Grace)
	}
}

// recallOverdue has those of a's waiters that only wait for an answer look at it, later in this step.
func (s step) recallOverdue(a *acquisition) {
	if !a.hasOverdue {
		return
	}
	a.hasOverdue = false
	for w := range a.waiters.all() {
		if w.overdue() {
			s.alarms.Set(&w.alarm, w, int64(s.now))
		}
	}
}

// wake gives w its result. It must be in no list.
func (s step) wake(w *Waiter, f Failure) {
	s.alarms.Clear(&w.alarm)
	w.state, w.Failure = woken, f
	s.out.Woken = append(s.out.Woken, w)
}

// Forgotten reports whether no later event can refer to w, which has been woken.
func (w *Waiter) Forgotten() bool { return !w.lent }

// wakeAfter gives w its result once r is answered, or after Grace. Otherwise a caller
// whose call has returned could find the lock busy with nobody holding it.
func (s step) wakeAfter(r *Release, w *Waiter, f Failure) {
	s.alarms.Set(&w.alarm, w, int64(min(s.now.Add(Grace), orNever(w.graceEnd))))
	r.waiter, w.lent, w.state, w.Failure = w, true, withdrawing, f
}

func (s step) block(w *Waiter, holder string) {
	if !w.told && !w.OneAttempt {
		w.told = true
		s.out.Blocked = append(s.out.Blocked, Blocked{Waiter: w, Holder: holder})
	}
}

// waitsOn reports whether w goes on waiting after an attempt has ended with f.
func (w *Waiter) waitsOn(f Failure) bool { return !w.OneAttempt && !w.overdue() && f.passing() }
