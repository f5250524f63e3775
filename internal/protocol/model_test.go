package protocol

import (
	"fmt"
	"slices"
)

// liveness is how many seconds an ask keeps its place in the queue.
const liveness = 3

// A model is one lock, as the script should keep it. Its clock counts seconds.
type model struct {
	now     int
	holders map[string]*holding
	queue   []waiter
	grants  []string // the messages sent so far, as "<seq> <owner>"

	queueUntil int
}

type holding struct {
	Lock
	count, until int
}

type waiter struct {
	Op
	until int
}

func seconds(op Op) int { return int(op.Lease.Seconds()) }

func (m *model) age(by int) {
	m.now += by
	for owner, h := range m.holders {
		if h.until < m.now {
			delete(m.holders, owner)
		}
	}
	if m.queueUntil < m.now {
		m.queue = nil
	}
}

// apply returns the outcome that op must have.
func (m *model) apply(op Op) Outcome {
	owner := op.Claim.Owner
	if m.holders[owner] == nil && op.Verb == Renew && op.From != "" {
		owner = op.From // Its transfer has run already.
	}
	h := m.holders[owner]
	switch {
	case op.Verb == Release || op.Verb == Force:
		return m.release(op)
	case h != nil && op.Verb == Fence:
		return OK
	case h != nil: // a renewal, or an ask that has run before
		mode := h.Mode
		if m.renew(op, h); op.Flags&Transfers != 0 && h.Mode == mode && op.From != owner {
			m.swap(owner, op.From, h.until-m.now)
		}
		return OK
	case op.Verb == Acquire:
		return m.acquire(op)
	case op.Verb == Resume && m.holders[op.From] != nil && m.holders[op.From].Mode == op.Claim.Mode:
		m.swap(op.From, op.Claim.Owner, seconds(op))
		return OK
	}
	return NotHeld
}

func (m *model) fits(l Lock) bool {
	permits := l.Permits
	for _, h := range m.holders {
		if h.Mode != l.Mode || l.Mode.Exclusive() || h.Limit != l.Limit {
			return false
		}
		permits += h.Permits
	}
	return permits <= l.Limit
}

func (m *model) add(owner string, l Lock, until int) {
	if h := m.holders[owner]; h != nil {
		until = max(until, h.until)
	}
	m.holders[owner] = &holding{Lock: l, count: max(l.Permits, 1), until: until}
}

func (m *model) swap(from, to string, lease int) {
	l := m.holders[from].Lock
	delete(m.holders, from)
	m.add(to, l, m.now+lease)
}

func (m *model) acquire(op Op) Outcome {
	c := op.Claim
	for _, h := range m.holders {
		if h.Mode == Semaphore && c.Mode == Semaphore && h.Limit != c.Limit {
			return WrongKind
		}
	}
	if (op.Flags&Cuts != 0 || m.advance(c.Owner)) && m.fits(c.Lock) {
		m.add(c.Owner, c.Lock, m.now+seconds(op))
		if m.leave(c.Owner) {
			m.advance("")
		}
		return OK
	}
	if op.Flags&Queues != 0 {
		m.queueUntil = m.now + liveness
		if i := m.place(c.Owner); i >= 0 {
			m.queue[i] = waiter{op, m.queueUntil}
		} else {
			m.queue = append(m.queue, waiter{op, m.queueUntil})
		}
	}
	return Busy
}

func (m *model) renew(op Op, h *holding) {
	h.until = max(h.until, m.now+seconds(op))
	switch {
	case h.Mode == Semaphore:
	case h.Mode == Write && op.Count == 0:
		h.Mode, h.count = Read, op.Reads
		m.advance("")
	case h.Mode != op.Claim.Mode: // a downgrade is never undone
		h.count = max(op.Reads, 1)
	default:
		h.count = op.Count
	}
}

func (m *model) release(op Op) Outcome {
	owner := op.Claim.Owner
	switch waited := m.leave(owner); {
	case m.holders[owner] == nil:
		if waited {
			m.advance("")
		}
		return NotHeld
	case op.Lease > 0:
		m.swap(owner, owner+":kept", seconds(op))
	default:
		if delete(m.holders, owner); op.Flags&Silent == 0 {
			m.advance("")
		}
	}
	return OK
}

// advance lets waiters in, in order, and reports whether it is asker's turn.
func (m *model) advance(asker string) bool {
	for !m.heldExclusively() {
		if len(m.queue) == 0 || m.queue[0].Claim.Owner == asker {
			return true
		}
		w := m.queue[0]
		live := w.until > m.now
		if live && !m.fits(w.Claim.Lock) {
			break
		}
		m.queue = m.queue[1:]
		// No test subscribes by name, so one that claims to listen is passed over.
		if live && w.Flags&Listens == 0 {
			m.add(w.Claim.Owner, w.Claim.Lock, w.until)
			m.grants = append(m.grants, fmt.Sprint(w.Number, " ", w.Claim.Owner))
		}
	}
	return false
}

func (m *model) heldExclusively() bool {
	for _, h := range m.holders {
		return h.Mode.Exclusive()
	}
	return false
}

func (m *model) place(owner string) int {
	return slices.IndexFunc(m.queue, func(w waiter) bool { return w.Claim.Owner == owner })
}

func (m *model) leave(owner string) bool {
	i := m.place(owner)
	if i >= 0 {
		m.queue = slices.Delete(m.queue, i, i+1)
	}
	return i >= 0
}

func (m *model) waiters() (n int) {
	for _, w := range m.queue {
		if w.until > m.now {
			n++
		}
	}
	return n
}
