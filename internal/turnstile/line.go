// Package turnstile orders goroutines in memory: those of one client that want
// the same lock, and those that re-enter the same hold.
package turnstile

import "sync"

// Lines are first-come, first-served queues, one for each key that has waiters.
// The head of a line acts for all of it, with a state S that it leaves to the
// next. A waiter can be given a gift G, which ends its wait.
type Lines[K comparable, S, G any] struct {
	mu    sync.Mutex
	lines map[K]*Line[K, S, G]
}

// A Line is one queue.
type Line[K comparable, S, G any] struct {
	// State is for the head alone to act on.
	State S

	lines       *Lines[K, S, G]
	key         K
	listed      bool // others can join it
	news        bool // the head has something to attend to
	first, last *Waiter[K, S, G]
}

// A Waiter is one goroutine's place in a line.
type Waiter[K comparable, S, G any] struct {
	Line *Line[K, S, G]
	// Wake is signalled when the waiter gets a gift, or is the head and has news.
	Wake chan struct{}

	prev, next *Waiter[K, S, G]
	gift       G
	gifted     bool
}

// Join puts a new waiter at the end of key's line. If there is none, it makes
// one and has prepare fill in its state.
func (ls *Lines[K, S, G]) Join(key K, prepare func(*Line[K, S, G])) *Waiter[K, S, G] {
	w := &Waiter[K, S, G]{Wake: make(chan struct{}, 1)}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.lines[key]; l != nil {
		w.Line, w.prev = l, l.last
		l.last.next, l.last = w, w
		return w
	}
	if ls.lines == nil {
		ls.lines = make(map[K]*Line[K, S, G])
	}
	w.Line = &Line[K, S, G]{lines: ls, key: key, listed: true, news: true, first: w, last: w}
	ls.lines[key] = w.Line
	prepare(w.Line)
	return w
}

// Alone returns the head of a line that nobody else can join.
func (ls *Lines[K, S, G]) Alone() *Waiter[K, S, G] {
	w := &Waiter[K, S, G]{Wake: make(chan struct{}, 1)}
	w.Line = &Line[K, S, G]{lines: ls, news: true, first: w, last: w}
	return w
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

// Signal tells the head, whoever that is or comes to be, that there is news.
func (l *Line[K, S, G]) Signal() {
	l.lines.mu.Lock()
	l.news = true
	head := l.first
	l.lines.mu.Unlock()
	if head != nil {
		head.wake()
	}
}

// GiveBehind hands gift to every waiter behind w.
func (w *Waiter[K, S, G]) GiveBehind(gift G) {
	w.Line.lines.mu.Lock()
	defer w.Line.lines.mu.Unlock()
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
// so until it leaves, so only one goroutine at a time acts for the line. A head
// with no gift is taken to attend to the news.
func (w *Waiter[K, S, G]) Place() (head, gifted bool) {
	l := w.Line
	l.lines.mu.Lock()
	defer l.lines.mu.Unlock()
	if w.prev == nil && !w.gifted {
		l.news = false
	}
	return w.prev == nil, w.gifted
}

// Leave takes w out of its line. It returns w's gift, which the caller must use
// or dispose of, and whether the line is gone, leaving its state to the caller.
//
// The next head is woken only if there is news, as there is when w has changed
// the state. So passing a gift down a line wakes one goroutine at a time.
func (w *Waiter[K, S, G]) Leave(changed bool) (gift G, last bool) {
	l := w.Line
	l.lines.mu.Lock()
	defer l.lines.mu.Unlock()
	if w.next == nil {
		l.last = w.prev
	} else {
		w.next.prev = w.prev
	}
	if w.prev != nil {
		w.prev.next = w.next
		return w.gift, false
	}
	l.first, l.news = w.next, l.news || changed
	if l.first != nil && l.news {
		l.first.wake()
	} else if l.first == nil && l.listed {
		delete(l.lines.lines, l.key)
	}
	return w.gift, l.first == nil
}
