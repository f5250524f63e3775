// Package locktest has the steps that the tests of the public API share.
package locktest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/testbed"
)

// Promptly is far below the default lease, and far above a loaded machine's noise.
const Promptly = 10 * time.Second

// New returns a Client that is closed on cleanup.
func New(t testing.TB, rdb redis.UniversalClient, opts ...redlatch.ClientOption) *redlatch.Client {
	t.Helper()
	c, err := redlatch.New(rdb, opts...)
	Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// NewQuorum returns a quorum's Client that is closed on cleanup.
func NewQuorum(t testing.TB, nodes []redis.UniversalClient, opts ...redlatch.ClientOption) *redlatch.Client {
	t.Helper()
	c, err := redlatch.NewQuorum(nodes, opts...)
	Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Is ends the test unless err matches want.
func Is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// Lock takes l promptly.
func Lock(t testing.TB, ctx context.Context, l redlatch.Locker, opts ...redlatch.Option) *redlatch.Hold {
	t.Helper()
	h, err := l.Lock(ctx, append([]redlatch.Option{redlatch.Wait(Promptly)}, opts...)...)
	Must(t, err)
	return h
}

// Busy checks that a new contender is refused.
func Busy(t testing.TB, l redlatch.Locker) {
	t.Helper()
	_, err := l.TryLock(t.Context())
	Is(t, err, redlatch.ErrBusy)
}

// An Attempt is what a call to Lock returned.
type Attempt struct {
	Hold *redlatch.Hold
	Err  error
}

// Go calls Lock in the background.
func Go(ctx context.Context, l redlatch.Locker, opts ...redlatch.Option) <-chan Attempt {
	done := make(chan Attempt, 1)
	go func() {
		h, err := l.Lock(ctx, opts...)
		done <- Attempt{h, err}
	}()
	return done
}

// Receive returns what c promptly delivers.
func Receive[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(Promptly):
		t.Fatalf("nothing came within %v", Promptly)
		panic("unreachable")
	}
}

// Granted returns the hold that a call started by Go promptly gets.
func Granted(t testing.TB, attempt <-chan Attempt) *redlatch.Hold {
	t.Helper()
	a := Receive(t, attempt)
	Must(t, a.Err)
	return a.Hold
}

// Queued waits until the lock's queue in Redis has n places.
func Queued(t testing.TB, c *redlatch.Client, name string, n int) {
	t.Helper()
	testbed.Eventually(t, Promptly, "the waiters to queue", func() bool {
		status, err := c.Inspect(t.Context(), name)
		return err == nil && status.Waiters == n
	})
}

// OnEveryNode waits until each of a quorum's nodes has the key. Lock returns once a majority has
// agreed, so an ask that is still on its way could otherwise undo a fault that follows.
func OnEveryNode(t testing.TB, nodes []*testbed.Server, key string) {
	t.Helper()
	for _, s := range nodes {
		testbed.Eventually(t, Promptly, s.Addr+" to have "+key, func() bool {
			return s.Admin().Exists(t.Context(), key).Val() == 1
		})
	}
}

// Empty waits until the server has no keys but markers and the history of breaks and revocations.
func Empty(t testing.TB, s *testbed.Server) {
	t.Helper()
	testbed.Eventually(t, Promptly, "all keys to go", func() bool {
		return !slices.ContainsFunc(Keys(t, s), func(key string) bool { return !strings.Contains(key, "redlatch:history:remedies:") })
	})
}

// Keys returns the server's keys, less its markers.
func Keys(t testing.TB, s *testbed.Server) []string {
	t.Helper()
	keys, err := s.Admin().Keys(t.Context(), "*").Result()
	Must(t, err)
	return slices.DeleteFunc(keys, func(key string) bool { return strings.Contains(key, guard.Name) })
}

// Merged matches a script that serves more than one call. Each call declares one
// waiters' hash, or on a latch one stem.
func Merged(r testbed.Request) bool {
	ending := func(suffix string) (n int) {
		for _, arg := range r {
			if strings.HasSuffix(arg, suffix) {
				n++
			}
		}
		return n
	}
	return ending("}:redlatch:waiters") > 1 || ending("}:redlatch:") > 1
}

// Mentions ends the test unless err has all the phrases in its text.
func Mentions(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("error %q does not mention %q", err, phrase)
		}
	}
}
