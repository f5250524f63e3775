package kinds

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func everyKind(c *redlatch.Client) map[string]redlatch.Locker {
	return map[string]redlatch.Locker{
		"Mutex": c.Mutex("x"), "Reader": c.RWMutex("x").Reader(), "Writer": c.RWMutex("x").Writer(),
		"Semaphore": c.Semaphore("x", 1), "All": redlatch.All(c.Mutex("x")),
	}
}

func TestRefusalNamesTheHolderOfEveryKind(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	for name, l := range everyKind(c) {
		h := locktest.Lock(t, t.Context(), l)
		_, err := c.Mutex("x").TryLock(t.Context())
		locktest.Is(t, err, redlatch.ErrBusy)
		if !strings.Contains(err.Error(), "(pid "+strconv.Itoa(os.Getpid())+")") {
			t.Errorf("under a %s: %v", name, err)
		}
		unlock(t, h)
	}
}

// The wait ends between the first refusal and the answer to a second ask. On a
// loaded machine even the first may be late, so it can take several attempts.
func TestWaitThatEndsJustAfterARefusalIsBusy(t *testing.T) {
	s := start(t)
	locktest.Lock(t, t.Context(), connect(t, s).Mutex("x"), redlatch.Lease(time.Hour))
	p := s.Proxy()
	p.SetLatency(300 * time.Millisecond)
	for name, l := range everyKind(locktest.New(t, p.Client())) {
		t.Run(name, func(t *testing.T) {
			testbed.Eventually(t, locktest.Promptly, "ErrBusy", func() bool {
				_, err := l.Lock(t.Context(), redlatch.Wait(550*time.Millisecond))
				return errors.Is(err, redlatch.ErrBusy)
			})
		})
	}
}
