package redlatch

import (
	"runtime"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

// This file takes in what the engine says of a hold.

// Extended implements engine.Holder.
func (s *holdState) Extended(deadline core.Instant) { s.deadline.Store(int64(deadline)) }

// Ended implements engine.Holder.
func (s *holdState) Ended(loss *core.Loss) {
	if loss == nil {
		s.end(released{s})
	} else if err := lossError(s.name(), loss); s.end(err) {
		go s.reportEnd(err)
	}
	if gate := s.takeGate(); gate != nil {
		go gate.discard()
	}
}

// Revoked implements engine.Holder.
func (s *holdState) Revoked(reason string) { s.revoke(revoked(s.name(), reason)) }

// Reclaimed implements engine.Holder.
func (s *holdState) Reclaimed() {
	if !s.internal {
		go s.reportReclaim()
	}
}

// Renewed implements engine.Holder.
func (s *holdState) Renewed(took time.Duration, f core.Failure) {
	if s.internal {
		return
	}
	s.mu.Lock()
	handle := s.handle
	s.handle = nil
	s.mu.Unlock()
	// Most holds end before their first renewal, and are spared the cost of this.
	if handle != nil {
		runtime.AddCleanup(handle, (*holdState).reportDropped, s)
	}
	if c := s.client; c.observer != nil {
		// This has a goroutine of its own, so that a slow observer cannot delay a renewal.
		go c.observe(s.context(), Event{Type: EventRenew, Name: s.name(), Kind: Kind(s.core.Mode().String()), Duration: took, Err: errorOf(s.name(), f)})
	}
}
