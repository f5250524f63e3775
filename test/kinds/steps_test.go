// Package kinds tests what is particular to read-write locks, semaphores, All
// and fencing tokens. Package conformance has what they have in common.
package kinds

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// lease is short enough to wait out, and long enough to renew on a loaded machine.
const lease = 2 * time.Second

var (
	shortLease = redlatch.WithWatchdogLease(lease)
	scripts    = testbed.Scripts
)

func start(t *testing.T) *testbed.Server {
	t.Parallel()
	return testbed.Start(t)
}

func connect(t *testing.T, s *testbed.Server, opts ...redlatch.ClientOption) *redlatch.Client {
	return locktest.New(t, s.Client(), opts...)
}

// severable returns a Client, and a function that cuts it off for good.
func severable(t *testing.T, s *testbed.Server, opts ...redlatch.ClientOption) (*redlatch.Client, func()) {
	p := s.Proxy()
	return locktest.New(t, p.Client(), opts...), func() {
		p.Refuse()
		p.Cut()
	}
}

// waitsFor checks that a call started by locktest.Go does not return within d.
func waitsFor(t *testing.T, attempt <-chan locktest.Attempt, d time.Duration) {
	t.Helper()
	select {
	case a := <-attempt:
		t.Fatalf("Lock did not wait: it returned %v", a.Err)
	case <-time.After(d):
	}
}

// stream has n goroutines take l again and again until the test ends. It
// returns once each has been inside.
func stream(t *testing.T, n int, l redlatch.Locker) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	entered := make(chan struct{}, n)
	for range n {
		enter := sync.OnceFunc(func() { entered <- struct{}{} })
		running.Go(func() {
			for t.Context().Err() == nil {
				err := l.Do(t.Context(), func(context.Context) error {
					enter()
					time.Sleep(20 * time.Millisecond)
					return nil
				})
				if err != nil && !errors.Is(err, context.Canceled) {
					t.Error(err)
					return
				}
			}
		})
	}
	for range n {
		locktest.Receive(t, entered)
	}
}

// many takes l n times at once.
func many(t *testing.T, n int, l redlatch.Locker) []*redlatch.Hold {
	t.Helper()
	attempts := make([]<-chan locktest.Attempt, n)
	for i := range attempts {
		attempts[i] = locktest.Go(t.Context(), l)
	}
	holds := make([]*redlatch.Hold, n)
	for i, attempt := range attempts {
		holds[i] = locktest.Granted(t, attempt)
	}
	return holds
}

func unlock(t *testing.T, holds ...*redlatch.Hold) {
	t.Helper()
	for _, h := range holds {
		locktest.Must(t, h.Unlock())
	}
}
