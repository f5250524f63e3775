// Package guard tests locks on real servers that restart, are flushed, evict or fail over.
package guard

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchvalkey"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// lease is short enough to wait out, and long enough to renew on a loaded machine.
const lease = 4 * time.Second

var (
	shortLease = redlatch.WithWatchdogLease(lease)
	unguarded  = redlatch.WithRestartGuard(0)
	// anHour has no renewal, so only the guard can tell its holder of a loss.
	anHour = redlatch.Lease(time.Hour)
)

func start(t *testing.T, args ...string) *testbed.Server {
	t.Parallel()
	return testbed.Start(t, args...)
}

func unlock(t *testing.T, h *redlatch.Hold) {
	t.Helper()
	locktest.Must(t, h.Unlock())
}

func lock(t *testing.T, l redlatch.Locker, opts ...redlatch.Option) *redlatch.Hold {
	t.Helper()
	return locktest.Lock(t, t.Context(), l, opts...)
}

// acquainted returns c once it knows the server's marker.
func acquainted(t *testing.T, c *redlatch.Client) *redlatch.Client {
	t.Helper()
	unlock(t, lock(t, c.Mutex("{x}warm")))
	return c
}

// succeeds takes l, and checks that the holder before has been told by then.
func succeeds(t *testing.T, earlier *redlatch.Hold, l redlatch.Locker) *redlatch.Hold {
	t.Helper()
	h := lock(t, l)
	locktest.Is(t, context.Cause(earlier.Context()), redlatch.ErrLost)
	return h
}

// A connector makes a Client on one kind of Redis client, for the server that rdb reaches.
type connector func(t *testing.T, rdb *redis.Client, opts ...redlatch.ClientOption) *redlatch.Client

func onGoRedis(t *testing.T, rdb *redis.Client, opts ...redlatch.ClientOption) *redlatch.Client {
	return locktest.New(t, rdb, opts...)
}

func onValkeyGo(t *testing.T, rdb *redis.Client, opts ...redlatch.ClientOption) *redlatch.Client {
	c, err := redlatchvalkey.New(valkeybed.New(t, valkeybed.Like(rdb)), opts...)
	return closedOnCleanup(t, c, err)
}

func closedOnCleanup(t *testing.T, c *redlatch.Client, err error) *redlatch.Client {
	t.Helper()
	locktest.Must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func onBothClients(t *testing.T, test func(*testing.T, connector)) {
	t.Parallel()
	t.Run("go-redis", func(t *testing.T) { test(t, onGoRedis) })
	t.Run("valkey-go", func(t *testing.T) { test(t, onValkeyGo) })
}

// A witness keeps a Client's events and its log.
type witness struct {
	mu     sync.Mutex
	events []redlatch.Event
	log    strings.Builder
}

func (w *witness) Observe(_ context.Context, e redlatch.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, e)
}

func (w *witness) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *witness) options(more ...redlatch.ClientOption) []redlatch.ClientOption {
	return append(more, redlatch.WithObserver(w), redlatch.WithLogger(slog.New(slog.NewTextHandler(w, nil))))
}

func (w *witness) count(matches func(redlatch.Event) bool) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.events {
		if matches(e) {
			n++
		}
	}
	return n
}

func isWait(e redlatch.Event) bool { return e.Type == redlatch.EventWait }

// pauses is how many calls have had to wait for a server that had lost data.
func (w *witness) pauses() int {
	return w.count(func(e redlatch.Event) bool { return isWait(e) && e.Err != nil })
}

func (w *witness) logged(phrase string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Count(w.log.String(), phrase)
}

// awaitReclaims waits until n holds have been reclaimed, and fails if any has been lost.
func (w *witness) awaitReclaims(t *testing.T, n int) {
	t.Helper()
	testbed.Eventually(t, locktest.Promptly, "the holds to be reclaimed", func() bool {
		w.count(func(e redlatch.Event) bool {
			if e.Type == redlatch.EventLoss {
				t.Fatal(e.Err)
			}
			return false
		})
		return w.count(func(e redlatch.Event) bool { return e.Type == redlatch.EventReclaim }) >= n
	})
}

func sever(p *testbed.Proxy) {
	p.Refuse()
	p.Cut()
}

func do(t *testing.T, s *testbed.Server, args ...any) {
	t.Helper()
	locktest.Must(t, s.Admin().Do(t.Context(), args...).Err())
}
