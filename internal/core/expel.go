package core

// onExpel loses one tree of a cohort and spares the others, which Redis cannot do.
func (s step) onExpel(w *Waiter, h *Hold) {
	g := h.grant
	g.close()
	if h.state != live || g.trees < 2 {
		s.wake(w, Failure{Reason: HoldEnded})
		return
	}
	var tree []*Hold
	for other := range g.holds.all() {
		if other.outermost() == h.outermost() {
			tree = append(tree, other)
			s.endHold(other, holdLost, &Loss{Cause: Gone})
		}
	}
	for call := range g.rarely().calls.all() {
		if call.state == confirming && call.Hold.state == holdLost {
			g.rare.calls.remove(&call.link)
			s.wake(call, Failure{}) // Its caller finds the hold lost, and unlocks it.
		}
	}
	for _, member := range tree {
		s.removeHold(member)
	}
	s.wake(w, Failure{})
}

func (h *Hold) outermost() *Hold {
	for h.parent() != nil {
		h = h.parent()
	}
	return h
}
