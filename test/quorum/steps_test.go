// Package quorum tests Redlock on real, independent servers.
package quorum

import (
	"strings"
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
	guarded    = redlatch.WithRestartGuard(lease)
	asks       = testbed.HasArg("acquire")
)

type nodes []*testbed.Server

func start(t *testing.T, n int) nodes {
	t.Parallel()
	return launch(t, n)
}

func launch(t *testing.T, n int) nodes {
	servers := make(nodes, n)
	for i := range servers {
		servers[i] = testbed.Start(t)
	}
	return servers
}

func (ns nodes) connect(t *testing.T, opts ...redlatch.ClientOption) *redlatch.Client {
	var clients []redis.UniversalClient
	for _, s := range ns {
		clients = append(clients, s.Client())
	}
	return locktest.NewQuorum(t, clients, opts...)
}

// proxied returns a Client with a proxy of its own to each node, which has the
// script already.
func (ns nodes) proxied(t *testing.T, opts ...redlatch.ClientOption) (*redlatch.Client, []*testbed.Proxy) {
	var clients []redis.UniversalClient
	var proxies []*testbed.Proxy
	for _, s := range ns {
		_, err := locktest.New(t, s.Client()).Inspect(t.Context(), "x")
		locktest.Must(t, err)
		p := s.Proxy()
		clients, proxies = append(clients, p.Client()), append(proxies, p)
	}
	return locktest.NewQuorum(t, clients, opts...), proxies
}

// have waits until every node has the key.
func (ns nodes) have(t *testing.T, key string) {
	t.Helper()
	locktest.OnEveryNode(t, ns, key)
}

func (ns nodes) empty(t *testing.T) {
	t.Helper()
	for _, s := range ns {
		locktest.Empty(t, s)
	}
}

// vote waits until each node is past the restart guard.
func (ns nodes) vote(t *testing.T) {
	t.Helper()
	for i := range ns {
		unlock(t, locktest.Lock(t, t.Context(), ns[i:i+1].connect(t, guarded).Mutex("probe")))
	}
}

// occupy takes "x" on one node alone.
func occupy(t *testing.T, s *testbed.Server) *redlatch.Hold {
	return locktest.Lock(t, t.Context(), locktest.New(t, s.Client()).Mutex("x"))
}

func sever(proxies ...*testbed.Proxy) {
	for _, p := range proxies {
		p.Refuse()
		p.Cut()
	}
}

func unlock(t *testing.T, h *redlatch.Hold) {
	t.Helper()
	locktest.Must(t, h.Unlock())
}

// lasts checks that h is not lost within d.
func lasts(t *testing.T, h *redlatch.Hold, d time.Duration) {
	t.Helper()
	select {
	case <-h.Done():
		t.Fatal(h.Err())
	case <-time.After(d):
	}
}

func says(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error does not say %q: %v", phrase, err)
		}
	}
}
