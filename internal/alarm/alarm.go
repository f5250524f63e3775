// Package alarm keeps things in the order in which they fall due. It reads no
// clock, and allocates nothing for an alarm.
package alarm

import "math"

// Never is later than every other time.
const Never = math.MaxInt64

// An Alarm is a field of the thing that it is for. The zero value is not set.
type Alarm[T any] struct {
	thing T
	place int // its index in the heap plus one, or zero
}

// A Heap is a set of alarms. The zero value is empty.
//
// It does not use container/heap, which would allocate for each slot. With the time in the
// slot, ordering a million alarms does not have to visit the things that they are for.
type Heap[T any] struct{ slots []slot[T] }

type slot[T any] struct {
	at    int64
	alarm *Alarm[T]
}

// Set makes a, which is in no other Heap, fall due for thing. Never takes it out.
func (h *Heap[T]) Set(a *Alarm[T], thing T, at int64) {
	if at == Never {
		h.Clear(a)
		return
	}
	a.thing = thing
	if a.place == 0 {
		h.slots = append(h.slots, slot[T]{})
		a.place = len(h.slots)
	}
	h.settle(a.place-1, slot[T]{at, a})
}

// Clear takes a out, if it is set.
func (h *Heap[T]) Clear(a *Alarm[T]) {
	if a.place == 0 {
		return
	}
	hole, end := a.place-1, len(h.slots)-1
	last := h.slots[end]
	h.slots[end], h.slots, a.place = slot[T]{}, h.slots[:end], 0
	if hole < end {
		h.settle(hole, last)
	}
}

// Next is when the first alarm falls due, or Never.
func (h *Heap[T]) Next() int64 {
	if len(h.slots) == 0 {
		return Never
	}
	return h.slots[0].at
}

// Due takes out the first alarm if its time has come, and returns its thing.
func (h *Heap[T]) Due(now int64) (thing T, due bool) {
	if h.Next() > now {
		return thing, false
	}
	first := h.slots[0].alarm
	h.Clear(first)
	return first.thing, true
}

// settle moves a hole up or down until s belongs in it, and puts s there.
func (h *Heap[T]) settle(hole int, s slot[T]) {
	for parent := (hole - 1) / 2; hole > 0 && s.at < h.slots[parent].at; parent = (hole - 1) / 2 {
		h.put(hole, h.slots[parent])
		hole = parent
	}
	for child := 2*hole + 1; child < len(h.slots); child = 2*hole + 1 {
		if child+1 < len(h.slots) && h.slots[child+1].at < h.slots[child].at {
			child++
		}
		if h.slots[child].at >= s.at {
			break
		}
		h.put(hole, h.slots[child])
		hole = child
	}
	h.put(hole, s)
}

func (h *Heap[T]) put(i int, s slot[T]) { h.slots[i], s.alarm.place = s, i+1 }
