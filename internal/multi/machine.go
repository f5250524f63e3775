// Package multi decides how a call takes all of several locks, or any one of them. Like the core, it
// is a state machine with no clock, goroutine or I/O. A [Machine] gives commands about its members,
// and is told their answers and the time.
//
//	Phase       Meaning                                           Leaves on
//	taking      the plan, which is All's or Any's, asks and waits  a grant, a failure or Cancel: cleaning
//	cleaning    what is not to be kept is withdrawn, all at once   the answers, or the end of Grace: refreshing, or done
//	refreshing  the times of what is kept begin anew               the answers, or the end of Grace: done; a lapse: taking
//
// A call has one limit, and ends within core.Grace of it. A member with a Lease or a MaxHold that is
// held while the call goes on is refreshed, so that its time runs out neither meanwhile nor sooner afterwards.
package multi

import (
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

// Config describes a call.
type Config struct {
	Members    []Member
	OneAttempt bool
	Limit      core.Instant // zero if there is none
	// Lapsed returns an error if a member that was granted is no longer held.
	Lapsed func(member int) error
	// Jitter returns a duration from zero to upTo.
	Jitter func(upTo time.Duration) time.Duration
}

// A Member is one lock of a call.
type Member struct {
	Exclusive bool
	core.Terms
}

// A Verb is what a Command is for.
type Verb uint8

// The verbs. Each command but Cancel gets one Answer.
const (
	Try     Verb = iota // make one attempt
	Wait                // wait until the Limit
	Cancel              // end the Try or the Wait that is under way
	Survey              // find out whether the lock is free, and take nothing
	Refresh             // have the hold's times count from now
	Release             // give the hold back
)

// A Command is to be carried out, in the order in which it was given.
type Command struct {
	Verb   Verb
	Member int
	Limit  core.Instant // of a Try or a Wait, or zero

	at        core.Instant
	callLimit core.Instant
	serial    int // as in member
}

// An Outcome is the gist of an Answer. That of a Refresh or a Release does not matter.
type Outcome uint8

// The outcomes.
const (
	Granted Outcome = iota + 1
	Free            // the answer to a Survey, if an attempt may succeed
	Busy
	Outage
	Silent // Redis has not answered
	Fatal  // waiting cannot help
)

// An Answer is the result of a Command.
type Answer struct {
	Command
	Outcome Outcome
	Err     error
	// Excused is how long it has waited for a server that had lost data, which puts off the call's limit.
	Excused time.Duration
}

// A Result is the end of a call. After a success, Member is the one that Any has taken. After a
// failure it is the one that was in the way, and Err is its answer, or nil if it has given none.
type Result struct {
	Granted bool
	Member  int
	Err     error
}

type phase uint8

const (
	taking phase = iota
	cleaning
	refreshing
	done
)

type status uint8

const (
	idle status = iota
	asking
	held
)

type member struct {
	Member
	status  status
	last    Answer       // the latest that was not a grant
	since   core.Instant // when its hold's times began
	serial  int          // rises with each refresh and release, so that an earlier refresh's answer is known as such
	waiting bool         // for the answer to its latest refresh
}

// A plan is the part of a Machine that differs between All and Any.
type plan interface {
	// advance follows every event while the Machine is taking. It returns when it needs a Tick, or Never.
	advance(*Machine) core.Instant
}

// A Machine is one call to All or Any.
type Machine struct {
	config  Config
	plan    plan
	members []member
	phase   phase
	now     core.Instant
	limit   core.Instant
	result  Result

	asking, releasing, refreshing int // how many such commands have no answer yet
	granted                       int // the member that was granted first, or -1

	planAt, refreshAt, phaseEnd core.Instant
	commands                    []Command
}

func newMachine(config Config, p plan) *Machine {
	m := &Machine{config: config, plan: p, limit: config.Limit, granted: -1, refreshAt: core.Never}
	for _, given := range config.Members {
		m.members = append(m.members, member{Member: given})
	}
	return m
}

// Commands returns those that have been given since the last call.
func (m *Machine) Commands() []Command {
	commands := m.commands
	m.commands = nil
	return commands
}

// Taking reports whether the call still wants its members.
func (m *Machine) Taking() bool { return m.phase == taking }

// Result returns the call's, and whether there is one yet.
func (m *Machine) Result() (Result, bool) { return m.result, m.phase == done }

// NextWake is when the Machine needs a Tick, or Never.
func (m *Machine) NextWake() core.Instant {
	switch {
	case m.phase == taking:
		return min(m.planAt, m.refreshAt)
	case m.phase == refreshing:
		return m.phaseEnd
	case m.phaseEnd > m.now:
		return min(m.phaseEnd, m.refreshAt)
	}
	return m.refreshAt
}

// Cancel ends the call, unless it has failed already.
func (m *Machine) Cancel(now core.Instant) {
	m.now = now
	if m.phase == taking || m.result.Granted {
		m.clean(Result{})
	}
}

// Answer takes in the answer to a command. A Tick must follow the answers that have come together.
func (m *Machine) Answer(now core.Instant, a Answer) {
	m.now = now
	mb := &m.members[a.Member]
	switch a.Verb {
	case Try, Wait:
		m.onAttempt(a)
	case Survey:
		if mb.status == idle && mb.last.Outcome == 0 {
			mb.last = a
		}
	case Refresh:
		if a.serial == mb.serial {
			m.forgetRefresh(mb)
		}
	case Release:
		m.releasing--
	}
}

func (m *Machine) onAttempt(a Answer) {
	mb := &m.members[a.Member]
	m.asking--
	if m.limit != 0 {
		m.limit = max(m.limit, a.callLimit.Add(a.Excused))
	}
	if a.Outcome == Granted {
		mb.status = held
		if m.granted < 0 {
			m.granted = a.Member
		}
		m.noteFresh(mb)
		if m.phase != taking {
			m.release(a.Member)
		}
		return
	}
	mb.status = idle
	// A wait that ends just after it has asked again is no outage.
	if a.Outcome != Silent || mb.last.Outcome != Busy || m.now.Sub(a.at) > core.Silence {
		mb.last = a
	}
	switch {
	case m.phase == taking && a.Outcome == Fatal:
		m.fail(a.Member)
	case m.phase == cleaning && !m.result.Granted && m.result.Err == nil:
		m.result = Result{Member: a.Member, Err: mb.last.Err} // This says what a cancelled call was waiting for.
	}
}

// Tick begins the call, and follows answers and NextWake.
func (m *Machine) Tick(now core.Instant) {
	m.now = now
	if m.now >= m.refreshAt && m.phase < refreshing {
		m.keepFresh()
	}
	for was := done; m.phase != was; {
		was = m.phase
		switch {
		case m.phase == taking:
			m.planAt = m.plan.advance(m)
		case m.phase == cleaning && m.asking == 0 && (m.releasing == 0 || m.now >= m.phaseEnd):
			m.endCleaning()
		case m.phase == refreshing && (m.refreshing == 0 || m.now >= m.phaseEnd):
			m.endRefreshing()
		}
	}
}
