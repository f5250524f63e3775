//go:build !floors

package topology

import (
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// This file is about EnableRedirect, which the oldest valkey-go does not have.

func redirecting(t *testing.T, s *testbed.Server) valkey.ClientOption {
	if !strings.Contains(s.Log(), "Valkey") || s.Major < 8 {
		t.Skip("skipping a test of EnableRedirect, which needs Valkey 8 or later")
	}
	return valkey.ClientOption{InitAddress: []string{s.Addr}, Standalone: valkey.StandaloneOption{EnableRedirect: true}}
}

func TestValkeyGoReleasesWhereItIsRedirected(t *testing.T) {
	r := replicated(t)
	h := locktest.Lock(t, t.Context(), onValkeyGo(t, valkeybed.New(t, redirecting(t, r.Primary))).Mutex("x"))
	swapRoles(t, r)
	unlock(t, h)
	locktest.Empty(t, r.Primary)
}

func TestValkeyGoFollowsARedirectionWithEveryCall(t *testing.T) {
	r := replicated(t)
	everyCallFollows(t, byCommand(t, r, redirecting(t, r.Primary), func() {}))
}

func TestValkeyGoComesThroughTheStatesOfAServerThatRedirects(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	busyThenCannotSave(t, s, redirecting(t, s))
}
