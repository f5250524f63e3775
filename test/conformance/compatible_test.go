//go:build compatible

package conformance

import (
	"os"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These deployments need programs that make test-compatible installs. Each has
// the settings that docs/deployment.md gives for it.

func program(t *testing.T, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		t.Fatalf("%s is not set: run make test-compatible", variable)
	}
	return path
}

func TestCompatibleTwemproxy(t *testing.T) {
	conform(t, func(t *testing.T) deployment {
		shards := []*testbed.Server{testbed.Start(t), testbed.Start(t)}
		rdb := testbed.StartTwemproxy(t, program(t, "REDLATCH_TEST_TWEMPROXY"), shards...)
		return deployment{
			primaries: shards, nodes: []redis.UniversalClient{rdb},
			polls: true, options: []redlatch.ClientOption{redlatch.WithReplicas(0, 0)},
		}
	})
}

func TestCompatibleKvrocks(t *testing.T) {
	conform(t, func(t *testing.T) deployment {
		d := direct(testbed.StartKvrocks(t, program(t, "REDLATCH_TEST_KVROCKS")))
		d.polls = true
		return d
	})
}

func TestCompatible32BitRedis(t *testing.T) {
	conform(t, func(t *testing.T) deployment {
		s := testbed.StartBuild(t, program(t, "REDLATCH_TEST_32BIT"))
		if bits := s.Admin().InfoMap(t.Context(), "server").Item("Server", "arch_bits"); bits != "32" {
			t.Fatalf("the server has %q bits", bits)
		}
		return direct(s)
	})
}
