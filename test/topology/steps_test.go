// Package topology tests locks on replicas, Sentinel and Cluster, and on servers
// that refuse some of what the library would like to use.
package topology

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// lease is short enough to wait out, and long enough to renew on a loaded machine.
const lease = 3 * time.Second

var (
	shortLease = redlatch.WithWatchdogLease(lease)
	scripts    = testbed.Command("eval", "evalsha")
	waits      = testbed.Command("wait")
)

func unlock(t *testing.T, h *redlatch.Hold) {
	t.Helper()
	locktest.Must(t, h.Unlock())
}

// outlast waits until h has been renewed beyond the deadline that it has now.
func outlast(t *testing.T, h *redlatch.Hold) {
	t.Helper()
	until := h.ValidUntil()
	testbed.Eventually(t, 3*locktest.Promptly, "a renewal", func() bool {
		locktest.Must(t, h.Err())
		return h.ValidUntil().After(until)
	})
}

// An endpoint is a name that can be pointed at another server, as a managed
// service does in a failover. Open connections stay where they are.
type endpoint struct {
	server atomic.Pointer[testbed.Server]
}

func endpointOf(s *testbed.Server) *endpoint {
	var e endpoint
	e.server.Store(s)
	return &e
}

func (e *endpoint) client() *redis.Client {
	return e.server.Load().Client(func(o *redis.Options) {
		o.Dialer = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, e.server.Load().Addr)
		}
	})
}

// A contest is one lock of each kind, held on one Client and waited for on another.
type contest struct {
	holds   []*redlatch.Hold
	rivals  []redlatch.Locker
	waiters []<-chan locktest.Attempt
}

// contend starts a contest whose keys all have the hash tag {x}.
func contend(t *testing.T, holder, waiter *redlatch.Client) *contest {
	t.Helper()
	var c contest
	for name, pair := range map[string][2]redlatch.Locker{
		"{x}mutex":  {holder.Mutex("{x}mutex"), waiter.Mutex("{x}mutex")},
		"{x}fenced": {holder.Mutex("{x}fenced", redlatch.Fenced()), waiter.Mutex("{x}fenced", redlatch.Fenced(), redlatch.Fair())},
		"{x}read":   {holder.RWMutex("{x}read").Reader(), waiter.RWMutex("{x}read").Writer()},
		"{x}write":  {holder.RWMutex("{x}write").Writer(), waiter.RWMutex("{x}write").Reader()},
		"{x}sem":    {holder.Semaphore("{x}sem", 3).Permits(2), waiter.Semaphore("{x}sem", 3).Permits(2)},
	} {
		c.holds = append(c.holds, locktest.Lock(t, t.Context(), pair[0]))
		c.rivals = append(c.rivals, pair[1])
		c.waiters = append(c.waiters, locktest.Go(t.Context(), pair[1]))
		locktest.Queued(t, waiter, name, 1)
	}
	return &c
}

// finish checks that the holds can be renewed and still exclude, and that their
// release lets the waiters in.
func (c *contest) finish(t *testing.T) {
	t.Helper()
	for i, h := range c.holds {
		testbed.Eventually(t, 2*locktest.Promptly, "a renewal to get through", func() bool {
			locktest.Must(t, h.Err())
			err := h.Extend(t.Context(), time.Minute)
			if err != nil {
				t.Log(err)
				time.Sleep(250 * time.Millisecond)
			}
			return err == nil
		})
		testbed.Eventually(t, 2*locktest.Promptly, "a rival to be refused", func() bool {
			_, err := c.rivals[i].TryLock(t.Context())
			if err == nil || len(c.waiters[i]) > 0 {
				t.Fatalf("the lock has a second holder, or its waiter gave up: TryLock returned %v", err)
			}
			return errors.Is(err, redlatch.ErrBusy)
		})
	}
	for _, h := range c.holds {
		letGo(t, h)
	}
	for i, waiter := range c.waiters {
		next := locktest.Granted(t, waiter)
		if last := c.holds[i].Token(); last > 0 && next.Token() <= last {
			t.Errorf("token %d follows %d", next.Token(), last)
		}
		letGo(t, next)
	}
}

// letGo unlocks. The release may meet a pooled connection to a former primary,
// and is then tried again in the background.
func letGo(t *testing.T, h *redlatch.Hold) {
	t.Helper()
	if err := h.Unlock(); !errors.Is(err, redlatch.ErrUnavailable) {
		locktest.Must(t, err)
	}
}
