package topology

import (
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// The tests that call fillPool are not parallel. One call must close thirty connections in turn, and
// beside the servers that spin in a busy script it can run out of time.

// fillPool leaves thirty idle connections in a client's pool, each of which has selected a database.
func fillPool(t *testing.T, client valkey.Client, database int64) {
	for range 30 {
		conn, release := client.Dedicate()
		defer release()
		locktest.Must(t, conn.Do(t.Context(), conn.B().Select().Index(database).Build()).Error())
	}
}

func TestValkeyGoFindsItsDatabaseBehindAPoolThatHasSelectedAnother(t *testing.T) {
	s := testbed.Start(t)
	locktest.Lock(t, t.Context(), locktest.New(t, s.Client()).Mutex("x"))
	client := valkeybed.New(t, valkeybed.Like(s.Client()))
	fillPool(t, client, 3)
	locktest.Must(t, client.Do(t.Context(), client.B().Select().Index(3).Build()).Error())
	locktest.Busy(t, onValkeyGo(t, client).Mutex("x"))
}

func TestValkeyGoLeavesAFormerPrimaryWithAFullPool(t *testing.T) {
	r := testbed.StartReplicated(t)
	address := r.Primary.Relay()
	reading, releasing := valkeybed.New(t, valkeybed.Like(address.Client())), valkeybed.New(t, valkeybed.Like(address.Client()))
	reader := onValkeyGo(t, reading)
	cycle(t, reader.Mutex("first"))
	// The guard's checks would find the failover before the release does.
	h := locktest.Lock(t, t.Context(), onValkeyGo(t, releasing, redlatch.WithRestartGuard(0)).Mutex("x"), redlatch.Lease(time.Hour))
	fillPool(t, reading, 0)
	fillPool(t, releasing, 0)
	swapRoles(t, r)
	address.MoveTo(r.Primary)

	status, err := reader.Inspect(t.Context(), "x")
	if err != nil || !status.Locked {
		t.Errorf("Inspect has returned %+v, %v", status, err)
	}
	locktest.Must(t, h.Unlock())
}

func TestAFormerPrimaryAnswersNoRead(t *testing.T) {
	r := replicated(t)
	clients := []*redlatch.Client{locktest.New(t, r.Primary.Client()), onValkeyGo(t, valkeybed.New(t, valkeybed.Like(r.Primary.Client())))}
	for _, c := range clients {
		cycle(t, c.Mutex("first"))
	}
	swapRoles(t, r)
	for _, c := range clients {
		_, err := c.Latch("latch").Count(t.Context())
		locktest.Is(t, err, redlatch.ErrUnavailable)
		_, err = c.Inspect(t.Context(), "x")
		locktest.Is(t, err, redlatch.ErrUnavailable)
		var listErr error
		for _, err := range c.List(t.Context(), "*") {
			listErr = err
		}
		locktest.Is(t, listErr, redlatch.ErrUnavailable)
	}
}
