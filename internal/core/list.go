package core

import "iter"

// A link is an item's place in a list. It is a field of the item, so lists allocate nothing.
type link[T any] struct {
	prev, next *link[T]
	item       *T // nil while it is in no list
}

// A list is a doubly linked list, whose head's prev is its tail. The zero value is empty.
type list[T any] struct{ head *link[T] }

func (l *list[T]) empty() bool { return l.head == nil }

// first returns nil if the list is empty.
func (l *list[T]) first() *T {
	if l.head == nil {
		return nil
	}
	return l.head.item
}

// last returns nil if the list is empty.
func (l *list[T]) last() *T {
	if l.head == nil {
		return nil
	}
	return l.head.prev.item
}

// second returns nil if the list has fewer than two items.
func (l *list[T]) second() *T {
	if l.head == nil || l.head.next == nil {
		return nil
	}
	return l.head.next.item
}

// insert puts k before next, which is in the list.
func (l *list[T]) insert(k *link[T], item *T, next *link[T]) {
	*k = link[T]{prev: next.prev, next: next, item: item}
	if next == l.head {
		l.head = k
	} else {
		next.prev.next = k
	}
	next.prev = k
}

func (l *list[T]) push(k *link[T], item *T) {
	if l.head == nil {
		*k, l.head = link[T]{prev: k, item: item}, k
		return
	}
	*k = link[T]{prev: l.head.prev, item: item}
	l.head.prev.next, l.head.prev = k, k
}

// remove does nothing if k is in no list.
func (l *list[T]) remove(k *link[T]) {
	if k.item == nil {
		return
	}
	if k.next != nil {
		k.next.prev = k.prev
	} else {
		l.head.prev = k.prev
	}
	if k == l.head {
		l.head = k.next
	} else {
		k.prev.next = k.next
	}
	*k = link[T]{}
}

// all yields the items in order. The loop may remove the item that it was given, and no other.
func (l *list[T]) all() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for k := l.head; k != nil; {
			item := k.item
			k = k.next
			if !yield(item) {
				return
			}
		}
	}
}
