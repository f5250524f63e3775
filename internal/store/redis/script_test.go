package redis

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// Redis's Lua casts %d to C's long, which has 32 bits on some builds.
func TestScriptsFormatOnlySmallNumbersAsCIntegers(t *testing.T) {
	format := regexp.MustCompile(`format\('[^']*%\d*[dix][^)]*\)`)
	small := []string{
		"format('%s%06d', time[1], fraction)", // It is below a million.
		"format('%d', short)",                 // This and the next are at most LIVENESS.
		"format(' %d ', waited + short)",
	}
	for _, name := range []string{"main.lua", "latch.lua", "mail.lua", "history.lua", "lone-acquire.lua", "lone-release.lua"} {
		for _, found := range format.FindAllString(assemble(sources, name), -1) {
			if !slices.Contains(small, found) {
				t.Errorf("%s has %s", name, found)
			}
		}
	}
}

// askOf returns the nth owner's ask for a mutex.
func askOf(key string, n int, f flags) op {
	owner := &store.Owner{Lock: store.Lock{Key: key, Mode: store.Mutex}, Name: fmt.Sprintf("00000000-0000-4000-8000-000000000000:%d:1@host", n)}
	return op{verb: verbAcquire, owner: owner, flags: f, lease: time.Minute, count: 1}
}

// The short path spells the time of arrival from TIME's digits, which has to work at both ends of a second.
func TestWaitersOfOneRunArriveInOrderAtAnyMicrosecond(t *testing.T) {
	s, c := startServer(t), &chance{T: t}
	const second = 1_800_000_000
	for _, fraction := range []int{0, 97, 99_000, 999_997, 999_999} {
		s.reset(c)
		stopped := batch.NewScript(strings.ReplaceAll(lockScript.Source.(string), "call('time')", fmt.Sprintf("{'%d', '%d'}", second, fraction)))
		must(t, s.ScriptLoad(s.ctx, stopped.Source.(string)).Err())
		s.run(c, stopped, askOf(key, 0, 0))
		var asks []op
		var want []redis.Z
		for i := 1; i <= 4; i++ {
			asks = append(asks, askOf(key, 10-i, waits|queues|expectsToWait))
			want = append(want, redis.Z{Score: float64(second*1e6 + int64(fraction+i)), Member: asks[i-1].owner.Name})
		}
		s.run(c, stopped, asks...)

		if got := s.ZRangeWithScores(s.ctx, stem(key)+"queue", 0, -1).Val(); !slices.Equal(got, want) {
			t.Errorf("at %d µs the queue is %v, want %v", fraction, got, want)
		}
		wantEntry := fmt.Sprintf("%d%03d mutex 60000 wqj 1 0 0 ", second, fraction/1000)
		for owner, entry := range s.HGetAll(s.ctx, stem(key)+"waiters").Val() {
			if entry != wantEntry {
				t.Errorf("at %d µs %s has the entry %q, want %q", fraction, owner, entry, wantEntry)
			}
		}
	}
}

func TestErrorFailsOnlyItsOwnCall(t *testing.T) {
	s, c := startServer(t), &chance{T: t}
	outcomes := func(ops ...op) (all []store.Outcome) {
		replies, _ := s.run(c, lockScript, ops...)
		for _, r := range replies {
			all = append(all, r.Outcome)
		}
		return all
	}
	must(t, s.RPush(s.ctx, "list", "item").Err())
	wrong, ask := askOf("list", 0, 0), askOf(key, 1, 0)
	release := op{verb: verbRelease, owner: ask.owner}
	// A release that ran twice would find that its owner holds nothing.
	got := outcomes(wrong, ask, release, wrong, wrong, ask, wrong)
	want := []store.Outcome{store.WrongKind, store.Done, store.Done, store.WrongKind, store.WrongKind, store.Done, store.WrongKind}
	if !slices.Equal(got, want) {
		t.Errorf("got the outcomes %v, want %v", got, want)
	}

	// The release's write opens a full server to the rest of the run, which must still grant nothing after an error.
	must(t, s.ConfigSet(s.ctx, "maxmemory", "1").Err())
	outcomes(release, op{verb: verbInspect, owner: wrong.owner}, askOf("other", 2, 0))
	if held := s.Exists(s.ctx, key, "other").Val(); held != 0 {
		t.Errorf("a full server has %d locks, want none", held)
	}
}
