package core

// onGrantAlarm ends a grant at its deadline, or sends the renewal that is due.
func (s step) onGrantAlarm(g *grant) {
	if s.now >= g.deadline {
		s.lose(g, g.expiry())
		return
	}
	s.onReclaimAlarm(g)
	if !g.live() {
		return
	}
	if verifyAt := g.peek().verifyAt; verifyAt != 0 && s.now >= verifyAt {
		g.rare.verifyAt = 0
		s.verify(g)
	}
	if !g.lasted && s.now >= g.grantedAt.Add(lastsFrom) {
		g.lasted = true
		s.lasting++
		if g.maxHold > 0 && !g.recorded {
			s.look(g) // No renewal may follow, and near its end the TTL would not tell its age.
		}
	}
	if recountAt := g.peek().recountAt; recountAt != 0 && s.now >= recountAt {
		g.rare.recountAt = 0
		s.renew(g, forUnlock, nil, 0, 0)
	}
	if s.now >= g.renewAt {
		g.renewAt = Never
		if g.deadline < g.renewUntil() {
			s.attemptRenewal(g)
		}
	}
	s.schedule(g)
}

// expiry says why g has reached its deadline.
func (g *grant) expiry() *Loss {
	meant, trouble := g.deadline >= g.renewUntil(), g.peek().trouble
	switch {
	case meant && g.lease > 0:
		return &Loss{Cause: LeaseOver}
	case meant:
		return &Loss{Cause: MaxHoldOver, MaxHold: g.maxHold}
	case trouble != nil:
		return &Loss{Cause: RenewalsFailed, Err: trouble}
	}
	return &Loss{Cause: Unconfirmed}
}
