// Package topology tests locks on replicas, Sentinel and Cluster, and on servers
// that refuse some of what the library would like to use.
package topology

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// lease is short enough to wait out, and long enough to renew on a loaded machine.
const lease = 3 * time.Second

var (
	shortLease = redlatch.WithWatchdogLease(lease)
	scripts    = testbed.Scripts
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

// cycle takes l and gives it back.
func cycle(t *testing.T, l redlatch.Locker) {
	t.Helper()
	unlock(t, locktest.Lock(t, t.Context(), l))
}

// refused checks that a plain Lock ends by itself, as ErrUnavailable, and mentions
// the phrases.
func refused(t *testing.T, l redlatch.Locker, phrases ...string) {
	t.Helper()
	err := locktest.Receive(t, locktest.Go(t.Context(), l)).Err
	locktest.Is(t, err, redlatch.ErrUnavailable)
	locktest.Mentions(t, err, phrases...)
}

// invalid checks that a plain Lock ends by itself, as ErrInvalid, and mentions the phrases.
func invalid(t *testing.T, l redlatch.Locker, phrases ...string) {
	t.Helper()
	err := locktest.Receive(t, locktest.Go(t.Context(), l)).Err
	locktest.Is(t, err, redlatch.ErrInvalid)
	locktest.Mentions(t, err, phrases...)
}

// unavailable checks that one attempt fails as ErrUnavailable, and mentions the phrases.
func unavailable(t *testing.T, l redlatch.Locker, phrases ...string) {
	t.Helper()
	_, err := l.TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrUnavailable)
	locktest.Mentions(t, err, phrases...)
}

func configure(t *testing.T, s *testbed.Server, name, value string) {
	t.Helper()
	locktest.Must(t, s.Admin().ConfigSet(t.Context(), name, value).Err())
}

// awaitBlocked waits until n connections are inside a blocking command.
func awaitBlocked(t *testing.T, s *testbed.Server, n int) {
	t.Helper()
	testbed.Eventually(t, locktest.Promptly, "connections to block", func() bool {
		return s.Admin().InfoMap(t.Context(), "clients").Item("Clients", "blocked_clients") == strconv.Itoa(n)
	})
}

// everyKind returns one lock of each kind, under names that begin with prefix.
func everyKind(c *redlatch.Client, prefix string) map[string]redlatch.Locker {
	return map[string]redlatch.Locker{
		"mutex":     c.Mutex(prefix + "mutex"),
		"fenced":    c.Mutex(prefix+"fenced", redlatch.Fenced(), redlatch.Fair()),
		"reader":    c.RWMutex(prefix + "reader").Reader(),
		"writer":    c.RWMutex(prefix + "writer").Writer(),
		"semaphore": c.Semaphore(prefix+"semaphore", 2).Permits(2),
	}
}

// rivals returns a lock that conflicts with each of everyKind.
func rivals(c *redlatch.Client, prefix string) map[string]redlatch.Locker {
	locks := everyKind(c, prefix)
	locks["reader"] = c.RWMutex(prefix + "reader").Writer()
	return locks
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
