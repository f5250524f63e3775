package kinds

import (
	"context"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestDowngradeThatFailsIsRepeated(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	rw := locktest.New(t, p.Client()).RWMutex("rw", redlatch.Lease(time.Hour))
	write := locktest.Lock(t, t.Context(), rw.Writer())
	read := locktest.Lock(t, write.Context(), rw.Reader())

	heal := p.Reject(testbed.HasArg("renew"), "BUSY a script is running")
	locktest.Is(t, write.Unlock(), redlatch.ErrUnavailable)
	heal()
	locktest.Lock(t, t.Context(), locktest.New(t, s.Client()).RWMutex("rw").Reader())
	locktest.Must(t, read.Err())
}

func TestObserverThatPanicsStrandsNothing(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	c := locktest.New(t, s.Client(), redlatch.WithObserver(redlatch.ObserverFunc(func(context.Context, redlatch.Event) {
		panic("a fault in the observer")
	})))
	first := locktest.Lock(t, t.Context(), c.Mutex("m"))
	waiter := locktest.Go(t.Context(), c.Mutex("m"))
	locktest.Queued(t, c, "m", 1)
	locktest.Must(t, first.Unlock())
	locktest.Must(t, locktest.Granted(t, waiter).Unlock())
	locktest.Empty(t, s)
}
