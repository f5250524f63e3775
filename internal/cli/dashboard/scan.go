package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/seam"
	"github.com/redlatch/redlatch/internal/store"
)

// A scan is all the locks at about one moment. It is never changed.
type scan struct {
	byContention, byAge []*lock

	kinds   map[redlatch.Kind]int
	states  map[redlatch.HolderState]int
	waiting count
	waits   *waits

	// grace is what was left of the longest grace period. graceErr is why some primary has not
	// said, which is no reason to hide the locks.
	grace    time.Duration
	graceErr error
}

func scanLocks(ctx context.Context, config Config) (*scan, error) {
	began, entries := time.Now(), make(map[string][]store.Waiter)
	withQueues := seam.ListQueues(func(name string, queue any) { entries[name] = queue.([]store.Waiter) })
	var all []*lock
	for status, err := range config.Locks.List(ctx, config.Pattern, withQueues.(redlatch.ListOption)) {
		if err != nil {
			return nil, err
		}
		l := newLock(status, config.Quorum)
		l.entries = entries[l.Name]
		delete(entries, l.Name)
		all = append(all, l)
	}
	s := newScan(all, began)
	s.grace, s.graceErr = config.Grace(ctx)
	return s, nil
}

// newScan takes over locks that have been read since began.
func newScan(all []*lock, began time.Time) *scan {
	s := &scan{byAge: all, kinds: make(map[redlatch.Kind]int), states: make(map[redlatch.HolderState]int), waits: findWaits(all, began)}
	for _, l := range all {
		l.words = wordsOf(l)
		s.kinds[l.Kind]++
		s.waiting = s.waiting.plus(l.Waiting)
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
	return s
}
