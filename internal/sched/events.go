package sched

import (
	"sync"
	"sync/atomic"
)

// This file has what a goroutine can Wait for.

// A Bell tells one goroutine to look for news. Rings that come before it looks count as one.
type Bell chan struct{}

// NewBell returns a Bell that has not been rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// An Inbox brings items from any goroutine to one, which waits for its Bell.
type Inbox[T any] struct {
	Bell Bell

	mu    sync.Mutex
	items []T
}

// NewInbox returns an empty Inbox.
func NewInbox[T any]() *Inbox[T] { return &Inbox[T]{Bell: NewBell()} }

// Post never blocks.
func (in *Inbox[T]) Post(item T) {
	in.mu.Lock()
	in.items = append(in.items, item)
	in.mu.Unlock()
	in.Bell.Ring()
}

// Take empties the Inbox, and returns its items in the order in which they came.
func (in *Inbox[T]) Take() []T {
	in.mu.Lock()
	defer in.mu.Unlock()
	items := in.items
	in.items = nil
	return items
}

// Gather calls send for each index below n, and waits until each has called its done. It returns the
// results by index, or nil if stop or abort is closed first.
func Gather[R any](s Scheduler, n int, send func(i int, done func(R)), stop, abort <-chan struct{}) []R {
	results, complete := make([]R, n), make(chan struct{})
	var missing atomic.Int64
	missing.Store(int64(n))
	for i := range n {
		send(i, func(r R) {
			results[i] = r
			left := missing.Add(-1)
			if left == 0 {
				close(complete)
			}
		})
	}
	if n == 0 {
		return results
	}
	first := s.Wait(complete, stop, abort)
	if first != 0 {
		return nil
	}
	return results
}

// A Counter counts things that are under way. Unlike with a sync.WaitGroup, they may begin at any time.
type Counter struct {
	n       atomic.Int64
	awaited atomic.Bool

	mu   sync.Mutex
	zero chan struct{}
}

// Add changes the count.
func (c *Counter) Add(delta int64) {
	n := c.n.Add(delta)
	if n == 0 && c.awaited.Load() {
		c.Zero()
	}
}

// Len is the count.
func (c *Counter) Len() int { return int(c.n.Load()) }

// Zero returns a channel that is closed once the count is zero.
func (c *Counter) Zero() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.zero == nil {
		c.zero = make(chan struct{})
	}
	zero := c.zero
	// This is set before the count is read, and Add does the reverse. So one of the two closes the channel.
	c.awaited.Store(true)
	if c.n.Load() == 0 {
		close(zero)
		c.zero = nil
		c.awaited.Store(false)
	}
	return zero
}
