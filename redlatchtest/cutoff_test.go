package redlatchtest_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

// reaches checks whether c can reach its server.
func reaches(t *testing.T, c *redlatch.Client, want bool) {
	t.Helper()
	if _, err := c.Inspect(t.Context(), "x"); want {
		locktest.Must(t, err)
	} else {
		locktest.Is(t, err, redlatch.ErrUnavailable)
	}
}

func TestOnlyTheClientThatIsCutOffLosesItsLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		cut, other := server.Client(), server.Client()
		doomed, spared := locktest.Lock(t, t.Context(), cut.Mutex("x")), locktest.Lock(t, t.Context(), other.Mutex("y"))
		server.CutOff(cut) // It is never healed, which must not keep the bubble from ending.
		_, err := cut.Mutex("z").TryLock(t.Context())
		locktest.Is(t, err, redlatch.ErrUnavailable)
		locktest.Mentions(t, err, "cut off")
		locktest.Must(t, doomed.Err())
		locktest.Busy(t, other.Mutex("x"))

		locktest.Lock(t, t.Context(), other.Mutex("x"), redlatch.Wait(31*time.Second))
		locktest.Is(t, doomed.Unlock(), redlatch.ErrLost)
		locktest.Must(t, spared.Err())
	})
}

func TestHoldOutlivesAShortCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		locks := server.Client()
		hold := locktest.Lock(t, t.Context(), locks.Mutex("x"))
		heal := server.CutOff(locks)
		time.Sleep(15 * time.Second)
		heal()
		time.Sleep(time.Minute)
		locktest.Must(t, hold.Unlock())
	})
}

func TestCutClosesOnlyThatClientsSubscriptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		cut, other := server.Client(), server.Client()
		free := server.Busy("x")
		first := locktest.Go(t.Context(), cut.Mutex("x"))
		time.Sleep(100 * time.Millisecond)
		second := locktest.Go(t.Context(), other.Mutex("x"))
		time.Sleep(100 * time.Millisecond)

		heal := server.CutOff(cut)
		synctest.Wait()
		free()
		synctest.Wait()
		if len(first) != 0 || len(second) != 1 {
			t.Fatalf("the message has woken %d waiters that are cut off, and %d that are not", len(first), len(second))
		}
		heal()
		locktest.Must(t, locktest.Granted(t, second).Unlock())
		locktest.Granted(t, first)
	})
}

func TestClientIsCutOffUntilEachCutAndOutageIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		locks := server.Client()
		healFirst, healSecond := server.CutOff(locks), server.CutOff(locks)
		healFirst()
		healFirst()
		reaches(t, locks, false)
		server.Down()
		server.Up()
		reaches(t, locks, false)
		server.Down()
		healSecond()
		reaches(t, locks, false)
		server.Up()
		reaches(t, locks, true)

		server.CutOff(locks)
		healSecond()
		reaches(t, locks, false)
	})
}

// This one runs in real time, where nothing may wait for a lease.
func TestLoseEndsTheHoldOfAClientThatIsCutOff(t *testing.T) {
	t.Parallel()
	server := redlatchtest.Embed(t)
	cut, other := server.Client(), server.Client()
	hold := locktest.Lock(t, t.Context(), cut.Mutex("x"))
	heal := server.CutOff(cut)
	locktest.Is(t, hold.Extend(t.Context(), time.Minute), redlatch.ErrUnavailable)
	server.Lose("x")
	locktest.Is(t, context.Cause(hold.Context()), redlatch.ErrLost)
	locktest.Lock(t, t.Context(), other.Mutex("x"), redlatch.Wait(0))
	heal()
	locktest.Busy(t, cut.Mutex("x"))
}

// A doomedTest keeps the message with which it is failed.
type doomedTest struct {
	*testing.T
	message string
}

func (d *doomedTest) Fatalf(format string, args ...any) {
	d.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestCutOffFailsTheTestForAnotherServersClient(t *testing.T) {
	t.Parallel()
	for _, stranger := range []*redlatch.Client{redlatchtest.New(t), nil} {
		test, ended := &doomedTest{T: t}, make(chan struct{})
		go func() {
			defer close(ended)
			redlatchtest.Embed(test).CutOff(stranger)
		}()
		locktest.Receive(t, ended)
		if !strings.Contains(test.message, "a client from this server") {
			t.Errorf("the test has failed with %q", test.message)
		}
	}
}
