// Package services tests what applications build on locks: telling outcomes apart, running
// once, seeing who holds, stopping safely and finding deadlocks.
package services

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A world is a deployment with two clients. When the test ends, no key may lack a TTL.
type world struct {
	*testing.T
	ctx     context.Context
	servers []*testbed.Server
	connect func(...redlatch.ClientOption) *redlatch.Client
	a, b    *redlatch.Client
}

func newWorld(t *testing.T, servers []*testbed.Server, connect func(...redlatch.ClientOption) *redlatch.Client) *world {
	t.Cleanup(func() {
		for _, s := range servers {
			for _, key := range s.Admin().Keys(context.Background(), "*").Val() {
				// A latch's count is the one key that is meant to have none.
				if s.Admin().PTTL(context.Background(), key).Val() == -1 && key != "latch" {
					t.Errorf("%s has no TTL", key)
				}
			}
		}
	})
	return &world{T: t, ctx: t.Context(), servers: servers, connect: connect, a: connect(), b: connect()}
}

func standalone(t *testing.T) *world {
	t.Parallel()
	s := testbed.Start(t)
	return newWorld(t, []*testbed.Server{s}, func(opts ...redlatch.ClientOption) *redlatch.Client { return locktest.New(t, s.Client(), opts...) })
}

func cluster(t *testing.T) *world {
	t.Parallel()
	c := testbed.StartCluster(t, 0)
	return newWorld(t, c.Servers, func(opts ...redlatch.ClientOption) *redlatch.Client { return locktest.New(t, c.Client(), opts...) })
}

func quorum(t *testing.T) *world {
	t.Parallel()
	servers := []*testbed.Server{testbed.Start(t), testbed.Start(t), testbed.Start(t)}
	return newWorld(t, servers, func(opts ...redlatch.ClientOption) *redlatch.Client {
		return locktest.NewQuorum(t, []redis.UniversalClient{servers[0].Client(), servers[1].Client(), servers[2].Client()}, opts...)
	})
}

// withAQueue runs a test on one server and on a cluster.
func withAQueue(t *testing.T, test func(*world)) {
	t.Parallel()
	t.Run("standalone", func(t *testing.T) { test(standalone(t)) })
	t.Run("cluster", func(t *testing.T) { test(cluster(t)) })
}

// everywhere runs a test on a quorum too.
func everywhere(t *testing.T, test func(*world)) {
	withAQueue(t, test)
	t.Run("quorum", func(t *testing.T) { test(quorum(t)) })
}

// proxied returns a client of a standalone world whose traffic can be counted and disturbed.
func (w *world) proxied(opts ...redlatch.ClientOption) (*redlatch.Client, *testbed.Proxy) {
	p := w.servers[0].Proxy()
	c := locktest.New(w, p.Client(), opts...)
	locktest.Must(w, c.Mutex("warm").Do(w.ctx, nothing))
	return c, p
}

func (w *world) lock(l redlatch.Locker, opts ...redlatch.Option) *redlatch.Hold {
	w.Helper()
	return locktest.Lock(w, w.ctx, l, opts...)
}

func (w *world) unlock(holds ...*redlatch.Hold) {
	w.Helper()
	for _, h := range holds {
		locktest.Must(w, h.Unlock())
	}
}

func (w *world) inspect(name string) redlatch.Status {
	w.Helper()
	status, err := w.b.Inspect(w.ctx, name)
	locktest.Must(w, err)
	return status
}

func (w *world) until(what string, cond func() bool) {
	w.Helper()
	testbed.Eventually(w, locktest.Promptly, what, cond)
}

// listening waits until somebody has subscribed to a channel that matches pattern.
func (w *world) listening(pattern string) {
	w.Helper()
	w.until("a subscriber on "+pattern, func() bool {
		for _, s := range w.servers {
			if len(s.Admin().PubSubChannels(w.ctx, pattern).Val())+len(s.Admin().PubSubShardChannels(w.ctx, pattern).Val()) > 0 {
				return true
			}
		}
		return false
	})
}

// details returns err, which must be an *Error itself and match kind.
func (w *world) details(err, kind error) *redlatch.Error {
	w.Helper()
	locktest.Is(w, err, kind)
	e, ok := err.(*redlatch.Error) //nolint:errorlint // That it is not wrapped is the point.
	if !ok {
		w.Fatalf("%v is a %T", err, err)
	}
	return e
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func async[T any](f func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- f() }()
	return done
}

// pending checks that nothing comes for a moment.
func pending[T any](t testing.TB, c <-chan T) {
	t.Helper()
	select {
	case v := <-c:
		t.Fatalf("a call that has to wait returned %v", v)
	case <-time.After(150 * time.Millisecond):
	}
}

var errWork = errors.New("the work failed")

func nothing(context.Context) error { return nil }
func failing(context.Context) error { return errWork }
