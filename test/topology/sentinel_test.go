package topology

import (
	"testing"

	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestHoldersAndWaitersComeThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	for name, strike := range map[string]func(*testbed.Server){
		"Planned":       func(*testbed.Server) {},
		"PrimaryKilled": (*testbed.Server).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.StartSentinel(t)
			c := contend(t, locktest.New(t, s.Client()), locktest.New(t, s.Client()))
			strike(s.Primary)
			s.Failover()
			listening(t, s.Primary, "{x}mutex", false)
			c.finish(t)
		})
	}
}
