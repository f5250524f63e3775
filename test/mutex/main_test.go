// Package mutex_test tests the Mutex and its Client from outside, on real servers.
package mutex_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	name = "order:42"
	// shortLease is for tests that outlast a lease. A renewal may be a second
	// late without losing it.
	shortLease = 2400 * time.Millisecond
	// javaOwner is an owner as Redisson writes it.
	javaOwner = "8743c9c0-0795-4907-87fd-6c719a6b4586:1"
)

var (
	acquires = testbed.HasArg("acquire")
	renewals = testbed.HasArg("renew")
	releases = testbed.HasArg("release")
)

// A world is one server with two clients. Only a's traffic goes through the proxy.
type world struct {
	*testbed.Server
	t     *testing.T
	proxy *testbed.Proxy
	a, b  *redlatch.Client
}

// newWorld gives opts to a. The script is loaded, so each call is one request.
func newWorld(t *testing.T, opts ...redlatch.ClientOption) *world {
	t.Helper()
	s := testbed.Start(t)
	w := &world{Server: s, t: t, proxy: s.Proxy(), b: locktest.New(t, s.Client())}
	w.a = locktest.New(t, w.proxy.Client(), opts...)
	_, err := w.a.Inspect(t.Context(), name)
	locktest.Must(t, err)
	return w
}

func (w *world) do(args ...any) {
	w.t.Helper()
	locktest.Must(w.t, w.Admin().Do(w.t.Context(), args...).Err())
}

// lockAsRedisson stores what an RLock does.
func (w *world) lockAsRedisson(key string, count int) {
	w.t.Helper()
	w.do("hset", key, javaOwner, count)
	w.do("pexpire", key, 30_000)
}

func (w *world) ttl(key string) time.Duration {
	w.t.Helper()
	ttl, err := w.Admin().PTTL(w.t.Context(), key).Result()
	locktest.Must(w.t, err)
	return ttl
}

// stores checks that the lock's hash is just h's owner with this count.
func (w *world) stores(h *redlatch.Hold, count int) {
	w.t.Helper()
	fields, err := w.Admin().HGetAll(w.t.Context(), name).Result()
	locktest.Must(w.t, err)
	equal(w.t, "the hash", fmt.Sprint(fields), fmt.Sprint(map[string]int{h.Owner(): count}))
}

func (w *world) isFree() {
	w.t.Helper()
	equal(w.t, "the key's PTTL", w.ttl(name), -2)
}

// staysQuiet checks that a sends nothing for d.
func (w *world) staysQuiet(d time.Duration) {
	w.t.Helper()
	before := len(w.proxy.Commands())
	time.Sleep(d)
	if sent := w.proxy.Commands()[before:]; len(sent) > 0 {
		w.t.Fatalf("sent %d requests with nothing to do, first %.60q", len(sent), sent[0])
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func between(t *testing.T, what string, got, least, most time.Duration) {
	t.Helper()
	if got < least || got > most {
		t.Fatalf("%s is %v, want %v to %v", what, got, least, most)
	}
}

// isLost waits for h to end, and checks that it tells of a loss in every way.
func isLost(t *testing.T, h *redlatch.Hold) {
	t.Helper()
	locktest.Receive(t, h.Done())
	locktest.Is(t, h.Err(), redlatch.ErrLost)
	locktest.Is(t, context.Cause(h.Context()), redlatch.ErrLost)
	equal(t, "Held", h.Held(), false)
}

// staysHeld checks that h does not end for d.
func staysHeld(t *testing.T, h *redlatch.Hold, d time.Duration) {
	t.Helper()
	select {
	case <-h.Done():
	case <-time.After(d):
	}
	locktest.Must(t, h.Err())
}

func background(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

// together runs f n times at once, and fails the test for each error.
func together(t *testing.T, n int, f func(i int) error) {
	t.Helper()
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if err := f(i); err != nil {
				t.Errorf("goroutine %d: %v", i, err)
			}
		})
	}
	if wg.Wait(); t.Failed() {
		t.FailNow()
	}
}

func nothing(context.Context) error { return nil }
