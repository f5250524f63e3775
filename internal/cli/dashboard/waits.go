package dashboard

import "github.com/redlatch/redlatch"

const (
	// The waits are followed through so many locks in a row, and so many in all.
	deepestWait = 8
	mostWaits   = 40
)

// A wait is one step of who waits for whom: a lock, and what its holders' processes wait for.
type wait struct {
	Name    string
	Holders []waitingHolder
	// Again is true if the lock is further up already, so that the waits go in a circle.
	Again bool
}

type waitingHolder struct {
	redlatch.Holder
	Awaits []wait
}

// waitsFrom follows the waits from a lock. It goes by process, since that is all that
// Redis knows: another goroutine than the holder may be the one that waits.
func (s *scan) waitsFrom(start *lock) wait {
	room, above := mostWaits, map[string]bool{}
	var follow func(l *lock) wait
	follow = func(l *lock) wait {
		w := wait{Name: l.Name, Again: above[l.Name]}
		if w.Again || len(above) == deepestWait {
			return w
		}
		above[l.Name] = true
		defer delete(above, l.Name)
		for _, h := range l.Holders[:min(len(l.Holders), holdersInList)] {
			holder := waitingHolder{Holder: h}
			for _, next := range s.awaited[process{h.Host, h.PID}] {
				// Goroutines of one process that take turns on one lock are no news.
				if next.Name != l.Name && room > 0 {
					room--
					holder.Awaits = append(holder.Awaits, follow(next))
				}
			}
			w.Holders = append(w.Holders, holder)
		}
		return w
	}
	return follow(start)
}
