package doctor

import (
	"context"

	"github.com/redlatch/redlatch/internal/cli/connect"
	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/guard"
)

func guardIsOff(config connect.Config) bool {
	return config.RestartGuard != nil && *config.RestartGuard == 0
}

func checkGuard(ctx context.Context, conn *connect.Conn, config connect.Config) Finding {
	if guardIsOff(config) {
		return found(Warning, "Leave out --restart-guard 0 (WithRestartGuard), or use fencing tokens.",
			"it is off, so after a restart, a flush or an eviction a lock has two holders until the first one renews")
	}
	left, _ := conn.Grace(ctx) // The trials meet whatever has kept it from being read, and name the cure.
	switch {
	case left > 0:
		return found(Warning, "Wait for it to end. With appendonly yes and appendfsync always, a restart needs none.",
			"a grace period is under way: %s", text.Grace(left))
	case config.RestartGuard == nil:
		return fine("after a loss of data, grants wait until holders have reclaimed their locks or been told")
	case *config.RestartGuard < guard.GracePeriod:
		return found(Warning, "Leave out --restart-guard (WithRestartGuard), or set it to the longest lease in use.",
			"%v is less than the %v that holders may need to reclaim their locks after a restart", *config.RestartGuard, guard.GracePeriod)
	}
	return fine("after a loss of data, grants wait for %v", *config.RestartGuard)
}
