package hold

import (
	"context"
	"runtime"
	"time"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/history"
)

// This file takes in what the engine says of a hold, and tells the observer, the log and the history.

type reportState uint8

const (
	unannounced reportState = iota // its caller does not have it yet, and may never
	announced
	endReported
)

// Announce reports the grant of a hold that its caller is about to get, for a call that began at the given time.
func (h *Hold) Announce(label string, began core.Instant) {
	s, env := h.state, h.state.env
	asked := s.Context()
	var took time.Duration
	if env.Observe != nil {
		took = env.Engine.Now().Sub(began)
	}
	span := env.BeginHold.Begin(s.base.Context, s.name(), s.core.Mode())
	if span != nil {
		h.span = span
	}
	if span != nil || env.Record != nil {
		s.mu.Lock()
		s.rarely().span, s.rarely().label = span, label
		s.mu.Unlock()
	}
	if env.Record != nil {
		s.record("grant", env.Sched.Time(time.Duration(s.core.Began())), nil)
	}
	s.observe(asked, "grant", took, nil)

	s.mu.Lock()
	s.report = announced
	loss := s.err
	s.mu.Unlock()
	if loss != nil {
		s.reportEnd("loss", s.timeForHistory(), loss)
	}
}

// reportEnd does nothing unless the hold has been announced, and then only once. how is a type of history.Entry.
func (s *State) reportEnd(how string, at time.Time, err error) {
	s.mu.Lock()
	due := s.report == announced
	if due {
		s.report = endReported
	}
	s.mu.Unlock()
	if !due {
		return
	}
	event, loss := "release", error(nil)
	if isLoss(err) {
		how, event, loss = "loss", "loss", err
		s.env.Log.Warn("redlatch: lock lost", "lock", s.name(), "cause", s.env.Export(err))
	}
	if s.env.Record != nil {
		s.record(how, at, loss)
	}
	if span := s.span(); span != nil {
		span.End(err)
	}
	if s.env.Observe != nil {
		s.observe(s.Context(), event, s.age(), err)
	}
}

// timeForHistory reads the wall clock only if there is a use for it.
func (s *State) timeForHistory() time.Time {
	if s.env.Record == nil {
		return time.Time{}
	}
	return s.env.Sched.Time(s.env.Sched.Now())
}

// record leaves out nested holds.
func (s *State) record(how string, at time.Time, loss error) {
	if s.core.Depth() > 1 {
		return
	}
	held := at.Sub(s.env.Sched.Time(time.Duration(s.core.Began())))
	e := history.Entry{Type: how, Name: s.name(), Kind: s.core.Mode().String(), Owner: s.core.Owner().Name, Label: s.peek().label, Held: held}
	if loss != nil {
		e.Reason = loss.Error()
	}
	s.env.Record(e, at)
}

func (s *State) observe(ctx context.Context, event string, d time.Duration, err error) {
	if s.env.Observe != nil {
		s.env.Observe(ctx, Event{Type: event, Name: s.name(), Mode: s.core.Mode(), Duration: d, Err: err})
	}
}

func (s *State) age() time.Duration { return s.env.Engine.Now().Sub(s.core.Began()) }

func (s *State) span() *Span {
	if s.env.BeginHold == nil {
		return nil
	}
	return s.peek().span
}

// Context is the one that the hold was acquired with, and its span if it has one.
func (s *State) Context() context.Context {
	if span := s.span(); span != nil {
		return span.Context
	}
	return s.base.Context
}

// Trace implements batch.Caller.
func (s *State) Trace() context.Context {
	if span := s.span(); span != nil {
		return span.values
	}
	return nil
}

// The rest is called under a shard's mutex, so the application hears on other goroutines.

// Extended implements engine.Holder.
func (s *State) Extended(deadline core.Instant) { s.deadline.Store(int64(deadline)) }

// Ended implements engine.Holder.
func (s *State) Ended(loss *core.Loss) {
	if loss == nil {
		s.end(released{s})
		return
	}
	err, at := fault.Lost(s.name(), loss), s.timeForHistory()
	s.end(err)
	s.env.Sched.Go(func() { s.reportEnd("loss", at, err) })
}

// Revoked implements engine.Holder.
func (s *State) Revoked(reason string) { s.revoke(fault.Revoked(s.name(), reason)) }

// Reclaimed implements engine.Holder.
func (s *State) Reclaimed() {
	s.env.Sched.Go(func() {
		// This is a warning, because a client that knows no grace period may have had the lock meanwhile.
		s.env.Log.Warn("redlatch: lock reclaimed after a restart of Redis", "lock", s.name())
		s.observe(s.Context(), "reclaim", s.age(), nil)
	})
}

// Renewed implements engine.Holder.
func (s *State) Renewed(took time.Duration, f core.Failure) {
	s.mu.Lock()
	handle := s.handle
	s.handle = nil
	s.mu.Unlock()
	// Most holds end before their first renewal, and are spared the cost of this.
	if handle != nil {
		runtime.AddCleanup(handle, (*State).reportDropped, s)
	}
	if s.env.Observe != nil {
		s.env.Sched.Go(func() { s.observe(s.Context(), "renew", took, fault.Of(s.name(), f)) })
	}
}

// reportDropped leaves the lock held, since work may be counting on it.
func (s *State) reportDropped() {
	if s.ended() == nil {
		s.env.Log.Warn("redlatch: a hold was dropped without Unlock, and is still being renewed", "lock", s.name())
	}
}
