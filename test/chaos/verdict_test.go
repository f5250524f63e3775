//go:build chaos && linux

package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// drain has the workers finish the calls that they are in, and start no more.
func (s *site) drain() {
	for _, w := range s.workers {
		_, _ = fmt.Fprintln(w.stdin) // await reports a worker that has gone
	}
	s.await("to drain", func(w *worker) bool { return w.drained.Load() })
	s.count()
}

// judge follows drain, while the workers' Clients are still open.
func (s *site) judge() {
	for start := time.Now(); len(s.leftovers()) > 0; time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > plan.Patience {
			s.t.Errorf("left in Redis: %q", s.leftovers())
			break
		}
	}
	s.checkExpiries()
	s.checkStore()
	if s.topology != plan.Quorum {
		s.checkLatches()
	}

	holds := s.holds()
	verdict := history.Check(holds, s.amnesties)
	for _, v := range verdict.Violations[:min(len(verdict.Violations), 10)] {
		s.t.Error(v)
	}
	for _, kind := range s.topology.Kinds() {
		if s.tally.kinds[kind] == 0 {
			s.t.Errorf("no lock was ever taken as %q", kind)
		}
	}
	contended, all := history.Contended(holds)
	if 2*contended < all {
		s.t.Errorf("only %d of %d acquisitions were contended, which tests too little", contended, all)
	}
	result := outcome{
		contended: contended, reclaims: s.reclaims(), excused: verdict.Excused,
		lost: len(slices.DeleteFunc(holds, func(h history.Hold) bool { return !h.Lost || h.Kind == history.Label{} })),
	}
	for _, v := range verdict.Violations {
		if v.Rule == history.Exclusion {
			result.overlaps++
		} else {
			result.otherViolations++
		}
	}
	s.tally.addOutcome(result)
	s.total.addOutcome(result)
	s.t.Log(&s.tally)
}

// leftovers lists the keys and channels of locks. Token counters, markers and the history are meant to stay.
// So are a latch's keys, though not its channel, and what a Once has stored, such as the partitions' plan.
func (s *site) leftovers() (names []string) {
	ctx := s.t.Context()
	for _, server := range s.servers {
		keys, err := server.Admin().Keys(ctx, "*").Result()
		must(s.t, err)
		channels, err := server.Admin().PubSubChannels(ctx, "*").Result()
		must(s.t, err)
		names = slices.Concat(names, keys, channels)
		if server.Major >= 7 {
			channels, err = server.Admin().PubSubShardChannels(ctx, "*").Result()
			must(s.t, err)
			names = append(names, channels...)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return strings.HasPrefix(name, "redisson_lock_token:") || strings.HasPrefix(name, "redlatch:history:") ||
			strings.HasPrefix(name, guard.Name) || strings.HasPrefix(name, plan.LatchPrefix) || name == "__sentinel__:hello" ||
			strings.HasSuffix(name, ":redlatch:result")
	})
}

// checkExpiries looks for a key without a TTL, which only a latch's count may be at any time.
func (s *site) checkExpiries() {
	ctx := s.t.Context()
	for _, server := range s.servers {
		together := server.Admin().TxPipeline()
		info, counts := together.Info(ctx, "keyspace"), together.Keys(ctx, plan.LatchName("*"))
		_, err := together.Exec(ctx)
		must(s.t, err)
		if _, db, found := strings.Cut(info.Val(), "db0:"); found {
			var keys, expires int
			_, err = fmt.Sscanf(db, "keys=%d,expires=%d", &keys, &expires)
			must(s.t, err)
			if lasting := keys - expires - len(counts.Val()); lasting != 0 {
				s.t.Errorf("%d keys on %s have no TTL", lasting, server.Addr)
			}
		}
	}
}

// checkLatches makes sure that the workers had both endings of a latch to judge.
func (s *site) checkLatches() {
	waits, err := s.store.Admin().HGetAll(s.t.Context(), plan.LatchWaits).Result()
	must(s.t, err)
	for _, wanted := range []string{plan.LatchWait(plan.LatchCounted, false), plan.LatchWait(plan.LatchDeleted, true)} {
		if waits[wanted] == "" {
			s.t.Errorf("no wait for a latch ended as %q", wanted)
		}
	}
	s.t.Log("waits for latches: ", waits)
}

// checkStore compares each fenced counter with the writes that it accepted.
func (s *site) checkStore() {
	type counters struct {
		Fenced       int `redis:"fenced"`
		FencedWrites int `redis:"fenced-writes"`
		Blind        int `redis:"blind"`
		BlindWrites  int `redis:"blind-writes"`
	}
	ctx := s.t.Context()
	keys, err := s.store.Admin().Keys(ctx, "counters:*").Result()
	must(s.t, err)
	var accepted, refused, lostBlind int
	for _, key := range keys {
		var c counters
		must(s.t, s.store.Admin().HGetAll(ctx, key).Scan(&c))
		if c.Fenced != c.FencedWrites {
			s.t.Errorf("the store lost updates: %s is %d after %d writes", key, c.Fenced, c.FencedWrites)
		}
		accepted, refused, lostBlind = accepted+c.FencedWrites, refused+c.BlindWrites-c.FencedWrites, lostBlind+c.BlindWrites-c.Blind
	}
	if accepted == 0 {
		s.t.Error("the store was never written to")
	}
	s.t.Logf("the store accepted %d writes and refused %d; without tokens it lost %d", accepted, refused, lostBlind)
}
