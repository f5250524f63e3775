package core

// NewLock returns a Lock that has no state.
func NewLock(config *Config) Lock { return Lock{config: config} }

// NextWake is when the Lock needs a Tick, or Never.
func (l *Lock) NextWake() Instant { return Instant(l.alarms.Next()) }

// Empty reports whether the Lock is as good as a new one, Drain and Close aside.
func (l *Lock) Empty() bool {
	return l.grants.empty() && l.shared.empty() && l.private.empty() && l.subscriptions.empty() && l.NextWake() == Never
}

// Lasting reports whether the Lock has a grant that is old enough to listen for its revocation.
func (l *Lock) Lasting() bool { return l.lasting > 0 }

// Holding reports whether the Lock has any grant.
func (l *Lock) Holding() bool { return !l.grants.empty() }

// Step takes in e, which happens at now, and adds to out what is to be done about it. Time
// must not go backwards from one step to the next.
func (l *Lock) Step(now Instant, e Event, out *Effects) {
	s := step{l, now, out}
	// No event may find a grant that is past its deadline, so the alarms come first.
	s.ringAlarms()
	switch e := e.(type) {
	case Acquire:
		if s.accepts(e.Waiter) {
			s.onAcquire(e.Waiter)
		}
	case Nest:
		s.onNest(e.Waiter, e.Parent)
	case Resume:
		if s.accepts(e.Waiter) {
			s.onResume(e.Waiter, e.Ticket, e.Owner)
		} else {
			s.spend(e.Ticket, false)
		}
	case Cancel:
		s.onCancel(e.Waiter, e.Overdue)
	case Unlock:
		s.onUnlock(e.Waiter, e.Hold, e.Unused, e.Result)
	case Extend:
		s.onExtend(e.Waiter, e.Hold, e.Lease)
	case Transfer:
		s.onTransfer(e.Waiter, e.Hold, e.Local)
	case Expel:
		s.onExpel(e.Waiter, e.Hold)
	case Forfeit:
		s.loseAll(Gone)
	case Show:
		s.onShow(e.Waiter, e.Hold, e.Value)
	case Drain:
		s.onDrain()
	case Close:
		s.onClose()
	case AskAnswered:
		s.onAskAnswered(e.Ask, e.Result)
	case HeartbeatAnswered:
		s.onHeartbeatAnswered(e.Heartbeat, e.Result)
	case RenewalAnswered:
		s.onRenewalAnswered(e.Renewal, e.Result)
	case ReleaseAnswered:
		s.onReleaseAnswered(e.Release, e.Result)
	case Poked:
		s.onPoked(e.Owner)
	case Doubted:
		s.onDoubted()
	case Noticed:
		s.onNotice(e.Subscription, e.Notice)
	}
	s.ringAlarms()
}

func (s step) accepts(w *Waiter) bool {
	if s.draining {
		s.wake(w, Failure{Reason: ClientClosed})
	}
	return !s.draining
}

func (s step) ringAlarms() {
	for {
		thing, due := s.alarms.Due(int64(s.now))
		if !due {
			return
		}
		switch thing := thing.(type) {
		case *grant:
			s.onGrantAlarm(thing)
		case *acquisition:
			s.onAcquisitionAlarm(thing)
		case *Waiter:
			s.onWaiterAlarm(thing)
		case *Subscription:
			s.unsubscribe(thing)
		case *yield:
			s.yield = nil
		}
	}
}

func (s step) onAcquisitionAlarm(a *acquisition) {
	if a.state == onProbation {
		s.confirmProbation(a)
	} else {
		s.machine().ask(s, a)
	}
}

func (s step) onWaiterAlarm(w *Waiter) {
	switch w.state {
	case waiting:
		if w.overdue {
			s.leave(w, s.obstacle(w.acquisition), false)
		} else {
			s.giveUp(w, true) // This is its limit, put off by what it was excused.
		}
	case withdrawing:
		s.wake(w, w.Failure)
	case confirming:
		switch {
		case s.now >= w.grant.deadline: // After a pause this alarm can be due before the grant's.
		case w.overdue:
			s.abandonNested(w, w.Failure)
		default:
			s.record(w)
		}
	}
}

// onCancel does nothing for a waiter that has its result, or waits for an Unlock.
func (s step) onCancel(w *Waiter, pastLimit bool) {
	switch w.state {
	case waiting:
		s.giveUp(w, pastLimit)
	case waitingTurn:
		s.giveUpTurn(w)
	case confirming:
		if pastLimit && w.failures == 0 {
			s.giveGrace(w)
		} else {
			s.abandonNested(w, w.Failure)
		}
	case renewing:
		s.endCall(w, Failure{Reason: NoAnswer})
	}
}

func (s step) onDrain() {
	s.draining = true
	for _, acquisitions := range []*list[acquisition]{&s.shared, &s.private} {
		for a := range acquisitions.all() {
			if a.splits && !s.closed {
				continue // It is a Transfer.
			}
			for w := range a.waiters.all() {
				s.leave(w, Failure{Reason: ClientClosed}, false)
			}
		}
	}
	for sub := range s.subscriptions.all() {
		s.unsubscribe(sub)
	}
	if s.yield != nil {
		s.alarms.Set(&s.yield.alarm, s.yield, int64(s.now))
	}
}

func (s step) onClose() {
	s.closed = true
	s.onDrain()
	s.loseAll(Closed)
}

func (s step) loseAll(cause Cause) {
	for !s.grants.empty() {
		s.lose(s.grants.first(), &Loss{Cause: cause})
	}
}
