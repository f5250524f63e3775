package redlatch

import (
	"errors"
	"time"

	"github.com/redlatch/redlatch/internal/errs"
)

// This file tells the observer, the log and the history what became of a hold.

// markAnnounced is called once when the hold's grant has been reported, and once when it
// has ended. It reports whether the other call has come first.
func (s *holdState) markAnnounced() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	second := s.announced
	s.announced = true
	return second
}

// reportEnd is called once for each hold. If the grant has not been reported, it leaves
// the end to whoever does that, which may never happen.
func (s *holdState) reportEnd(err error) {
	if !s.markAnnounced() {
		return
	}
	c, kind := s.client, EventRelease
	if errors.Is(err, ErrLost) {
		kind = EventLoss
		s.recordEnd(RecordLoss, time.Now(), err)
		c.log().Warn("redlatch: lock lost", "lock", s.name(), "cause", err)
	}
	if c.observer != nil {
		if span := s.span(); span != nil && span.end != nil {
			span.end(err)
		}
		held := c.engine.Now().Sub(s.core.Began())
		c.observe(s.context(), Event{Type: kind, Name: s.name(), Kind: Kind(s.core.Mode().String()), Duration: held, Err: err})
	}
}

// reportReclaim is a warning, because a client that knows no grace period may have had the lock meanwhile.
func (s *holdState) reportReclaim() {
	c := s.client
	c.log().Warn("redlatch: lock reclaimed after a restart of Redis", "lock", s.name())
	if c.observer != nil {
		held := c.engine.Now().Sub(s.core.Began())
		c.observe(s.context(), Event{Type: EventReclaim, Name: s.name(), Kind: Kind(s.core.Mode().String()), Duration: held})
	}
}

// reportDropped leaves the lock held, since work may be counting on it.
func (s *holdState) reportDropped() {
	if s.ended() == nil {
		s.client.log().Warn("redlatch: a hold was dropped without Unlock, and is still being renewed", "lock", s.name())
	}
}

// recordGrant adds an outermost hold to the history.
func (s *holdState) recordGrant(label string) {
	if s.core.Depth() == 1 {
		s.mu.Lock()
		s.rarely().label, s.recorded = label, true
		s.mu.Unlock()
		s.client.record(s.newRecord(RecordGrant, s.client.clock.Time(time.Duration(s.core.Began()))))
	}
}

// recordEnd adds the end of a hold whose grant is in the history, unless that has been done.
func (s *holdState) recordEnd(kind RecordType, at time.Time, cause error) {
	s.mu.Lock()
	recorded := s.recorded
	s.recorded = false
	s.mu.Unlock()
	if recorded {
		r := s.newRecord(kind, at)
		if e, ok := errs.As[*Error](cause); ok {
			r.Reason = e.Err.Error()
		}
		s.client.record(r)
	}
}

func (s *holdState) newRecord(kind RecordType, at time.Time) Record {
	held := at.Sub(s.client.clock.Time(time.Duration(s.core.Began())))
	holder := newHolder(s.core.Owner().Name)
	s.mu.Lock()
	holder.Label = s.peek().label
	s.mu.Unlock()
	return Record{Time: at, Type: kind, Name: s.name(), Kind: Kind(s.core.Mode().String()), Holder: holder, Held: held}
}
