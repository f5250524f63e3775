package redis

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/redlatch/redlatch/internal/store"
)

// liveness is how many seconds an ask keeps its place in the queue.
const liveness = 3

// A model is one lock, as the script should keep it. Its clock counts seconds.
type model struct {
	now     int
	holders map[string]*holding
	queue   []waiter
	grants  []string        // the messages sent so far, as "<seq> <owner>"
	beats   map[string][]op // the asks that a heartbeat stands for, by its text

	queueUntil int
	counter    int64 // of tokens, or 0 if there is none
}

type holding struct {
	store.Lock
	count, until int
}

type waiter struct {
	op
	until int
}

func seconds(o op) int { return int(o.lease.Seconds()) }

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

// apply returns the outcome that an op must have.
func (m *model) apply(o op) store.Outcome {
	owner := o.owner.Name
	if m.holders[owner] == nil && o.verb == verbRenew && o.text != "" {
		owner = o.text // Its transfer has run already.
	}
	h := m.holders[owner]
	switch {
	case o.lone:
		return m.lone(o)
	case o.verb == verbRelease || o.verb == verbForce:
		return m.release(o)
	case h != nil && o.verb == verbFence:
		m.counter = max(m.counter, o.number)
		return store.Done
	case h != nil: // a renewal, or an ask that has run before
		mode := h.Mode
		if m.renew(o, h); o.flags&transfers != 0 && h.Mode == mode && o.text != owner {
			m.swap(owner, o.text, h.until-m.now)
		}
		return store.Done
	case o.verb == verbAcquire && o.flags&confirms == 0:
		return m.acquire(o)
	case o.verb == verbReclaim:
		return m.reclaim(o)
	case o.verb == verbResume && m.holders[o.text] != nil && m.holders[o.text].Mode == o.owner.Mode:
		m.swap(o.text, o.owner.Name, seconds(o))
		return store.Done
	}
	return store.NotHeld
}

// lone is apply for the small scripts, which decline with NotHeld and never touch the queue.
func (m *model) lone(o op) store.Outcome {
	switch {
	case o.verb == verbAcquire && len(m.holders)+len(m.queue) == 0:
		m.add(o.owner.Name, o.owner.Lock, m.now+seconds(o))
	case o.verb == verbRelease && m.holders[o.owner.Name] != nil:
		delete(m.holders, o.owner.Name)
	default:
		return store.NotHeld
	}
	return store.Done
}

// touch returns the indexes of a heartbeat's asks that must be sent after all.
func (m *model) touch(o op) (mustAsk []int) {
	if len(m.queue) > 0 {
		m.queueUntil = m.now + liveness
	}
	for n, ask := range m.beats[o.text] {
		i := m.place(ask.owner.Name)
		if i >= 0 {
			m.queue[i] = waiter{ask, m.queueUntil}
		}
		if i < 0 || n == 0 && o.owner.Name != "" && m.holders[o.owner.Name] == nil {
			mustAsk = append(mustAsk, n)
		}
	}
	return mustAsk
}

func (m *model) fits(l store.Lock) bool {
	permits := l.Permits
	for _, h := range m.holders {
		if h.Mode != l.Mode || l.Mode.Exclusive() || h.Limit != l.Limit {
			return false
		}
		permits += h.Permits
	}
	return permits <= l.Limit
}

func (m *model) add(owner string, l store.Lock, until int) {
	if h := m.holders[owner]; h != nil {
		until = max(until, h.until)
	}
	m.holders[owner] = &holding{Lock: l, count: max(int(l.Permits), 1), until: until}
}

func (m *model) swap(from, to string, lease int) {
	l := m.holders[from].Lock
	delete(m.holders, from)
	m.add(to, l, m.now+lease)
}

func (m *model) acquire(o op) store.Outcome {
	c := o.owner
	for _, h := range m.holders {
		if h.Mode == store.Semaphore && c.Mode == store.Semaphore && h.Limit != c.Limit {
			return store.WrongKind
		}
	}
	if (o.flags&skipQueue != 0 || m.advance(c.Name)) && m.fits(c.Lock) {
		m.add(c.Name, c.Lock, m.now+seconds(o))
		if m.leave(c.Name) {
			m.advance("")
		}
		return store.Done
	}
	if o.flags&queues != 0 {
		m.queueUntil = m.now + liveness
		if i := m.place(c.Name); i >= 0 {
			m.queue[i] = waiter{o, m.queueUntil}
		} else {
			m.queue = append(m.queue, waiter{o, m.queueUntil})
		}
	}
	return store.Busy
}

// reclaim is for an owner that does not hold the lock. It goes before any waiter.
func (m *model) reclaim(o op) store.Outcome {
	token := numberIn(o.text)
	if !m.fits(o.owner.Lock) {
		return store.Busy
	}
	if token > 0 && m.counter > token {
		return store.NotHeld
	}
	m.counter = max(m.counter, token)
	m.add(o.owner.Name, o.owner.Lock, m.now+seconds(o))
	return store.Done
}

func numberIn(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(err) // The trial has written it.
	}
	return n
}

func (m *model) renew(o op, h *holding) {
	h.until = max(h.until, m.now+seconds(o))
	switch {
	case h.Mode == store.Semaphore:
	case h.Mode == store.Write && o.count == 0:
		h.Mode, h.count = store.Read, o.reads
		m.advance("")
	case h.Mode != o.owner.Mode: // a downgrade is never undone
		h.count = max(o.reads, 1)
	default:
		h.count = o.count
	}
}

func (m *model) release(o op) store.Outcome {
	owner := o.owner.Name
	switch waited := m.leave(owner); {
	case m.holders[owner] == nil:
		if waited {
			m.advance("")
		}
		return store.NotHeld
	case o.lease > 0:
		m.swap(owner, owner+":kept", seconds(o))
	default:
		if o.flags&returnsTokens != 0 && m.counter == o.number {
			m.counter = numberIn(o.text)
		}
		delete(m.holders, owner)
		if o.flags&noNotify == 0 {
			m.advance("")
		}
	}
	return store.Done
}

// advance lets waiters in, in order, and reports whether it is asker's turn.
func (m *model) advance(asker string) bool {
	for !m.heldExclusively() {
		if len(m.queue) == 0 || m.queue[0].owner.Name == asker {
			return true
		}
		w := m.queue[0]
		live := w.until > m.now
		if live && !m.fits(w.owner.Lock) {
			break
		}
		m.queue = m.queue[1:]
		// No test subscribes by name, so one that claims to listen is passed over.
		if live && w.flags&listens == 0 {
			m.add(w.owner.Name, w.owner.Lock, w.until)
			m.grants = append(m.grants, fmt.Sprint(w.number, " ", w.owner.Name))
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
	return slices.IndexFunc(m.queue, func(w waiter) bool { return w.owner.Name == owner })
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
