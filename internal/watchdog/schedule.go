package watchdog

import "time"

// A schedule is a heap of leases, by what each needs next.
type schedule []*Lease

func (l *Lease) due() time.Time {
	if l.renewAt.IsZero() || l.deadline.Before(l.renewAt) {
		return l.deadline
	}
	return l.renewAt
}

func (s schedule) Len() int           { return len(s) }
func (s schedule) Less(i, j int) bool { return s[i].due().Before(s[j].due()) }

func (s schedule) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (s *schedule) Push(x any) {
	l := x.(*Lease)
	l.index = len(*s)
	*s = append(*s, l)
}

func (s *schedule) Pop() any {
	last := len(*s) - 1
	l := (*s)[last]
	(*s)[last], l.index = nil, -1
	*s = (*s)[:last]
	return l
}
