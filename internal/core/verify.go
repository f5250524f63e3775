package core

import "time"

// This file has how a holder finds out whether Redis still has its grant, after a loss of data.

// verifyPause is how long after a verification that has failed the next is sent.
const verifyPause = 100 * time.Millisecond

func (s step) onLossSuspected() {
	for g := range s.grants.all() {
		g.suspicions++
		s.verify(g)
	}
	// An answer or a message that grants may be on its way, from before the loss.
	for a := range s.acquisitions() {
		a.mustVerify = a.mustVerify || a.owner != nil
	}
}

// verify finds out whether Redis has g, and has it kept for as long as its holds count on. A
// snapshot may have brought the key back with an earlier expiry.
func (s step) verify(g *grant) { s.renewAsItStands(g, forVerify).Request.Verifies = true }

// renewAsItStands asks for no more than g has had, and so leaves its deadline where it is.
func (s step) renewAsItStands(g *grant, why purpose) *Renewal {
	life := covering(g.deadline.Sub(s.now))
	if g.deadline < g.renewUntil() {
		life += s.timeToStop(life, g.watchdog)
	}
	life = max(life, g.peek().keepUntil.Sub(s.now))
	for h := range g.holds.all() {
		life = max(life, h.keepUntil.Sub(s.now))
	}
	return s.renew(g, why, nil, 0, life)
}
