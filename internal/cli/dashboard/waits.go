package dashboard

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/dashboard/deadlock"
	"github.com/redlatch/redlatch/internal/cli/text"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file works out from a scan which waits hold up which holds. A nested run names the holds
// that it is inside, and then the party is such a hold, by its digest. Of any other waiter Redis
// knows only the process, and then the party is that process.

// settleTime is how long before a scan a hold or a wait must have begun, to count for a cycle. The locks are
// read one by one, and only what is older than the scan has surely been there together. Ages are good to a second.
const settleTime = time.Second

// waits is what a scan knows of who waits for whom.
type waits struct {
	// queued has the locks that have waiters, in order of name.
	queued []*lock
	of     map[deadlock.Party][]wait
	// cycles has the deadlocks, and then the possible ones.
	cycles []cycle
	// cutQueues counts the queues whose last waiters have not been read.
	cutQueues int
}

// A cycle is locks whose holders wait for each other.
type cycle struct {
	Verdict verdict
	locks   []*lock
}

// findWaits also gives the locks their verdicts.
func findWaits(all []*lock, began time.Time) *waits {
	w := &waits{of: make(map[deadlock.Party][]wait)}
	for _, l := range all {
		if len(l.Queue) > 0 {
			w.queued = append(w.queued, l)
		}
		if l.Truncated {
			w.cutQueues++
		}
	}
	// The order of a scan is random, and a cycle is to read the same each time.
	slices.SortFunc(w.queued, func(a, b *lock) int { return strings.Compare(a.Name, b.Name) })
	for _, l := range w.queued {
		for place := range l.Queue {
			for _, party := range partiesOfWait(l, place) {
				w.of[party] = append(w.of[party], l.waitAt(place))
			}
		}
	}
	for _, v := range []verdict{deadlocked, suspected} {
		searched := make([]deadlock.Lock, len(w.queued))
		for i, l := range w.queued {
			searched[i] = w.describe(l, v == suspected, began.Add(-settleTime))
		}
		for _, steps := range deadlock.Find(searched) {
			w.mark(steps, v)
		}
	}
	return w
}

func partiesOfWait(l *lock, place int) (parties []deadlock.Party) {
	for _, digest := range l.entries[place].Inside {
		parties = append(parties, deadlock.Party(digest))
	}
	if parties == nil {
		return []deadlock.Party{deadlock.Party(text.Process(l.Queue[place]))}
	}
	return parties
}

func (w *waits) partyOfHold(h redlatch.Holder) (party deadlock.Party, isRun bool) {
	if run := deadlock.Party(redisstore.Digest(h.Owner)); w.of[run] != nil {
		return run, true
	}
	return deadlock.Party(who(h)), false
}

// describe puts a lock in the terms of the search. Unless byProcess is true, only nested runs hold up anything.
func (w *waits) describe(l *lock, byProcess bool, settled time.Time) (described deadlock.Lock) {
	holding := make(map[string]bool)
	for _, h := range l.Holders {
		holding[who(h)] = true
		hold := deadlock.Hold{Units: 1}
		if l.Kind == redlatch.KindSemaphore {
			hold.Units = h.Count
		}
		// A hold that is not renewed will expire. A run's hold is older than any wait inside it.
		expires := h.State == redlatch.StateKept || h.State == redlatch.StateNotRenewing
		party, isRun := w.partyOfHold(h)
		if !expires && (isRun || byProcess && h.Since.Before(settled)) {
			hold.Party = party
		}
		described.Holds = append(described.Holds, hold)
	}
	isElection := isLeader(l.Holders[0])
	for place, waiter := range l.Queue {
		wait := deadlock.Wait{Room: roomFor(l, place)}
		// A healthy process campaigns, and has goroutines take turns on a lock, for as long as it runs.
		isRoutine := isElection || holding[text.Process(waiter)]
		if waiter.Since.Before(settled) && (l.waitAt(place).Nested || !isRoutine) {
			wait.Parties = partiesOfWait(l, place)
		}
		described.Queue = append(described.Queue, wait)
	}
	return described
}

// roomFor returns how many holders, or permits of a semaphore, a waiter can be let in beside.
func roomFor(l *lock, place int) int {
	switch {
	case l.Queue[place].Kind != l.Kind:
		return 0
	case l.Kind == redlatch.KindRead:
		return math.MaxInt
	case l.Kind == redlatch.KindSemaphore:
		return l.entries[place].Limit - l.entries[place].Permits
	}
	return 0
}

// mark leaves alone what has a verdict, since the search by process finds each deadlock again.
func (w *waits) mark(steps []deadlock.Step, v verdict) {
	c, isNew := cycle{Verdict: v}, false
	for _, s := range steps {
		l := w.queued[s.Lock]
		if len(c.locks) == 0 || c.locks[len(c.locks)-1] != l {
			c.locks = append(c.locks, l)
		}
		if l.Verdict == "" {
			l.Verdict, l.steps = v, make(map[string]*step)
		}
		if owner := l.Holders[s.Hold].Owner; l.steps[owner] == nil {
			l.steps[owner], isNew = &step{w.queued[s.Awaited].waitAt(s.Place), v}, true
		}
	}
	if isNew {
		w.cycles = append(w.cycles, c)
	}
}
