// Package engine_test tests the engine from outside under overload, beside crowds of
// holders and waiters, and in races. It counts commands, and does not time them.
package engine_test

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const name = "job"

var (
	asks     = testbed.HasArg("acquire")
	renewals = testbed.HasArg("renew")
)

// A world is one server with two clients. Only a's traffic goes through the proxy.
type world struct {
	*testbed.Server
	t     *testing.T
	proxy *testbed.Proxy
	a, b  *redlatch.Client
}

// newWorld gives opts to a. Both clients have met the server.
func newWorld(t *testing.T, opts ...redlatch.ClientOption) *world {
	t.Parallel()
	return newQuietWorld(t, opts...)
}

// newQuietWorld is for a test that the others would starve, so it runs before them and alone.
// A starved client rightly misses its hand-over windows and loses its short leases.
func newQuietWorld(t *testing.T, opts ...redlatch.ClientOption) *world {
	s := testbed.Start(t)
	w := &world{Server: s, t: t, proxy: s.Proxy(), b: locktest.New(t, s.Client())}
	w.a = locktest.New(t, w.proxy.Client(), opts...)
	for _, c := range []*redlatch.Client{w.a, w.b} {
		locktest.Must(t, c.Mutex("warm").Do(t.Context(), nothing))
	}
	return w
}

func (w *world) until(what string, cond func() bool) {
	w.t.Helper()
	testbed.Eventually(w.t, locktest.Promptly, what, cond)
}

// calls counts the times that a has sent a verb, however they were batched.
func (w *world) calls(verb string) (n int) {
	for _, request := range w.proxy.Commands() {
		for _, arg := range request {
			if arg == verb {
				n++
			}
		}
	}
	return n
}

var commandCalls = regexp.MustCompile(`cmdstat_(\w+)(?:\|\w+)?:calls=(\d+)`)

// commands returns how often the server runs each command during f, inside scripts too.
// The sum is under "all". What opens or checks a connection is left out, because go-redis
// sends it when it chooses.
func (w *world) commands(f func()) map[string]int {
	w.t.Helper()
	locktest.Must(w.t, w.Admin().ConfigResetStat(w.t.Context()).Err())
	f()
	return w.commandsSoFar()
}

// commandsSoFar is what commands would return now.
func (w *world) commandsSoFar() map[string]int {
	counts := make(map[string]int)
	for _, m := range commandCalls.FindAllStringSubmatch(w.Admin().Info(w.t.Context(), "commandstats").Val(), -1) {
		if !slices.Contains([]string{"config", "hello", "client", "ping"}, m[1]) {
			counts[m[1]], _ = strconv.Atoi(m[2])
			counts["all"] += counts[m[1]]
		}
	}
	return counts
}

func atMost(t *testing.T, what string, got, limit int) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s is %d, want at most %d", what, got, limit)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// together runs f n times at once.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() {
			<-start
			f(i)
		})
	}
	close(start)
	wg.Wait()
}

func mutexes(c *redlatch.Client, n int) []redlatch.Locker {
	locks := make([]redlatch.Locker, n)
	for i := range locks {
		locks[i] = c.Mutex(fmt.Sprintf("m%05d", i))
	}
	return locks
}

func nothing(context.Context) error { return nil }
