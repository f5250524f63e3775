package guard

import (
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about locks whose Watchdog is not their client's lease.

// briefLease is a client's lease that is shorter than any Watchdog here.
var briefLease = redlatch.WithWatchdogLease(2 * time.Second)

func TestLongerWatchdogIsReclaimedWholeAndHearsOfAFlush(t *testing.T) {
	s := start(t)
	var w witness
	h := lock(t, locktest.New(t, s.Client(), w.options(shortLease)...).Mutex("x"), redlatch.Watchdog(time.Hour))
	s.Restart()
	w.awaitReclaims(t, 1)
	// The work still has a tenth of its own lease to stop in.
	if margin := s.Admin().PTTL(t.Context(), "x").Val() - time.Until(h.ValidUntil()); margin < 5*time.Minute {
		t.Errorf("the hold ends %v before its key", margin)
	}
	do(t, s, "flushall")
	succeeds(t, h, locktest.New(t, s.Client(), shortLease).Mutex("x"))
}

// This is a limit that the guarantees state, and the price of a restart that does not stop all locks for an hour.
func TestLongerWatchdogDoesNotLengthenTheGracePeriod(t *testing.T) {
	s := start(t)
	holder, restart := behind(t, s, briefLease)
	h := lock(t, holder.Mutex("x", redlatch.Watchdog(time.Hour)))
	rival := acquainted(t, locktest.New(t, s.Client(), briefLease))
	heal := restart()
	lock(t, rival.Mutex("x", redlatch.Watchdog(time.Hour)))
	locktest.Must(t, h.Err())
	heal()
	locktest.Receive(t, h.Done())
	locktest.Is(t, h.Err(), redlatch.ErrLost)
}

func TestRestartGuardCoversALongerWatchdogThatIsCutOff(t *testing.T) {
	s := start(t)
	holder, restart := behind(t, s, briefLease)
	h := lock(t, holder.Mutex("x", redlatch.Watchdog(lease)))
	restart()
	succeeds(t, h, locktest.New(t, s.Client(), briefLease, redlatch.WithRestartGuard(lease)).Mutex("x"))
}

func TestShorterWatchdogIsRenewedInAGracePeriodThatItDoesNotShorten(t *testing.T) {
	s := start(t)
	var w witness
	c := locktest.New(t, s.Client(), w.options(redlatch.WithWatchdogLease(time.Hour))...)
	h := lock(t, c.Mutex("x", redlatch.Watchdog(lease)))
	s.Restart()
	w.awaitReclaims(t, 1)
	reclaimedUntil := h.ValidUntil()
	testbed.Eventually(t, locktest.Promptly, "a renewal", func() bool { return h.ValidUntil().After(reclaimedUntil) })
	status, err := c.Inspect(t.Context(), "x")
	locktest.Must(t, err)
	if status.Grace < 59*time.Minute {
		t.Errorf("the grace period has %v left", status.Grace)
	}
}
