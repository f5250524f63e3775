package core

import "github.com/redlatch/redlatch/internal/store"

// nextToServe returns the acquisition whose waiters may have a grant that has no holds, or nil. On
// a write's grant, readers and writers take turns; last is the mode that has just had one.
func (s step) nextToServe(g *grant, last store.Mode) *acquisition {
	if s.shared.empty() {
		return nil
	}
	wants := [...]Want{cohortOf(g), g.want()}
	if last == store.Read {
		wants[0], wants[1] = wants[1], wants[0]
	}
	for _, want := range wants {
		if a := s.findShared(want); a != nil && s.serves(g, want) {
			return a
		}
	}
	return nil
}

// handOver gives g to a's waiters. To Redis that is still one holder, and the new holds have the grant's deadline.
func (s step) handOver(g *grant, a *acquisition) {
	if a.want.Fenced {
		g.Token++
	}
	served := a.waiters.first()
	s.serve(a, g)
	if a.waiters.empty() {
		s.keepListening(a)
	} else if a.want.Mode.Exclusive() {
		s.out.Successions = append(s.out.Successions, Succession{Served: served, Next: a.waiters.first()})
	}
	s.advance(a)
}

// mayJoinCohort reports whether a new reader may go in beside those who are reading on an open grant.
func (s step) mayJoinCohort(w *Waiter) bool {
	g := s.grants.last()
	if !w.inCohort() || !s.serves(g, w.Want) {
		return false
	}
	// On a write's grant it is neither to meet a writer nor to pass one whose turn is next.
	return g.owner.Mode != store.Write || g.count == 0 && s.findShared(g.want()) == nil
}

// onAcquire finds a new contender a grant, or else its acquisition.
func (s step) onAcquire(w *Waiter) {
	if !s.accepts(w) {
		s.wake(w, Failure{Reason: ClientClosed})
		return
	}
	s.arrive(w)
	switch {
	case s.mayJoinCohort(w):
		s.startTree(w, s.grants.last())
	case w.OneAttempt:
		s.advance(s.newAcquisition(w, singleAttempt))
	case w.Fair:
		s.advance(s.newAcquisition(w, privateWait))
	case !w.Mode.Exclusive() && !w.Upgradeable && !w.inCohort() && s.findShared(w.Want) == nil:
		// Those who need an owner each do not queue behind each other while nobody is refused.
		s.advance(s.newAcquisition(w, firstAttempt))
	default:
		s.joinShared(w)
	}
}

// accepts reports whether w may wait for a new hold.
func (s step) accepts(w *Waiter) bool { return !s.closed && (!s.draining || w.UnderHold) }
