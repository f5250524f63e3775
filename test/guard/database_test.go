package guard

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchvalkey"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// sharing returns a Client, and a function with which the application sends SELECT 3 on the
// connection that the Client would use next.
var sharing = map[string]func(*testing.T, *testbed.Server) (*redlatch.Client, func()){
	"go-redis": func(t *testing.T, s *testbed.Server) (*redlatch.Client, func()) {
		rdb := s.Client()
		return locktest.New(t, rdb), func() {
			_, err := rdb.Pipelined(t.Context(), func(pipe redis.Pipeliner) error { return pipe.Select(t.Context(), 3).Err() })
			locktest.Must(t, err)
		}
	},
	"valkey-go": func(t *testing.T, s *testbed.Server) (*redlatch.Client, func()) {
		client := valkeybed.New(t, valkeybed.Like(s.Client()))
		c, err := redlatchvalkey.New(client)
		return closedOnCleanup(t, c, err), func() {
			conn, release := client.Dedicate()
			defer release()
			locktest.Must(t, conn.Do(t.Context(), conn.B().Select().Index(3).Build()).Error())
		}
	},
}

func TestConnectionInAnotherDatabaseIsNotBelieved(t *testing.T) {
	t.Parallel()
	for name, share := range sharing {
		t.Run(name, func(t *testing.T) {
			s, ctx := start(t), t.Context()
			other := locktest.New(t, s.Client())
			lock(t, other.Mutex("x"))
			_, err := other.Latch("latch").Set(ctx, 2)
			locktest.Must(t, err)

			c, selectAnother := share(t, s)
			for range 2 { // The first time, the client knows nothing of the server.
				selectAnother()
				locktest.Busy(t, c.Mutex("x"))
			}
			selectAnother()
			if left, err := c.Latch("latch").Count(ctx); left != 2 || err != nil {
				t.Errorf("the count is %d: %v", left, err)
			}
			selectAnother()
			if status, err := c.Inspect(ctx, "x"); !status.Locked || err != nil {
				t.Errorf("the status is %+v: %v", status, err)
			}

			h := lock(t, c.Mutex("y"))
			selectAnother()
			inner := locktest.Lock(t, h.Context(), c.Mutex("y"))
			selectAnother()
			unlock(t, inner)
			selectAnother()
			unlock(t, h)
			_, err = other.Mutex("y").TryLock(ctx)
			locktest.Must(t, err)
		})
	}
}

func TestDatabaseThatOnConnectSelectsIsTheClientsOwn(t *testing.T) {
	s := start(t)
	selecting := s.Client(func(o *redis.Options) {
		o.OnConnect = func(ctx context.Context, conn *redis.Conn) error { return conn.Select(ctx, 3).Err() }
	})
	lock(t, locktest.New(t, selecting).Mutex("x"))
	locktest.Busy(t, locktest.New(t, s.Client(func(o *redis.Options) { o.DB = 3 })).Mutex("x"))
}
