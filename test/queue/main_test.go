// Package queue_test tests how waiters are queued, woken and served, and what
// that costs. It counts requests and messages, and does not time them.
package queue_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
	name        = "job"
	queueKey    = "job{job}:redlatch:queue"
	waitersKey  = "job{job}:redlatch:waiters"
	openChannel = "redisson_lock__channel:{job}"

	// liveness is how long an ask keeps a waiter's place.
	liveness = 3 * time.Second
	// listens is in the entry of a waiter that says it is subscribed.
	listens = " wql"

	loading = "LOADING Redis is loading the dataset in memory"
)

var (
	// A heartbeat stands for an ask.
	asks       = func(r testbed.Request) bool { return testbed.HasArg("acquire")(r) || testbed.HasArg("touch")(r) }
	scripts    = testbed.Scripts
	subscribes = testbed.Command("subscribe")
)

// A world is one server, with a client that reaches it directly.
type world struct {
	*testbed.Server
	t      *testing.T
	direct *redlatch.Client
}

func newWorld(t *testing.T) *world {
	s := testbed.Start(t)
	return &world{Server: s, t: t, direct: locktest.New(t, s.Client())}
}

// A peer is a client behind a proxy of its own.
type peer struct {
	*redlatch.Client
	*testbed.Proxy
}

// peer returns one that has connected and has loaded the script.
func (w *world) peer(opts ...redlatch.ClientOption) peer {
	w.t.Helper()
	proxy := w.Proxy()
	p := peer{locktest.New(w.t, proxy.Client(), opts...), proxy}
	_, err := p.Inspect(w.t.Context(), name)
	locktest.Must(w.t, err)
	return p
}

func (w *world) hold() *redlatch.Hold {
	w.t.Helper()
	return locktest.Lock(w.t, w.t.Context(), w.direct.Mutex(name))
}

func (w *world) status() redlatch.Status {
	w.t.Helper()
	status, err := w.direct.Inspect(w.t.Context(), name)
	locktest.Must(w.t, err)
	return status
}

// enqueue starts a waiter, and returns once it has a new place in Redis.
func (w *world) enqueue(ctx context.Context, c *redlatch.Client, opts ...redlatch.Option) <-chan locktest.Attempt {
	w.t.Helper()
	ahead := w.status().Waiters
	attempt := locktest.Go(ctx, c.Mutex(name), opts...)
	locktest.Queued(w.t, w.direct, name, ahead+1)
	return attempt
}

// listening waits until n waiters have told Redis that they are subscribed.
func (w *world) listening(n int) {
	w.t.Helper()
	w.until("the waiters to listen", func() bool {
		return strings.Count(fmt.Sprint(w.Admin().HVals(w.t.Context(), waitersKey).Val()), listens) == n
	})
}

func (w *world) until(what string, cond func() bool) {
	w.t.Helper()
	testbed.Eventually(w.t, locktest.Promptly, what, cond)
}

func (w *world) hasNoChannels() {
	w.t.Helper()
	w.until("all channels to go", func() bool {
		channels, err := w.Admin().PubSubChannels(w.t.Context(), "*").Result()
		// A holder keeps its own, on which it would hear of a revocation.
		return err == nil && !slices.ContainsFunc(channels, func(c string) bool { return !strings.HasPrefix(c, "redlatch:client:") })
	})
}

// outlasts returns an error if h counts on more time than Redis gives it.
func (w *world) outlasts(h *redlatch.Hold) error {
	validUntil := h.ValidUntil()
	ttl, err := w.Admin().PTTL(w.t.Context(), name).Result()
	if excess := time.Until(validUntil) - ttl; err == nil && excess > 0 {
		return fmt.Errorf("the hold outlasts its key by %v", excess)
	}
	return err
}

// inOrder checks that the waiters get the lock one after another.
func inOrder(t *testing.T, waiters []<-chan locktest.Attempt) {
	t.Helper()
	for _, waiter := range waiters {
		locktest.Must(t, locktest.Granted(t, waiter).Unlock())
	}
}

// waits returns an option, and a channel that gets a value for each call that has to wait.
func waits() (redlatch.ClientOption, <-chan struct{}) {
	waiting := make(chan struct{}, 10_000)
	return redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventWait {
			waiting <- struct{}{}
		}
	})), waiting
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func atMost[T ~int | ~int64](t *testing.T, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s is %v, want at most %v", what, got, limit)
	}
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
