package dashboard

import (
	"slices"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// A verdict says whether a lock or a hold is in a cycle of waits that nothing is going to resolve.
type verdict string

const (
	// deadlocked means that each wait in the cycle is known to be inside the hold before it.
	deadlocked verdict = "deadlock"
	// suspected means that some wait is only known to be in the same process as the hold before it.
	suspected verdict = "possible deadlock"
)

// Class is the verdict's name in the style sheet.
func (v verdict) Class() string {
	if v == deadlocked {
		return "bad"
	}
	return "warn"
}

// A lock is a Status whose holders are oldest first.
type lock struct {
	redlatch.Status
	Waiting count

	// The rest is known only for a lock of a scan. entries has more about each place in the Queue.
	entries []store.Waiter
	Verdict verdict
	// steps has the holds that are in a cycle, by owner.
	steps map[string]*step
	// words is what a filter is looked for in.
	words string
}

// A wait is a place in a lock's queue.
type wait struct {
	Lock *lock
	redlatch.Waiter
	// Nested is true for a run that has said which holds it is inside.
	Nested bool
}

// A step is a hold in a cycle: the wait that keeps it from ending.
type step struct {
	wait
	Verdict verdict
}

func newLock(status redlatch.Status, quorum bool) *lock {
	status.Holders = text.OldestFirst(status.Holders)
	// A quorum has no queues. Where another library holds the lock, that library's waiters are likely, and they join none.
	unseen := quorum || status.Kind == redlatch.KindPlain || slices.ContainsFunc(status.Holders, isForeign)
	return &lock{Status: status, Waiting: count{status.Waiters, unseen}}
}

// StepOf returns nil unless the holder is in a cycle.
func (l *lock) StepOf(h redlatch.Holder) *step { return l.steps[h.Owner] }

func (l *lock) waitAt(place int) wait {
	return wait{l, l.Queue[place], len(l.entries[place].Inside) > 0}
}

func isForeign(h redlatch.Holder) bool { return h.PID == 0 }

func isLeader(h redlatch.Holder) bool { return redisstore.ParseOwner(h.Owner).Token > 0 }

// who is Holder.String, but leaves another library's owner whole and unquoted.
func who(h redlatch.Holder) string {
	if isForeign(h) {
		return h.Owner
	}
	return text.Process(redlatch.Waiter{Host: h.Host, PID: h.PID})
}
