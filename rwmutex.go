package redlatch

import "github.com/redlatch/redlatch/internal/store"

// An RWMutex is held by any number of readers or by one writer. It is the same
// lock as Redisson's RReadWriteLock of that name.
//
// A waiting writer holds off new readers, and the readers who waited go before
// the next writer. A writer may read, and the read lives on when the write is
// unlocked. Asking to write inside a read is [ErrDeadlock], unless that is Upgradeable.
type RWMutex struct{ reader, writer lock }

// RWMutex names a read-write lock. It does no I/O; a bad name or option fails
// each call.
func (c *Client) RWMutex(name string, opts ...Option) *RWMutex {
	return &RWMutex{c.newLock(name, store.Read, opts), c.newLock(name, store.Write, opts)}
}

// Reader returns the shared side of the lock.
func (rw *RWMutex) Reader() Locker {
	if rw == nil {
		return invalidLock("the RWMutex is nil")
	}
	return &rw.reader
}

// Writer returns the exclusive side of the lock.
func (rw *RWMutex) Writer() Locker {
	if rw == nil {
		return invalidLock("the RWMutex is nil")
	}
	return &rw.writer
}

// Upgradeable returns a read inside which Writer can be locked. That waits for the other
// readers, before any other writer, and leaves the read when it is unlocked. So what was read
// is still true when it is written. Upgradeable reads take turns, but share with plain ones.
//
// One that is taken inside a write is a plain read once that write is unlocked.
func (rw *RWMutex) Upgradeable() Locker {
	if rw == nil {
		return invalidLock("the RWMutex is nil")
	}
	l := rw.reader
	l.target.Upgradeable = true
	return &l
}
