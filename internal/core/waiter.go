package core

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
	if !w.overdue { // An overdue waiter's Grace is running already.
		s.alarms.Set(&w.alarm, w, int64(s.now.Add(Grace)))
	}
	r.waiter, w.lent, w.state, w.Failure = w, true, withdrawing, f
}

// giveGrace lets w, whose limit has passed, wait a little longer for its first answer.
func (s step) giveGrace(w *Waiter) {
	if !w.overdue {
		w.overdue = true
		s.alarms.Set(&w.alarm, w, int64(s.now.Add(Grace)))
	}
}

func (s step) block(w *Waiter, holder string) {
	if !w.told && !w.Once {
		w.told = true
		s.out.Blocked = append(s.out.Blocked, Blocked{Waiter: w, Holder: holder})
	}
}

// waitsOn reports whether w goes on waiting after an attempt has ended with f.
func (w *Waiter) waitsOn(f Failure) bool { return !w.Once && !w.overdue && f.passing() }

// limit is when w gives up, if it has a Limit.
func (w *Waiter) limit() Instant { return w.Limit.Add(w.Excused) }
