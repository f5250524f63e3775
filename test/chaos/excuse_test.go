//go:build chaos && linux

package chaos

import (
	"slices"
	"time"

	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// excuse follows a loss of data that began at from. It grants an amnesty to the workers that the
// promises leave out, if there are any. A hold that Redis has forgotten ends within a lease.
func (s *site) excuse(loss lossKind, from history.Instant) {
	amnesty := history.Amnesty{From: from, To: history.At(time.Now().Add(plan.Lease))}
	for _, w := range s.workers {
		if !s.promised(w, loss) {
			amnesty.PIDs = append(amnesty.PIDs, int32(w.cmd.Process.Pid))
		}
	}
	if len(amnesty.PIDs) > 0 {
		s.t.Logf("no promise covers pids %v until %v", amnesty.PIDs, amnesty.To)
		s.amnesties = append(s.amnesties, amnesty)
	}
}

// promised reports whether w's holds must exclude others through a loss of data.
func (s *site) promised(w *worker, loss lossKind) bool {
	switch {
	case w.released:
		// It neither checks nor waits. All that it has is a quorum's node that abstains while it is young.
		return loss == restart && s.topology == plan.Quorum
	case loss == restart:
		// Some worker that knew the earlier process always reaches the new one, and has all wait for a lease.
		return true
	case !slices.Contains(s.cutOff, w):
		return true
	}
	// A holder that cannot hear of a deletion is safe only if all the others wait out its lease.
	return !slices.ContainsFunc(s.workers, func(other *worker) bool { return other.plan.RestartGuard == nil })
}

// guardForALease gives every worker WithRestartGuard, which leaves nothing to excuse.
func (s *site) guardForALease() {
	s.t.Log("all workers have WithRestartGuard")
	for _, w := range s.workers {
		w.guardForALease()
	}
}

func (w *worker) guardForALease() {
	lease := plan.Lease
	w.plan.RestartGuard = &lease
}
