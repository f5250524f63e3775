package dashboard

import "strconv"

// This file has the two ways in which a page knows less than all. Every list that may be cut is a
// part, and every number that may be too low is a count, so that a template cannot show either as the whole.

// A part is the beginning of a list.
type part[T any] struct {
	Shown []T
	More  int
}

func first[T any](most int, all []T) part[T] {
	n := min(most, len(all))
	return part[T]{all[:n], len(all) - n}
}

// add appends an item if there is room for it, and counts it otherwise.
func (p *part[T]) add(most int, item T) {
	if len(p.Shown) < most {
		p.Shown = append(p.Shown, item)
	} else {
		p.More++
	}
}

// Total is the length of the whole list.
func (p part[T]) Total() int { return len(p.Shown) + p.More }

// A count is how many have been seen. If it is Open, there may be others.
type count struct {
	Seen int
	Open bool
}

func (c count) plus(other count) count { return count{c.Seen + other.Seen, c.Open || other.Open} }

func (c count) String() string {
	switch {
	case !c.Open:
		return strconv.Itoa(c.Seen)
	case c.Seen == 0:
		return "not known"
	}
	return strconv.Itoa(c.Seen) + " or more"
}
