//go:build interop

package interop

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

const (
	longLease  = 30 * time.Second // the default on both sides
	shortLease = 3 * time.Second

	// promptly is far below longLease, so expiry cannot stand in for a message.
	promptly = 10 * time.Second
)

// A world is servers that a JVM and Go clients share. Each test has its own name in it.
type world struct {
	*testing.T
	name    string
	servers []*testbed.Server
	rdb     redis.UniversalClient
	lease   time.Duration
	peer    *peer
}

// share runs tests side by side on a standalone server and on a cluster.
// lease is that of both watchdogs.
func share(t *testing.T, lease time.Duration, tests map[string]func(world)) {
	for _, topology := range []string{"standalone", "cluster"} {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			w := world{lease: lease}
			if topology == "cluster" {
				cluster := testbed.StartCluster(t, 0)
				w.servers, w.rdb = cluster.Servers, cluster.Client()
			} else {
				server := testbed.Start(t)
				w.servers, w.rdb = []*testbed.Server{server}, server.Client()
			}
			w.peer = startPeer(t, topology, w.servers, lease)
			for name, test := range tests {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					w := w
					w.T, w.name = t, name
					test(w)
				})
			}
		})
	}
}

// java returns a new Java thread with the test's lock, of a kind that Site.java knows.
func (w world) java(kind string) *thread { return w.peer.thread(w.T, kind, w.name) }

func (w world) client(opts ...redlatch.ClientOption) *redlatch.Client {
	w.Helper()
	locks, err := redlatch.New(w.rdb, append(opts, redlatch.WithWatchdogLease(w.lease))...)
	must(w.T, err)
	w.Cleanup(func() { _ = locks.Close() })
	return locks
}

func (w world) mutex() redlatch.Locker  { return w.client().Mutex(w.name) }
func (w world) reader() redlatch.Locker { return w.client().RWMutex(w.name).Reader() }
func (w world) writer() redlatch.Locker { return w.client().RWMutex(w.name).Writer() }

// take locks what has to be free.
func (w world) take(l redlatch.Locker) *redlatch.Hold {
	w.Helper()
	hold, err := l.TryLock(w.Context())
	must(w.T, err)
	return hold
}

func (w world) unlock(hold *redlatch.Hold) {
	w.Helper()
	must(w.T, hold.Unlock())
}

func (w world) busy(l redlatch.Locker) {
	w.Helper()
	if _, err := l.TryLock(w.Context()); !errors.Is(err, redlatch.ErrBusy) {
		w.Fatalf("TryLock = %v, want ErrBusy", err)
	}
}

// await starts to wait for l.
func (w world) await(l redlatch.Locker) <-chan outcome[*redlatch.Hold] {
	return async(func() (*redlatch.Hold, error) { return l.Lock(w.Context()) })
}

func (w world) inspect() redlatch.Status {
	w.Helper()
	status, err := w.client().Inspect(w.Context(), w.name)
	must(w.T, err)
	return status
}

func (w world) gone() {
	w.Helper()
	if n, err := w.rdb.Exists(w.Context(), w.name).Result(); n != 0 || err != nil {
		w.Fatalf("EXISTS after the last unlock = %d, %v", n, err)
	}
}

// asleep returns call once someone listens on a Redisson channel of the test's
// name, and has had time for the attempt that follows a subscription.
func asleep[T any](w world, call <-chan outcome[T]) <-chan outcome[T] {
	w.Helper()
	pattern := "redisson*{" + w.name + "}"
	if strings.Contains(w.name, "{") {
		pattern = "redisson*:" + w.name
	}
	testbed.Eventually(w, promptly, "a subscriber on "+pattern, func() bool {
		for _, server := range w.servers {
			if len(server.Admin().PubSubChannels(w.Context(), pattern).Val())+len(server.Admin().PubSubShardChannels(w.Context(), pattern).Val()) > 0 {
				return true
			}
		}
		return len(call) > 0
	})
	return blocked(w, call)
}

// blocked returns call, having seen that it does not end by itself.
func blocked[T any](w world, call <-chan outcome[T]) <-chan outcome[T] {
	w.Helper()
	select {
	case o := <-call:
		w.Fatalf("a call that has to wait returned %v, %v", o.value, o.err)
	case <-time.After(150 * time.Millisecond):
	}
	return call
}

// byMessage fails unless a Go waiter is woken sooner than by its own poll, which
// comes about a second after it fell asleep. round returns the time from a
// release to the wake-up. One quick round is proof, so load does not fail it.
func (w world) byMessage(round func() time.Duration) {
	w.Helper()
	var took []time.Duration
	for range 5 {
		d := round()
		if d < 250*time.Millisecond {
			return
		}
		took = append(took, d)
	}
	w.Fatalf("the waiter woke after %v: by its poll, and not by a message", took)
}

type outcome[T any] struct {
	value T
	err   error
}

func async[T any](fn func() (T, error)) <-chan outcome[T] {
	done := make(chan outcome[T], 1)
	go func() {
		value, err := fn()
		done <- outcome[T]{value, err}
	}()
	return done
}

func receive[T any](t *testing.T, call <-chan outcome[T], limit time.Duration) T {
	t.Helper()
	var o outcome[T]
	select {
	case o = <-call:
	case <-time.After(limit):
		t.Fatalf("no answer within %v", limit)
	}
	must(t, o.err)
	return o.value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
