// Package spare keeps objects that are no longer in use, so that the next ones need not be allocated.
package spare

// most bounds a List, so that a burst of work leaves little memory behind.
const most = 16

// A List is not safe for concurrent use. The zero value is empty.
type List[T any] struct{ items []*T }

// Get returns the object that was put in last, as it was then, or else a new one.
func (l *List[T]) Get() *T {
	last := len(l.items) - 1
	if last < 0 {
		return new(T)
	}
	item := l.items[last]
	l.items[last], l.items = nil, l.items[:last]
	return item
}

// Put takes an object that nothing refers to any more.
func (l *List[T]) Put(item *T) {
	if len(l.items) < most {
		l.items = append(l.items, item)
	}
}
