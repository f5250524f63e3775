package engine

import "sync"

// A mailbox is the client's subscription to its own channel, on which it hears that a hold is
// revoked or removed. It is there only while some hold has lasted, so brief ones cost nothing.
type mailbox struct {
	subscribe func() (stop func())

	mu    sync.Mutex
	locks int // those that need it
	stop  func()
}

// need adds or removes a lock that needs the mailbox.
func (m *mailbox) need(needs bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if needs {
		m.locks++
	} else {
		m.locks--
	}
	if needs && m.locks == 1 {
		m.stop = m.subscribe()
	} else if m.locks == 0 {
		m.stop()
	}
}
