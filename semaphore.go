package redlatch

import "github.com/redlatch/redlatch/internal/store"

// A Semaphore admits holders up to a limit. It is a [Locker] of one permit.
// Permits are leased like locks, so a crash leaks none, and waiters are served
// in order. It never re-enters: a nested call takes more permits.
//
// While it has holders, a call with another limit is [ErrWrongKind], unless it is [Resizable].
type Semaphore struct{ lock }

// Semaphore names a semaphore of limit permits. It needs no set-up and does no
// I/O; a bad name, limit or option fails each call.
func (c *Client) Semaphore(name string, limit int, opts ...Option) *Semaphore {
	s := &Semaphore{c.newLock(name, store.Semaphore, opts)}
	s.target.Permits, s.target.Limit = 1, int32(limit)
	switch {
	case c.client.Quorum():
		s.err = invalidFor(name, "a quorum cannot keep a semaphore, since majorities could add up to more than the limit")
	case limit < 1 || limit > maxLimit:
		s.err = invalidFor(name, "a semaphore's limit must be 1 to %d, not %d", maxLimit, limit)
	}
	return s
}

// Permits returns a Locker that takes n permits at once.
func (s *Semaphore) Permits(n int) Locker {
	if s == nil {
		return invalidLock("the Semaphore is nil")
	}
	l := s.lock
	l.target.Permits = int32(n)
	if l.err == nil && (n < 1 || n > int(l.target.Limit)) {
		l.err = invalidFor(l.name, "permits must be 1 to the limit of %d, not %d", l.target.Limit, n)
	}
	return &l
}
