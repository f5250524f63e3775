// Package combined tests features in combination. What is about time runs in a synctest bubble on
// the embedded server, where times are exact. What depends on Redis runs on a real one.
package combined

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestMain(m *testing.M) {
	interposeLinks()
	goleak.VerifyTestMain(m)
}

// overrun is how much longer than its Wait a call may take.
const overrun = 100 * time.Millisecond

// inBubble runs a test in parallel with others, on an embedded server and a clock of its own.
func inBubble(t *testing.T, test func(*testing.T, *redlatchtest.Embedded)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, redlatchtest.Embed(t)) })
}

// mutexes returns n locks, whose names are the stem, a space and a number from 0.
func mutexes(c *redlatch.Client, stem string, n int) []redlatch.Locker {
	locks := make([]redlatch.Locker, n)
	for i := range locks {
		locks[i] = c.Mutex(fmt.Sprint(stem, " ", i))
	}
	return locks
}

func unlock(t testing.TB, holds ...*redlatch.Hold) {
	t.Helper()
	for _, h := range holds {
		locktest.Must(t, h.Unlock())
	}
}

// free checks that a new contender is granted l at its first attempt, and unlocks it.
func free(t testing.TB, l redlatch.Locker) {
	t.Helper()
	locktest.Must(t, l.Do(t.Context(), nothing, redlatch.Wait(0)))
}

func transfer(t testing.TB, h *redlatch.Hold) (ticket string) {
	t.Helper()
	ticket, err := h.Transfer(t.Context())
	locktest.Must(t, err)
	return ticket
}

func resume(t testing.TB, c *redlatch.Client, ticket string) *redlatch.Hold {
	t.Helper()
	h, err := c.Resume(t.Context(), ticket)
	locktest.Must(t, err)
	return h
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// within checks that no more than limit has passed since began. It is only for a bubble.
func within(t testing.TB, began time.Time, limit time.Duration) {
	t.Helper()
	if took := time.Since(began); took > limit {
		t.Fatalf("it took %v, want at most %v", took, limit)
	}
}

func nothing(context.Context) error { return nil }
