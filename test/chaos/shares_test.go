//go:build chaos && linux

package chaos

import (
	"slices"
	"strings"
	"time"

	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// awaitEvenShares follows the last fault. The workers must come to work on all the partitions,
// in shares that differ by one at most.
func (s *site) awaitEvenShares() {
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		shares, sum := s.shares()
		if sum == plan.PartitionCount && slices.Max(shares)-slices.Min(shares) <= 1 {
			s.t.Logf("the shares are %v after %v", shares, time.Since(start).Round(time.Millisecond))
			return
		}
		if time.Since(start) > plan.Patience {
			s.t.Errorf("the shares of %d partitions are still %v", plan.PartitionCount, shares)
			return
		}
	}
}

// shares counts the partitions that each member works on now. A released version has no Partitions.
func (s *site) shares() (shares []int, sum int) {
	now := history.Now()
	for _, w := range s.workers {
		if w.released {
			continue
		}
		share := 0
		for _, h := range w.journal.Holds() {
			if h.Start <= now && now < h.End && int(h.PID) == w.cmd.Process.Pid && strings.HasPrefix(h.Lock.String(), plan.PartitionPrefix) {
				share++
			}
		}
		shares, sum = append(shares, share), sum+share
	}
	return shares, sum
}
