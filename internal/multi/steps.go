package multi

import (
	"cmp"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

// This file has the steps that both plans are made of.

func (m *Machine) command(verb Verb, i int, limit core.Instant) {
	m.commands = append(m.commands, Command{Verb: verb, Member: i, Limit: limit, at: m.now, callLimit: m.limit, serial: m.members[i].serial})
}

// attempt has a member Try or Wait until the call's limit, or for patience if that is above zero and ends sooner.
func (m *Machine) attempt(verb Verb, i int, patience time.Duration) {
	limit := m.limit
	if patience > 0 && (limit == 0 || m.now.Add(patience) < limit) {
		limit = m.now.Add(patience)
	}
	m.members[i].status = asking
	m.asking++
	m.command(verb, i, limit)
}

// release gives a member back if it is held.
func (m *Machine) release(i int) {
	if mb := &m.members[i]; mb.status == held {
		mb.status = idle
		m.forgetRefresh(mb)
		m.releasing++
		m.command(Release, i, 0)
	}
}

// mayWait reports whether the call goes on after a member has not been granted.
func (m *Machine) mayWait() bool { return !m.config.OneAttempt && (m.limit == 0 || m.now < m.limit) }

// graceEnd is when the call must have ended.
func (m *Machine) graceEnd() core.Instant { return cmp.Or(m.limit, core.Never).Add(core.Grace) }

func (m *Machine) fail(i int) { m.clean(Result{Member: i, Err: m.members[i].last.Err}) }

// clean ends the taking. It withdraws every member but the one that Any has been granted.
func (m *Machine) clean(r Result) {
	m.phase, m.result, m.phaseEnd = cleaning, r, min(m.now.Add(core.Grace), m.graceEnd())
	for i := range m.members {
		if m.members[i].status == asking {
			m.command(Cancel, i, 0)
		} else if !r.Granted || i != r.Member {
			m.release(i)
		}
	}
}

func (m *Machine) endCleaning() {
	if m.result.Granted {
		m.grant(m.result.Member)
	} else {
		m.phase = done
	}
}

// grant ends the call with the members that are held, once their times have begun anew.
func (m *Machine) grant(chosen int) {
	m.phase, m.result, m.phaseEnd = refreshing, Result{Granted: true, Member: chosen}, m.graceEnd()
	for i := range m.members {
		// A hundredth is what a hand-over in memory may take of a lease too.
		mb := &m.members[i]
		if mb.status == held && (mb.lasts() > 0 || mb.MinHold > 0) && m.now.Sub(mb.since) > mb.lasts()/100 {
			m.refresh(i)
		}
	}
}

// endRefreshing goes back to taking if a member has been lost meanwhile.
func (m *Machine) endRefreshing() {
	m.phase = done
	for i := range m.members {
		if m.members[i].status != held {
			continue
		}
		if err := m.config.Lapsed(i); err != nil {
			m.release(i)
			m.members[i].last = Answer{Outcome: Outage, Err: err}
			m.phase, m.result, m.granted = taking, Result{}, -1
		}
	}
}

// lasts is how long the member's hold does by itself, or zero if it is renewed for good.
func (mb *member) lasts() time.Duration { return cmp.Or(mb.Lease, mb.MaxHold) }

func (m *Machine) noteFresh(mb *member) {
	mb.since = m.now
	if mb.lasts() > 0 {
		m.refreshAt = min(m.refreshAt, m.now.Add(mb.lasts()/3))
	}
}

// keepFresh refreshes the members that are due, and those that nearly are, so that they share a batch.
func (m *Machine) keepFresh() {
	m.refreshAt = core.Never
	for i := range m.members {
		switch mb := &m.members[i]; {
		case mb.status != held || mb.lasts() == 0:
		case m.now.Sub(mb.since) >= mb.lasts()/6:
			m.refresh(i)
		default:
			m.refreshAt = min(m.refreshAt, mb.since.Add(mb.lasts()/3))
		}
	}
}

func (m *Machine) refresh(i int) {
	mb := &m.members[i]
	m.forgetRefresh(mb)
	mb.waiting = true
	m.refreshing++
	m.noteFresh(mb)
	m.command(Refresh, i, 0)
}

// forgetRefresh stops waiting for the answer to a member's refresh.
func (m *Machine) forgetRefresh(mb *member) {
	if mb.waiting {
		m.refreshing--
	}
	mb.waiting = false
	mb.serial++
}
