package mutex_test

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

// events is an Observer.
type events chan redlatch.Event

func (c events) Observe(_ context.Context, e redlatch.Event) { c <- e }

// next checks the next event. Unless it is to be a renewal, it passes over those.
func (c events) next(t *testing.T, want redlatch.EventType, err error) redlatch.Event {
	t.Helper()
	e := locktest.Receive(t, c)
	for e.Type == redlatch.EventRenew && want != redlatch.EventRenew {
		e = locktest.Receive(t, c)
	}
	equal(t, "the event", e.Type, want)
	equal(t, "its name", e.Name, name)
	equal(t, "its kind", e.Kind, redlatch.KindMutex)
	locktest.Is(t, e.Err, err)
	return e
}

// logLines is where a logger writes.
type logLines chan string

func (c logLines) Write(line []byte) (int, error) {
	c <- string(line)
	return len(line), nil
}

func TestObserverHearsWaitGrantAndRelease(t *testing.T) {
	t.Parallel()
	const pause = 50 * time.Millisecond
	heard := make(events, 100)
	w := newWorld(t, redlatch.WithObserver(heard))
	first := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	waiter := locktest.Go(t.Context(), w.a.Mutex(name))
	holder := heard.next(t, redlatch.EventWait, nil).Holder
	equal(t, "the holder", holder.Owner, first.Owner())
	equal(t, "its pid", holder.PID, os.Getpid())

	staysHeld(t, first, pause)
	locktest.Must(t, first.Unlock())
	h := locktest.Granted(t, waiter)
	between(t, "the time waited", heard.next(t, redlatch.EventGrant, nil).Duration, pause, locktest.Promptly)
	staysHeld(t, h, pause)
	locktest.Must(t, h.Unlock())
	between(t, "the time held", heard.next(t, redlatch.EventRelease, nil).Duration, pause, locktest.Promptly)
}

func TestObserverHearsEachCallAndHoldEndOnce(t *testing.T) {
	t.Parallel()
	heard := make(events, 100)
	w := newWorld(t, redlatch.WithObserver(heard))
	m := w.a.Mutex(name, redlatch.Lease(time.Minute))
	outer := locktest.Lock(t, t.Context(), m)
	heard.next(t, redlatch.EventGrant, nil)
	locktest.Busy(t, m)
	heard.next(t, redlatch.EventFail, redlatch.ErrBusy)
	locktest.Must(t, m.Do(outer.Context(), nothing))
	heard.next(t, redlatch.EventGrant, nil)
	heard.next(t, redlatch.EventRelease, nil)

	w.do("del", name)
	locktest.Is(t, m.Do(outer.Context(), nothing), redlatch.ErrLost)
	ends := map[redlatch.EventType]int{}
	ends[locktest.Receive(t, heard).Type]++
	ends[locktest.Receive(t, heard).Type]++
	equal(t, "failures", ends[redlatch.EventFail], 1)
	equal(t, "losses", ends[redlatch.EventLoss], 1)

	locktest.Is(t, outer.Unlock(), redlatch.ErrLost)
	locktest.Is(t, outer.Unlock(), redlatch.ErrNotHeld)
	equal(t, "the number of further events", len(heard), 0)
}

func TestObserverHearsRenewalsFailAndThenTheLoss(t *testing.T) {
	t.Parallel()
	heard := make(events, 1000)
	w := newWorld(t, redlatch.WithObserver(heard), redlatch.WithWatchdogLease(shortLease))
	locktest.Lock(t, t.Context(), w.a.Mutex(name))
	heard.next(t, redlatch.EventGrant, nil)
	heard.next(t, redlatch.EventRenew, nil)
	w.proxy.Reject(renewals, "BUSY Redis is busy running a script")
	e := locktest.Receive(t, heard)
	for e.Err == nil {
		e = locktest.Receive(t, heard)
	}
	equal(t, "the event", e.Type, redlatch.EventRenew)
	locktest.Is(t, e.Err, redlatch.ErrUnavailable)
	locktest.Mentions(t, heard.next(t, redlatch.EventLoss, redlatch.ErrLost).Err, "BUSY")
}

func TestObserverGetsTheContextGivenToLock(t *testing.T) {
	t.Parallel()
	type traceKey struct{}
	traces := make(chan any, 10)
	w := newWorld(t, redlatch.WithObserver(redlatch.ObserverFunc(func(ctx context.Context, _ redlatch.Event) {
		traces <- ctx.Value(traceKey{})
	})))
	locktest.Must(t, w.a.Mutex(name).Do(context.WithValue(t.Context(), traceKey{}, "trace"), nothing))
	equal(t, "the grant's trace", locktest.Receive(t, traces), "trace")
	equal(t, "the release's trace", locktest.Receive(t, traces), "trace")
}

func TestStuckObserverDelaysNeitherRenewalNorLoss(t *testing.T) {
	t.Parallel()
	stuck := redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type != redlatch.EventGrant {
			<-t.Context().Done()
		}
	})
	w := newWorld(t, redlatch.WithObserver(stuck), redlatch.WithWatchdogLease(shortLease))
	kept := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	first := locktest.Lock(t, t.Context(), w.a.Mutex("first"), redlatch.Lease(time.Second))
	second := locktest.Lock(t, t.Context(), w.a.Mutex("second"), redlatch.Lease(2*time.Second))
	isLost(t, first)
	isLost(t, second)
	staysHeld(t, kept, shortLease)
}

func TestLoggerHearsOnlyOfLossesAndFailedReleases(t *testing.T) {
	t.Parallel()
	lines := make(logLines, 100)
	w := newWorld(t, redlatch.WithLogger(slog.New(slog.NewTextHandler(lines, nil))))
	logged := func(phrase string) {
		t.Helper()
		if line := locktest.Receive(t, lines); !strings.Contains(line, phrase) || !strings.Contains(line, "lock="+name) {
			t.Fatalf("logged %q, want %q and the lock's name", line, phrase)
		}
	}
	m := w.a.Mutex(name)
	locktest.Must(t, m.Do(t.Context(), nothing))
	h := locktest.Lock(t, t.Context(), m)
	locktest.Busy(t, m)
	equal(t, "the number of lines", len(lines), 0)

	w.do("del", name)
	locktest.Is(t, h.Unlock(), redlatch.ErrLost)
	logged("lock lost")
	w.proxy.Reject(releases, "BUSY Redis is busy running a script")
	locktest.Must(t, m.Do(t.Context(), nothing))
	logged("release failed")
}
