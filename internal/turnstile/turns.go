package turnstile

import (
	"container/list"
	"sync"
)

// Turns admits one exclusive guest or any number of shared ones, in the order
// in which they came. The zero value is ready for use.
type Turns struct {
	mu      sync.Mutex
	inside  int // shared guests, or -1 for an exclusive one
	waiting list.List
}

// A Turn is one guest's place.
type Turn struct {
	// Ready is closed when the guest is inside.
	Ready chan struct{}

	turns  *Turns
	shared bool
	place  *list.Element // nil once inside
}

// Ask joins the queue. The Turn must be ended, whether or not it became ready.
func (ts *Turns) Ask(shared bool) *Turn {
	t := &Turn{Ready: make(chan struct{}), turns: ts, shared: shared}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.place = ts.waiting.PushBack(t)
	ts.admit()
	return t
}

// End leaves the queue, or makes way for the next guest.
func (t *Turn) End() {
	ts := t.turns
	ts.mu.Lock()
	defer ts.mu.Unlock()
	switch {
	case t.place != nil:
		ts.waiting.Remove(t.place)
	case t.shared:
		ts.inside--
	default:
		ts.inside = 0
	}
	ts.admit()
}

func (ts *Turns) admit() {
	for ts.waiting.Len() > 0 {
		t := ts.waiting.Front().Value.(*Turn)
		switch {
		case t.shared && ts.inside >= 0:
			ts.inside++
		case !t.shared && ts.inside == 0:
			ts.inside = -1
		default:
			return
		}
		ts.waiting.Remove(t.place)
		t.place = nil
		close(t.Ready)
	}
}
