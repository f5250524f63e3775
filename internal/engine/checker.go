package engine

import (
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/sched"
)

// A checker has the store look for a loss of data at intervals, for as long as the client holds anything.
// Its timer is not stopped when the last hold ends, so locking and unlocking in a loop do not touch it.
type checker struct {
	sched sched.Scheduler
	check func()

	locks   atomic.Int64 // those that have a grant
	ticking atomic.Bool
}

// need adds or removes a lock that has a grant.
func (c *checker) need(needs bool) {
	if !needs {
		c.locks.Add(-1)
		return
	}
	c.locks.Add(1)
	c.arm()
}

func (c *checker) arm() {
	if c.ticking.Load() {
		return
	}
	armed := c.ticking.Swap(true)
	if !armed {
		c.sched.After(guard.CheckEvery, c.tick)
	}
}

func (c *checker) tick() {
	// A lock is counted before it arms the timer, and the timer is marked as stopped before
	// the locks are read. So one of the two always sets it again.
	c.ticking.Store(false)
	if c.locks.Load() > 0 {
		c.arm()
		c.check()
	}
}
