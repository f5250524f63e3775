package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// A scan is all the locks at about one moment. It is never changed.
type scan struct {
	byContention, byAge []*lock

	kinds   map[redlatch.Kind]int
	states  map[redlatch.HolderState]int
	waiters int
	// awaited has the locks that each process waits for.
	awaited map[process][]*lock

	// grace is what was left of the longest grace period. graceErr is why some primary has not
	// said, which is no reason to hide the locks.
	grace    time.Duration
	graceErr error
}

// A lock is a Status whose holders are oldest first.
type lock struct {
	redlatch.Status
	// words is what a filter is looked for in.
	words string
}

type process struct {
	host string
	pid  int
}

func scanLocks(ctx context.Context, config Config) (*scan, error) {
	var all []redlatch.Status
	for status, err := range config.Locks.List(ctx, config.Pattern) {
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	s := newScan(all)
	s.grace, s.graceErr = config.Grace(ctx)
	return s, nil
}

func newScan(all []redlatch.Status) *scan {
	s := &scan{kinds: make(map[redlatch.Kind]int), states: make(map[redlatch.HolderState]int), awaited: make(map[process][]*lock)}
	for _, status := range all {
		l := newLock(status)
		s.byAge = append(s.byAge, l)
		s.kinds[l.Kind]++
		s.waiters += l.Waiters
		for _, h := range l.Holders {
			s.states[h.State]++
		}
	}
	// Ages are good to about a second, and any finer order would change with each scan.
	now := time.Now()
	seconds := func(l *lock) time.Duration {
		if since := l.Holders[0].Since; !since.IsZero() {
			return now.Sub(since) / time.Second
		}
		return -1
	}
	slices.SortFunc(s.byAge, func(a, b *lock) int {
		return cmp.Or(cmp.Compare(seconds(b), seconds(a)), strings.Compare(a.Name, b.Name))
	})
	s.byContention = slices.SortedStableFunc(slices.Values(s.byAge), func(a, b *lock) int { return cmp.Compare(b.Waiters, a.Waiters) })
	for _, l := range s.byContention {
		for _, w := range l.Queue {
			p := process{w.Host, w.PID}
			if list := s.awaited[p]; len(list) == 0 || list[len(list)-1] != l {
				s.awaited[p] = append(list, l)
			}
		}
	}
	return s
}

func newLock(status redlatch.Status) *lock {
	status.Holders = text.OldestFirst(status.Holders)
	words := []string{status.Name, string(status.Kind)}
	for _, h := range status.Holders {
		words = append(words, h.Host, h.Label, text.State(h))
	}
	return &lock{status, strings.ToLower(strings.Join(words, "\n"))}
}

// matching returns the first few of the locks that have all the filter's words, and how many there are.
func matching(locks []*lock, filter string, few int) (first []*lock, count int) {
	words := strings.Fields(strings.ToLower(filter))
	for _, l := range locks {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(l.words, word) }) {
			if count++; count <= few {
				first = append(first, l)
			}
		}
	}
	return first, count
}
