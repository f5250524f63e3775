package services

import (
	"bytes"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func (w *world) runs(o *redlatch.Once, want bool) {
	w.Helper()
	ran, err := o.Do(w.ctx, nothing)
	locktest.Must(w, err)
	equal(w, "ran", ran, want)
}

func TestSuccessIsRememberedAndFailureIsNot(t *testing.T) {
	withAQueue(t, func(w *world) {
		ran, err := w.a.Once("x", time.Hour).Do(w.ctx, failing)
		equal(w, "the failed run", [2]any{ran, err}, [2]any{true, errWork})
		func() {
			defer func() { equal(w, "the panic", recover(), any("boom")) }()
			_, _ = w.a.Once("x", time.Hour).Do(w.ctx, func(context.Context) error { panic("boom") })
		}()
		w.runs(w.b.Once("x", time.Hour), true)
		w.runs(w.a.Once("x", time.Hour), false)
		equal(w, "Locked", w.inspect("x").Locked, false)
	})
}

func TestSuccessIsForgottenAfterItsTime(t *testing.T) {
	w := standalone(t)
	const keep = 300 * time.Millisecond
	o, began := w.a.Once("x", keep), time.Now()
	w.runs(o, true)
	w.until("a second run", func() bool { ran, _ := o.Do(w.ctx, nothing); return ran })
	if took := time.Since(began); took < keep {
		t.Fatalf("it ran again after %v", took)
	}
}

func TestFourHundredCallersCauseOneFill(t *testing.T) {
	w := standalone(t)
	want := []byte("a value\x00 with \n all ]] sorts of ' bytes \xff")
	var fills atomic.Int32
	var callers, waiting sync.WaitGroup
	waiting.Add(399)
	observer := redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
		if e.Type == redlatch.EventWait {
			waiting.Done()
		}
	}))
	filling, filled := make(chan struct{}), make(chan struct{})
	var proxies []*testbed.Proxy
	for i := range 4 {
		c, p := w.proxied(observer)
		proxies = append(proxies, p)
		for j := range 100 {
			callers.Go(func() {
				got, err := c.Once("x", time.Hour).Value(w.ctx, func(context.Context) ([]byte, error) {
					if fills.Add(1) == 1 {
						close(filling)
					}
					<-filled
					return want, nil
				})
				if err != nil || !bytes.Equal(got, want) {
					t.Errorf("got %q, %v", got, err)
				}
			})
			if i+j == 0 {
				<-filling
			}
		}
	}
	locktest.Receive(t, async(func() bool { waiting.Wait(); return true }))
	locktest.Queued(t, w.b, "x", 4)
	scripts := func() (n int) {
		for _, p := range proxies {
			n += p.Count(testbed.Scripts)
		}
		return n
	}
	before := scripts()
	close(filled)
	callers.Wait()
	equal(t, "the number of fills", fills.Load(), 1)
	// There is the release, and for each client an ask, a withdrawal, and perhaps a heartbeat or a second ask.
	if n := scripts() - before; n > 1+4*4 {
		t.Fatalf("it took %d calls for all to return", n)
	}
}

func TestNextCallerRunsAfterAFailureOrACrash(t *testing.T) {
	w := standalone(t)
	doomed, p := w.proxied(redlatch.WithWatchdogLease(time.Second))
	inside, fail := make(chan struct{}), make(chan struct{})
	first := async(func() error {
		_, err := w.a.Once("x", time.Hour).Do(w.ctx, func(context.Context) error { close(inside); <-fail; return errWork })
		return err
	})
	<-inside
	second := async(func() error {
		_, err := doomed.Once("x", time.Hour).Do(w.ctx, func(ctx context.Context) error { p.Refuse(); p.Cut(); <-ctx.Done(); return nil })
		return err
	})
	locktest.Queued(t, w.b, "x", 1)
	third := async(func() bool { ran, _ := w.b.Once("x", time.Hour).Do(w.ctx, nothing); return ran })
	locktest.Queued(t, w.b, "x", 2)
	close(fail)
	equal(t, "the first's error", locktest.Receive(t, first), errWork)
	equal(t, "Completed", w.details(locktest.Receive(t, second), redlatch.ErrLost).Completed, true)
	equal(t, "the third ran", locktest.Receive(t, third), true)
}

func TestOnlyAnOwnerThatStillHoldsMarksSuccess(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	lose := func(context.Context) ([]byte, error) {
		return []byte("mine"), w.servers[0].Admin().Del(w.ctx, "x").Err()
	}
	for _, resent := range []bool{false, true} {
		if resent {
			p.DropReply(testbed.HasArg("release"))
		}
		value, err := c.Once("x", time.Hour).Value(w.ctx, lose)
		equal(t, "the outcome", [2]any{string(value), w.details(err, redlatch.ErrLost).Completed}, [2]any{"mine", true})
	}

	dropped := p.DropReply(testbed.HasArg("release"))
	w.runs(c.Once("x", time.Hour), true)
	equal(t, "the number of dropped replies", dropped.Hits(), 1)
	w.runs(w.b.Once("x", time.Hour), false)
}

func TestResultMayHaveAMebibyte(t *testing.T) {
	w := standalone(t)
	sized := func(n int) ([]byte, error) {
		return w.a.Once("x", time.Hour).Value(w.ctx, func(context.Context) ([]byte, error) { return []byte(strings.Repeat("v", n)), nil })
	}
	_, err := sized(1<<20 + 1)
	equal(t, "Completed", w.details(err, redlatch.ErrInvalid).Completed, true)
	for _, n := range []int{1 << 20, 1} {
		value, err := sized(n)
		equal(t, "the outcome", [2]any{len(value), err}, [2]any{1 << 20, nil})
	}
}

func TestOnceWaitsForAPlainHolderAndDoesNotReenter(t *testing.T) {
	w := standalone(t)
	h := w.lock(w.a.Mutex("x"))
	_, err := w.a.Once("x", time.Hour).Do(h.Context(), nothing)
	locktest.Is(t, err, redlatch.ErrDeadlock)
	ran, err := w.b.Once("x", time.Hour, redlatch.Wait(0)).Do(w.ctx, nothing)
	locktest.Is(t, err, redlatch.ErrBusy)
	equal(t, "ran", ran, false)
}

func TestTenTicksOnThreeSchedulersRunTenTimes(t *testing.T) {
	w := standalone(t)
	const period = time.Second
	first := time.Now().Truncate(period).Add(2 * period)
	var runs [10]atomic.Int32
	var schedulers sync.WaitGroup
	for _, skew := range []time.Duration{-period / 10, 0, period / 10} {
		job := w.connect().OncePer("job", period)
		schedulers.Go(func() {
			for tick := range runs {
				time.Sleep(time.Until(first.Add(time.Duration(tick)*period + skew)))
				if _, err := job.Do(w.ctx, func(context.Context) error { runs[tick].Add(1); return nil }); err != nil {
					t.Error(err)
				}
			}
		})
	}
	schedulers.Wait()
	for tick := range runs {
		equal(t, "the number of runs for a tick", runs[tick].Load(), 1)
	}
}

func TestRunThatOutlastsItsPeriodServesOnlyThatPeriodsCallers(t *testing.T) {
	w := standalone(t)
	const period = time.Second
	tick := time.Now().Truncate(period).Add(period)
	call := func(c *redlatch.Client, fn func(context.Context) error) <-chan bool {
		return async(func() bool { ran, _ := c.OncePer("job", period).Do(w.ctx, fn); return ran })
	}
	time.Sleep(time.Until(tick))
	inside, done := make(chan struct{}), make(chan struct{})
	slow := call(w.a, func(context.Context) error { close(inside); <-done; return nil })
	<-inside
	same := call(w.b, nothing)
	time.Sleep(time.Until(tick.Add(period)))
	next := call(w.b, nothing)
	pending(t, next)
	close(done)
	equal(t, "who ran", [3]bool{locktest.Receive(t, slow), locktest.Receive(t, same), locktest.Receive(t, next)}, [3]bool{true, false, true})
}

func TestAskThatIsDelayedIntoTheNextPeriodCountsForItsOwn(t *testing.T) {
	const period = 4 * time.Second
	w := standalone(t)
	c, p := w.proxied()
	next := time.Now().Add(period / 2).Truncate(period).Add(period * 3 / 4)
	time.Sleep(time.Until(next.Add(-period / 3)))
	w.runs(w.b.OncePer("x", period), true)
	delay := p.HoldRequest(testbed.HasArg("acquire"))
	time.AfterFunc(time.Until(next)+50*time.Millisecond, delay.Release)
	w.runs(c.OncePer("x", period), false)
	w.runs(w.b.OncePer("x", period), true)
}

func TestPeriodsSuccessIsKeptForAWaiterThatIsCutOff(t *testing.T) {
	w := standalone(t)
	w.runs(w.a.OncePer("x", time.Second), true)
	if left := w.servers[0].Admin().PTTL(w.ctx, "x{x}:redlatch:result").Val(); left < 59*time.Minute {
		t.Fatalf("it is kept for %v", left)
	}
}
