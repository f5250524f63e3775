package engine

import (
	"sync/atomic"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/sched"
)

// A Call is a core.Waiter that a goroutine blocks on.
type Call struct {
	core.Waiter
	// TellsBlocked has Await say when the call has to wait.
	TellsBlocked bool

	// bell may ring for nothing, also after Recycle. The flags say what has happened.
	bell           sched.Bell
	blocked, woken atomic.Bool
	holder         string
	pause          error
	next           sched.Bell // that of the call that this one precedes, or nil
}

// NewCall returns a Call for one event.
func (e *Engine) NewCall() *Call {
	c := sched.Take[Call](e.spareCalls)
	if c.bell == nil {
		c.bell = sched.NewBell()
	}
	c.Caller = c
	return c
}

// Recycle takes back a Call that has been awaited. Calls would otherwise be half of the
// memory that a hand-over allocates.
func (e *Engine) Recycle(c *Call) {
	if c.Forgotten() {
		*c = Call{bell: c.bell}
		e.spareCalls.Put(c)
	}
}

// Blocked implements Caller.
func (c *Call) Blocked(holder string, pause error) {
	if c.TellsBlocked {
		c.holder, c.pause = holder, pause
		c.raise(&c.blocked)
	}
}

// Precedes implements Caller.
func (c *Call) Precedes(next Caller) {
	if next, ok := next.(*Call); ok {
		c.next = next.bell
	}
}

// Wake implements Caller.
func (c *Call) Wake() { c.raise(&c.woken) }

func (c *Call) raise(flag *atomic.Bool) {
	bell := c.bell // Once the flag is set, the Call may be recycled.
	flag.Store(true)
	bell.Ring()
}

// Await blocks until c, which has been given to the lock on key, has its result. It cancels c if
// either channel is closed first, and reports whether it has. onBlocked is called only if c.TellsBlocked.
func (e *Engine) Await(key string, c *Call, ended, alsoEnded <-chan struct{}, onBlocked func(holder string, pause error)) (cancelled bool) {
	for {
		woken := c.woken.Load() // This is read first, so that no Blocked before it is missed.
		if c.blocked.Load() {
			c.blocked.Store(false)
			onBlocked(c.holder, c.pause)
		}
		if woken {
			// The next in line becomes runnable while this call's hold lasts. To wake a parked goroutine, Go often
			// wakes a thread too. That system call would otherwise be a tenth of each brief hold's cycle.
			c.next.Ring()
			return cancelled
		}
		rung := e.sched.Wait(c.bell, ended, alsoEnded) == 0
		if !rung {
			cancelled, ended, alsoEnded = true, nil, nil
			e.Step(key, core.Cancel{Waiter: &c.Waiter})
		}
	}
}
