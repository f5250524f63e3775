package core

// Configure must come before a Lock's first Step. The zero Lock has no state.
func (l *Lock) Configure(config *Config) { l.config = config }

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
		s.onAcquire(e.Waiter)
	case Nest:
		s.onNest(e.Waiter, e.Parent)
	case Resume:
		s.onResume(e.Waiter, e.Ticket, e.LeaderValue)
	case Cancel:
		s.onCancel(e.Waiter)
	case Refresh:
		s.onRefresh(e.Waiter, e.Hold)
	case Unlock:
		e.Waiter.graceEnd = e.By
		s.onUnlock(e.Waiter, e.Hold, e.Unused, e.Finish)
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
		recycle(&out.spares.releases, e.Release)
	case Alerted:
		s.onAlerted(e.Owner)
	case LossSuspected:
		s.onLossSuspected()
	case Noticed:
		s.onNotice(e.Subscription, e.Notice)
	}
	s.ringAlarms()
	s.recycleFinished()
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
		a.machine.sendAsk(s)
	}
}

func (s step) onWaiterAlarm(w *Waiter) {
	s.noteOverdue(w)
	switch w.state {
	case waiting:
		s.onOverdue(w)
	case waitingTurn:
		s.giveUpTurn(w)
	case upgrading:
		s.askToUpgrade(w)
	case withdrawing:
		s.wake(w, w.Failure)
	case confirming:
		s.onConfirmingAlarm(w)
	}
}

// onConfirmingAlarm is for a nested hold that Redis has yet to record.
func (s step) onConfirmingAlarm(w *Waiter) {
	switch {
	case s.now >= w.grant.deadline: // After a pause this alarm can be due before the grant's.
	case !w.overdue():
		w.retryAt = 0
		s.scheduleWaiter(w)
		s.record(w)
	case w.failures == 0 && s.now < w.graceEnd:
		s.scheduleWaiter(w) // It has yet to hear its first answer.
	default:
		s.abandonNested(w, w.Failure)
	}
}

// onCancel does nothing for a waiter that has its result, or waits for an Unlock.
func (s step) onCancel(w *Waiter) {
	switch w.state {
	case waiting:
		s.giveUp(w)
	case waitingTurn:
		s.giveUpTurn(w)
	case confirming:
		s.abandonNested(w, w.Failure)
	case renewing:
		s.endCall(w, Failure{Reason: NoAnswer})
	}
}

func (s step) onDrain() {
	s.draining = true
	for a := range s.acquisitions() {
		for w := range a.waiters.all() {
			if !s.accepts(w) {
				s.leave(w, Failure{Reason: ClientClosed}, false)
			}
		}
	}
	for sub := range s.subscriptions.all() {
		if sub.members.empty() {
			s.unsubscribe(sub)
		}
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
