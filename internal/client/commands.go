package client

import (
	"cmp"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/engine"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/multi"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
)

// This file carries out the commands of a multi.Machine, and brings it the answers.

// A relay is a core.Waiter that no goroutine blocks on.
type relay struct {
	core.Waiter
	inbox     *sched.Inbox[func()]
	onWake    func()
	onBlocked func(holder string, pause error)
}

func (s *several) newRelay(onWake func()) *relay {
	r := &relay{inbox: s.inbox, onWake: onWake}
	r.Caller = r
	return r
}

func (r *relay) Blocked(holder string, pause error) {
	r.inbox.Post(func() { r.onBlocked(holder, pause) })
}
func (r *relay) Precedes(engine.Caller) {}
func (r *relay) Wake()                  { r.inbox.Post(r.onWake) }

func (s *several) carryOut(command multi.Command) {
	m := s.members[command.Member]
	switch command.Verb {
	case multi.Try, multi.Wait:
		m.beginSpan()
		s.ask(m, command)
	case multi.Cancel:
		m.Client.Engine.Step(m.Key, core.Cancel{Waiter: m.waiter})
	case multi.Survey:
		m.Client.store.Inspect(m.Key, func(r store.InspectResult) {
			s.inbox.Post(func() { s.machine.Answer(s.now, m.surveyed(command, r)) })
		})
	case multi.Refresh, multi.Release:
		h := m.attempt.hold
		r := s.newRelay(func() { s.machine.Answer(s.now, multi.Answer{Command: command}) })
		r.Origin = h.State()
		var event core.Event = core.Unlock{Waiter: &r.Waiter, Hold: h.Core(), Unused: true}
		if command.Verb == multi.Refresh {
			r.Want, event = m.Want, core.Refresh{Waiter: &r.Waiter, Hold: h.Core()}
		}
		m.Client.Engine.Step(m.Key, event)
	}
}

// ask begins an attempt on a member.
func (s *several) ask(m *member, command multi.Command) {
	r := s.newRelay(nil)
	r.OneAttempt, r.onBlocked = command.Verb == multi.Try, m.reportWait
	if command.Limit != 0 {
		// Each client has a clock of its own.
		r.Limit = max(m.Client.Engine.Now().Add(command.Limit.Sub(s.first.Engine.Now())), 1)
	}
	a, err := m.prepare(&r.Waiter)
	m.attempt, m.waiter = a, &r.Waiter
	answer := func(err error) {
		m.endSpan(err)
		s.machine.Answer(s.now, multi.Answer{Command: command, Outcome: outcomeOf(r.Failure, err), Err: err, Excused: r.Excused})
	}
	if err != nil {
		s.inbox.Post(func() { answer(err) })
		return
	}
	r.onWake = func() {
		again, err := m.finish(m.attempt, r.Failure)
		switch {
		case again && s.machine.Taking():
			s.ask(m, command)
		case err != nil:
			answer(cmp.Or(m.stopped(err), err))
		default:
			answer(nil)
		}
	}
	m.begin(a, &r.Waiter)
}

func outcomeOf(f core.Failure, err error) multi.Outcome {
	switch {
	case err == nil:
		return multi.Granted
	case fault.Is(err, fault.ErrBusy):
		return multi.Busy
	case !fault.Outage(err):
		return multi.Fatal
	case f.Reason == core.NoAnswer:
		return multi.Silent
	}
	return multi.Outage
}

// surveyed returns the answer to a Survey. An error that waiting cannot cure is left for an attempt to meet.
func (m *member) surveyed(command multi.Command, r store.InspectResult) multi.Answer {
	switch err := errorOf(m.name, r); {
	case fault.Outage(err):
		return multi.Answer{Command: command, Outcome: multi.Outage, Err: err}
	case err != nil || m.fits(r.Status):
		return multi.Answer{Command: command, Outcome: multi.Free}
	}
	busy := core.Failure{Reason: core.Answered, Outcome: store.Busy, Left: r.Left}
	if len(r.Holders) > 0 {
		busy.Holder = r.Holders[0].Owner
	}
	return multi.Answer{Command: command, Outcome: multi.Busy, Err: fault.Of(m.name, busy)}
}

// fits reports whether the member's lock, in the given state, has room for it.
func (m *member) fits(s store.Status) bool {
	used := 0
	for _, h := range s.Holders {
		used += h.Count
	}
	switch {
	case len(s.Holders) == 0:
		return s.State != store.Plain
	case s.State != m.Mode.String() || m.Mode.Exclusive():
		return false
	case m.Mode == store.Semaphore:
		// An attempt finds out that the limits differ.
		return used+int(m.Permits) <= int(m.Limit) || s.Limit != int(m.Limit) && !m.Resizable
	}
	return true
}
