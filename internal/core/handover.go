package core

import "github.com/redlatch/redlatch/internal/store"

// handOver gives a grant that has no holds to local waiters, if it may. To Redis that is still
// one holder, and the new holds have the grant's deadline. On a write's grant, readers and
// writers take turns; last is the mode that has just had one.
func (s step) handOver(g *grant, last store.Mode) bool {
	wants := [...]Want{cohortOf(g), g.want()}
	if last == store.Read {
		wants[0], wants[1] = wants[1], wants[0]
	}
	for _, want := range wants {
		a := s.findShared(want)
		if a == nil || !s.serves(g, want) {
			continue
		}
		if want.Fenced {
			g.Token++
		}
		served := a.waiters.first()
		if s.serve(a, g); a.waiters.empty() {
			s.keepListening(a)
		} else if want.Mode.Exclusive() {
			s.out.Successions = append(s.out.Successions, Succession{Served: served, Next: a.waiters.first()})
		}
		s.advance(a)
		return true
	}
	return false
}

// joinCohort lets a new reader in beside those who are reading on an open grant, if it may.
func (s step) joinCohort(w *Waiter) bool {
	g := s.grants.last()
	if !w.inCohort() || !s.serves(g, w.Want) {
		return false
	}
	// On a write's grant it is neither to meet a writer nor to pass one whose turn is next.
	if g.owner.Mode == store.Write && (g.count > 0 || s.findShared(g.want()) != nil) {
		return false
	}
	s.startTree(w, g)
	return true
}

// onAcquire finds a new contender a grant, or else its acquisition.
func (s step) onAcquire(w *Waiter) {
	switch w.arrived = s.now; {
	case s.joinCohort(w):
	case w.Once:
		s.advance(s.newAcquisition(w, singleAttempt))
	case w.Fair:
		s.advance(s.newAcquisition(w, privateWait))
	case !w.Mode.Exclusive() && !w.inCohort() && s.findShared(w.Want) == nil:
		// Those who need an owner each do not queue behind each other while nobody is refused.
		s.advance(s.newAcquisition(w, firstAttempt))
	default:
		s.joinShared(w)
	}
}
