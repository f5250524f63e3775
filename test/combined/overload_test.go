package combined

import (
	"strings"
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

// holdOverAPeriod takes locks at even intervals, so that their renewals do not fall due together.
func holdOverAPeriod(t *testing.T, c *redlatch.Client, lease time.Duration) (holds []*redlatch.Hold) {
	const locks = 200
	for _, l := range mutexes(c, "lock", locks) {
		holds = append(holds, locktest.Lock(t, t.Context(), l, redlatch.Watchdog(lease)))
		time.Sleep(lease / 3 / locks)
	}
	return holds
}

func TestHoldsSurviveWhenEveryBatchIsSlow(t *testing.T) {
	for name, test := range map[string]struct{ lease, roundTrip, replica time.Duration }{
		"link":    {lease: 12 * time.Second, roundTrip: 3600 * time.Millisecond},
		"replica": {lease: 30 * time.Second, replica: 8 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
				c, link := linked(t, server, redlatch.WithReplicas(1, 20*time.Second))
				link.pretend(0)
				holds := holdOverAPeriod(t, c, test.lease)
				link.setRoundTrip(test.roundTrip)
				link.setReplica(test.replica, 1)
				time.Sleep(3 * test.lease)
				for _, h := range holds {
					locktest.Must(t, h.Err())
				}
				link.setRoundTrip(0)
				link.setReplica(0, 1)
				time.Sleep(test.lease) // The slow batches return, so that Close finds room.
			})
		})
	}
}

func TestLossNamesTheSilentReplicaThoughLaterRenewalsWereNotSent(t *testing.T) {
	const lease = 30 * time.Second
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c, link := linked(t, server, redlatch.WithReplicas(1, time.Second))
		link.pretend(0)
		holds := holdOverAPeriod(t, c, lease)
		link.setReplica(time.Second, 0)
		time.Sleep(lease)
		for _, h := range holds {
			if err := h.Err(); err == nil || !strings.Contains(err.Error(), "replicas") {
				t.Fatalf("the hold's error is %v", err)
			}
		}
	})
}
