package core

// An upgrade is a write inside an upgradeable read. It takes the only turn under the read, as a nested
// write would, and then asks for a grant of its own beside the read's. The right to upgrade belongs to
// the read's grant: Redis keeps a gate for that owner, which no other upgradeable read gets past.

// askToUpgrade follows startTurn, in the same step.
func (s step) askToUpgrade(w *Waiter) {
	turn := w.parent
	if turn.state != live {
		s.endTurn(turn)
		s.wake(w, Failure{Reason: HoldEnded})
		return
	}
	style := privateWait
	if w.OneAttempt {
		style = singleAttempt
	}
	w.Upgrade, w.UnderHold = true, true
	w.Watchdog = turn.grant.watchdog // To its caller the write is a nested hold, and it keeps the same key alive.
	s.scheduleWaiter(w)
	a := s.newAcquisition(w, style)
	a.turn = turn
	s.advance(a)
}

// endUpgrade ends g's turn, if g is the write of an upgrade and has no hold left.
func (s step) endUpgrade(g *grant) {
	if turn := g.peek().turn; turn != nil && g.holds.empty() && turn.link.item != nil {
		s.endTurn(turn)
	}
}
