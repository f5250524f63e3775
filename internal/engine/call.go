package engine

import (
	"context"
	"time"

	"github.com/redlatch/redlatch/internal/core"
)

// A Call is a core.Waiter that a goroutine blocks on.
type Call struct {
	core.Waiter
	// OnBlocked, if set, is called on that goroutine when the call has to wait.
	OnBlocked func(holder string, pause error)
	// Interrupt, if set, ends the wait as the context does.
	Interrupt <-chan struct{}

	// signals gets false at most once, for Blocked, and then true.
	signals chan bool
	holder  string
	pause   error
	// nudges only make the goroutine runnable, so one that comes late, or after Recycle, does no harm.
	nudges chan struct{}
	next   chan<- struct{} // the nudges of the call that this one precedes, or nil
}

// NewCall returns a Call for one event.
func (e *Engine) NewCall() *Call {
	c, _ := e.spareCalls.Get().(*Call)
	if c == nil {
		c = &Call{signals: make(chan bool, 2), nudges: make(chan struct{})}
	}
	c.Caller = c
	return c
}

// Recycle takes back a Call that has been awaited. Calls would otherwise be half of the
// memory that a hand-over allocates.
func (e *Engine) Recycle(c *Call) {
	if c.Forgotten() {
		*c = Call{signals: c.signals, nudges: c.nudges}
		e.spareCalls.Put(c)
	}
}

// Blocked implements Caller.
func (c *Call) Blocked(holder string, pause error) {
	if c.OnBlocked != nil {
		c.holder, c.pause = holder, pause
		c.signals <- false
	}
}

// Precedes implements Caller.
func (c *Call) Precedes(next Caller) { c.next = next.(*Call).nudges }

// nudgeNext makes the next in line runnable while this call's hold lasts. To wake a parked goroutine, Go
// often wakes a thread too. That system call would otherwise be a tenth of each brief hold's cycle.
func (c *Call) nudgeNext() {
	select {
	case c.next <- struct{}{}:
	default:
	}
}

// Wake implements Caller.
func (c *Call) Wake() { c.signals <- true }

// Await blocks until c, which has been given to the lock on key, has its result. It
// cancels c when ctx ends or c's Limit passes, and reports whether ctx or Interrupt did that.
func (e *Engine) Await(ctx context.Context, key string, c *Call) (interrupted bool) {
	if c.OnBlocked == nil && len(c.signals) > 0 { // It has its result already, and needs no timer.
		<-c.signals
		c.nudgeNext()
		return false
	}
	var limit <-chan time.Time
	if c.Limit != 0 {
		timer := time.NewTimer(c.Limit.Sub(e.Now()))
		defer timer.Stop()
		limit = timer.C
	}
	for ended, interrupt := ctx.Done(), c.Interrupt; ; {
		select {
		case woken := <-c.signals:
			if woken {
				c.nudgeNext()
				return interrupted
			}
			c.OnBlocked(c.holder, c.pause)
		case <-c.nudges:
		case <-limit:
			e.Step(key, core.Cancel{Waiter: &c.Waiter, Overdue: true})
		case <-interrupt:
			interrupt, interrupted = nil, true
			e.Step(key, core.Cancel{Waiter: &c.Waiter})
		case <-ended:
			ended, interrupted = nil, true
			e.Step(key, core.Cancel{Waiter: &c.Waiter})
		}
	}
}
