// Package turnstile orders goroutines in memory: those of one client that want
// the same lock, and those that re-enter the same hold.
package turnstile

import "sync"

// Lines are first-come, first-served queues, one for each key that has waiters.
// The head of a line acts for all of it, with a state S that it leaves to the
// next. A waiter can be given a gift G, which ends its wait.
type Lines[K comparable, S, G any] struct {
	mu    sync.Mutex
	lines map[K]*line[K, S, G]
}

type line[K comparable, S, G any] struct {
	key         K
	first, last *Waiter[K, S, G]
	state       *S
}

// A Waiter is one goroutine's place in a line.
type Waiter[K comparable, S, G any] struct {
	// Wake is signalled when the waiter becomes the head or gets a gift.
	Wake chan struct{}

	lines      *Lines[K, S, G]
	line       *line[K, S, G]
	prev, next *Waiter[K, S, G]
	gift       G
	gifted     bool
}

// Join puts a new waiter at the end of key's line, and returns it with the
// line's state. A new line gets its state from fresh.
func (ls *Lines[K, S, G]) Join(key K, fresh func() *S) (*Waiter[K, S, G], *S) {
	w := &Waiter[K, S, G]{Wake: make(chan struct{}, 1), lines: ls}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.lines[key]
	if l == nil {
		if ls.lines == nil {
			ls.lines = make(map[K]*line[K, S, G])
		}
		l = &line[K, S, G]{key: key, first: w, state: fresh()}
		ls.lines[key] = l
	} else {
		w.prev, l.last.next = l.last, w
	}
	w.line, l.last = l, w
	return w, l.state
}

// Occupied reports whether anybody waits in key's line.
func (ls *Lines[K, S, G]) Occupied(key K) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.lines[key] != nil
}

// Give hands gift to the first waiter in key's line that has none, and reports
// whether there was one.
func (ls *Lines[K, S, G]) Give(key K, gift G) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.lines[key]; l != nil {
		for w := l.first; w != nil; w = w.next {
			if w.give(gift) {
				return true
			}
		}
	}
	return false
}

// GiveBehind hands gift to every waiter behind w.
func (w *Waiter[K, S, G]) GiveBehind(gift G) {
	w.lines.mu.Lock()
	defer w.lines.mu.Unlock()
	for w := w.next; w != nil; w = w.next {
		w.give(gift)
	}
}

func (w *Waiter[K, S, G]) give(gift G) bool {
	if w.gifted {
		return false
	}
	w.gift, w.gifted = gift, true
	w.wake()
	return true
}

func (w *Waiter[K, S, G]) wake() {
	select {
	case w.Wake <- struct{}{}:
	default:
	}
}

// Place reports whether w is the head, and whether it has a gift. The head stays
// so until it leaves, so only one goroutine at a time acts for the line.
func (w *Waiter[K, S, G]) Place() (head, gifted bool) {
	w.lines.mu.Lock()
	defer w.lines.mu.Unlock()
	return w.prev == nil, w.gifted
}

// Leave takes w out of its line. It returns w's gift, which the caller must use
// or dispose of, and whether the line is gone, leaving its state to the caller.
func (w *Waiter[K, S, G]) Leave() (gift G, last bool) {
	w.lines.mu.Lock()
	defer w.lines.mu.Unlock()
	l := w.line
	if w.next == nil {
		l.last = w.prev
	} else {
		w.next.prev = w.prev
	}
	if w.prev != nil {
		w.prev.next = w.next
	} else if l.first = w.next; l.first != nil {
		l.first.wake()
	} else {
		delete(w.lines.lines, l.key)
	}
	return w.gift, l.first == nil
}
