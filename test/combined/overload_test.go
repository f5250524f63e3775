package combined

import (
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestWhatIsUrgentPassesABurstOfRoutineRenewals(t *testing.T) {
	const (
		locks   = 10_000
		period  = 10 * time.Second
		perCall = 100 * time.Microsecond
		// The burst takes twice as long as this, and the batches that are under way a little less.
		passing = locks * perCall / 2
	)
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c, link := linked(t, server)
		link.pretend(0)
		var holds []*redlatch.Hold
		for _, l := range mutexes(c, "lock", locks) {
			holds = append(holds, locktest.Lock(t, t.Context(), l))
		}
		link.pretend(perCall)
		time.Sleep(period + 10*time.Millisecond)

		began, extended := time.Now(), make(chan error)
		go func() { extended <- holds[1].Extend(t.Context(), time.Minute) }()
		unlock(t, holds[0])
		locktest.Must(t, <-extended)
		within(t, began, passing)
		link.pretend(0)
	})
}
