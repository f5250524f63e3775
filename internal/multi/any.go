package multi

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

// firstAnswer is how long a member's server may be silent before the next member is tried.
const firstAnswer = 250 * time.Millisecond

type anyState uint8

const (
	unstarted   anyState = iota
	tryingFirst          // it tries the first member
	tryingFree           // it has surveyed the others, and tries those that are free, in order
	racing               // it waits for all at once
)

// anyOf tries one member at a time. A caller that took several at once, however briefly, would turn
// away others for whom one was left. So that this takes few round trips, it surveys the members together.
type anyOf struct {
	state     anyState
	next      int          // the member whose survey is to be looked at
	surveyEnd core.Instant // when those that have not answered are passed over
}

// Any returns the Machine that takes one member: the first that is free, or else the first to come free.
func Any(config Config) *Machine { return newMachine(config, &anyOf{}) }

func (a *anyOf) advance(m *Machine) core.Instant {
	switch {
	case m.granted >= 0:
		m.clean(Result{Granted: true, Member: m.granted})
	case m.asking > 0:
	case a.state == unstarted:
		a.state = tryingFirst
		a.try(m)
	case a.state == tryingFirst:
		a.survey(m)
		return a.tryNextFree(m)
	case a.state == tryingFree:
		return a.tryNextFree(m)
	default:
		a.race(m)
	}
	return core.Never
}

// try does not wait long for a silent server, if the call can wait for that member later.
func (a *anyOf) try(m *Machine) {
	patience := firstAnswer - core.Grace // An attempt that is past its limit still has Grace for its answer.
	if m.config.OneAttempt {
		patience = 0
	}
	m.attempt(Try, a.next, patience)
	a.next++
}

func (a *anyOf) survey(m *Machine) {
	a.state, a.surveyEnd = tryingFree, min(m.now.Add(firstAnswer), m.graceEnd())
	if m.config.OneAttempt && m.members[0].last.Outcome == Busy {
		a.surveyEnd = core.Never // It has no later chance, and has not waited for a silent server yet.
	}
	for i := a.next; i < len(m.members); i++ {
		m.command(Survey, i, 0)
	}
}

func (a *anyOf) tryNextFree(m *Machine) core.Instant {
	for ; a.next < len(m.members); a.next++ {
		switch outcome := m.members[a.next].last.Outcome; {
		case outcome == 0 && m.now < a.surveyEnd:
			return a.surveyEnd
		case outcome == Free:
			a.try(m)
			return core.Never
		}
	}
	a.race(m)
	return core.Never
}

// race waits for every member, or else ends the call.
func (a *anyOf) race(m *Machine) {
	a.state = racing
	if !m.mayWait() {
		// A lock that Redis could not be asked about may be free, so that is not ErrBusy.
		m.fail(max(slices.IndexFunc(m.members, func(mb member) bool { return mb.last.Outcome != Busy }), 0))
		return
	}
	for i := range m.members {
		m.attempt(Wait, i, 0)
	}
}
