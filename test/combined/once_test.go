package combined

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

var errFill = errors.New(`the "rates" service is down`)

func failing(context.Context) error { return errFill }

func runs(t *testing.T, o *redlatch.Once, want bool) {
	t.Helper()
	ran, err := o.Do(t.Context(), nothing)
	locktest.Must(t, err)
	equal(t, "ran", ran, want)
}

func fill(ctx context.Context, o *redlatch.Once, value string) (string, error) {
	got, err := o.Value(ctx, func(context.Context) ([]byte, error) { return []byte(value), nil })
	return string(got), err
}

func peek(t *testing.T, o *redlatch.Once) redlatch.OnceStatus {
	t.Helper()
	status, err := o.Peek(t.Context())
	locktest.Must(t, err)
	return status
}

func stateOf(s redlatch.OnceStatus) string {
	return map[[3]bool]string{{}: "none", {0: true}: "running", {1: true}: "done", {2: true}: "failed"}[[3]bool{s.Running, s.Done, s.Failed}]
}

func forgets(t *testing.T, o *redlatch.Once, want bool) {
	t.Helper()
	forgotten, err := o.Forget(t.Context())
	locktest.Must(t, err)
	equal(t, "whether there was something to forget", forgotten, want)
}

// running starts a run, which returns the error that is given to end. end returns the error of the call.
func running(ctx context.Context, o *redlatch.Once) (end func(error) error) {
	errs := make(chan error)
	go func() {
		_, err := o.Value(ctx, func(context.Context) ([]byte, error) { return []byte("slow"), <-errs })
		errs <- err
	}()
	synctest.Wait()
	return func(err error) error { errs <- err; return <-errs }
}

func TestChangedPeriodTakesEffectAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c := server.Client()
		for name, once := range map[string]func(string, time.Duration, ...redlatch.Option) *redlatch.Once{"per": c.OncePer, "kept": c.Once} {
			runs(t, once(name, 24*time.Hour), true)
			runs(t, once(name, time.Second), false)
			time.Sleep(time.Second)
			equal(t, "the state by the old and the new time", stateOf(peek(t, once(name, 24*time.Hour)))+stateOf(peek(t, once(name, time.Second))), "donenone")
			runs(t, once(name, time.Second), true)

			// Callers that have yet to be given the new time find the success that has replaced their own.
			time.Sleep(2 * time.Hour)
			runs(t, once(name, 24*time.Hour), false)
		}
	})
}

func TestPeekTellsWhoAndUntilWhenAndTakesNoLock(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		var events atomic.Int32
		observer := redlatch.WithObserver(redlatch.ObserverFunc(func(context.Context, redlatch.Event) { events.Add(1) }))
		c := server.Client(observer)
		o := c.Once("x", time.Hour)
		equal(t, "the state", stateOf(peek(t, o)), "none")

		end := running(t.Context(), server.Client().Once("x", time.Hour, redlatch.Label("the first")))
		time.Sleep(time.Minute)
		s := peek(t, o)
		equal(t, "the status", fmt.Sprint(stateOf(s), s.By.Label, s.By.State), fmt.Sprint("running", "the first", redlatch.StateRunning))
		locktest.Must(t, end(nil))

		ended := time.Now()
		time.Sleep(time.Hour - time.Millisecond)
		locktest.Lock(t, t.Context(), server.Client().Mutex("x"), redlatch.Lease(time.Second)) // That somebody has the mutex changes nothing.
		s = peek(t, o)
		equal(t, "the status", fmt.Sprint(stateOf(s), string(s.Value), s.By.Label), "doneslowthe first")
		equal(t, "the times", fmt.Sprint(s.Ended.Sub(ended), s.Until.Sub(ended)), "0s 1h0m0s")
		status, err := c.Inspect(t.Context(), "x")
		equal(t, "what Inspect says", fmt.Sprint(status.Once.Done, status.Once.Until.Equal(s.Until), status.Once.Value == nil, err), "true true true <nil>")

		time.Sleep(2 * time.Second)
		equal(t, "the state", stateOf(peek(t, o)), "none")
		equal(t, "the number of events", events.Load(), 0)
	})
}

func TestForgetClearsASuccessOrAFailure(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c := server.Client(redlatch.WithHistory())
		o := c.OncePer("x", time.Hour, redlatch.KeepFailure(time.Hour))
		forgets(t, o, false)
		runs(t, o, true)
		forgets(t, o, true)
		forgets(t, o, false)
		_, err := o.Do(t.Context(), failing)
		equal(t, "the error", err, errFill)
		forgets(t, o, true)
		runs(t, o, true)

		// The last period's success is still stored, and is removed, but it counted no longer.
		time.Sleep(time.Hour)
		forgets(t, o, false)
		runs(t, c.OncePer("x", 24*time.Hour), true)

		records, err := c.History(t.Context(), "x")
		equal(t, "the number of records", fmt.Sprint(strings.Count(fmt.Sprint(records), string(redlatch.RecordForget)), err), "3 <nil>")
	})
}

func TestRunThatIsForgottenStoresNothing(t *testing.T) {
	for name, result := range map[string]error{"success": nil, "failure": errFill} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
				once := func() *redlatch.Once { return server.Client().Once("x", time.Hour, redlatch.KeepFailure(time.Hour)) }
				end, waiter := running(t.Context(), once()), make(chan string)
				go func() { waiter <- fmt.Sprint(fill(t.Context(), once(), "fresh")) }()
				forgets(t, once(), false)
				time.Sleep(2 * time.Minute) // That is several leases.
				equal(t, "the error of the stale run", end(result), result)
				equal(t, "what its waiter gets", <-waiter, "fresh<nil>")
				equal(t, "the result", string(peek(t, once()).Value), "fresh")
			})
		})
	}
}

func TestFiftyWaitersGetOneRunsKeptFailure(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		var started, failed atomic.Int32
		var callers sync.WaitGroup
		began := time.Now()
		for range 5 {
			o := server.Client().Once("x", time.Hour, redlatch.KeepFailure(time.Minute))
			for range 10 {
				callers.Go(func() {
					ran, err := o.Do(t.Context(), func(context.Context) error { started.Add(1); time.Sleep(2 * time.Second); return errFill })
					if !ran && errors.Is(err, redlatch.ErrFailed) && strings.Contains(err.Error(), errFill.Error()) {
						failed.Add(1)
					}
				})
			}
		}
		callers.Wait()
		equal(t, "the runs, the kept failures and the time", fmt.Sprint(started.Load(), failed.Load(), time.Since(began)), "1 49 2s")

		c := server.Client()
		time.Sleep(time.Minute - time.Millisecond)
		_, err := c.Once("x", time.Hour).Do(t.Context(), nothing)
		locktest.Is(t, err, redlatch.ErrFailed)
		s := peek(t, c.Once("x", time.Hour))
		equal(t, "the status", fmt.Sprint(stateOf(s), s.Failure, time.Until(s.Until)), fmt.Sprint("failed", errFill.Error(), time.Millisecond))
		equal(t, "the state by a shorter time", stateOf(peek(t, c.Once("x", time.Hour, redlatch.KeepFailure(time.Second)))), "none")
		time.Sleep(time.Millisecond)
		runs(t, c.Once("x", time.Hour), true)
	})
}

func TestFailureOfWorkThatWasStoppedIsNotKept(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c := server.Client()
		ctx, cancel := context.WithCancel(t.Context())
		for name, stop := range map[string]func(){
			"cancelled": cancel,
			"lost":      func() { server.Lose("lost") },
			"revoked":   func() { _, _ = c.Revoke(t.Context(), "revoked", "why"); time.Sleep(2 * time.Second) },
		} {
			o := c.Once(name, time.Hour, redlatch.KeepFailure(time.Hour))
			end := running(map[bool]context.Context{true: ctx, false: t.Context()}[name == "cancelled"], o)
			stop()
			locktest.Is(t, end(errFill), errFill)
			runs(t, o, true)
		}
	})
}

func TestFailureIsCutToFourKibibytesAndEndsWithItsPeriod(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		o := server.Client().OncePer("x", time.Minute, redlatch.KeepFailure(time.Hour))
		_, _ = o.Do(t.Context(), func(context.Context) error { return errors.New(strings.Repeat("€", 2000)) })
		equal(t, "the text", peek(t, o).Failure, strings.Repeat("€", 4096/3)+"…")
		time.Sleep(time.Minute)
		runs(t, o, true)
	})
}

func TestCallThatFindsARunHasAnOutcomeOfItsOwn(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		var events []string
		c := server.Client(redlatch.WithObserver(redlatch.ObserverFunc(func(_ context.Context, e redlatch.Event) {
			events = append(events, fmt.Sprint(e.Type, ":", e.Err == nil, errors.Is(e.Err, redlatch.ErrFailed)))
		})))
		o := c.OncePer("x", time.Minute, redlatch.KeepFailure(time.Second))
		for _, fn := range []func(context.Context) error{nothing, failing} {
			_, _ = o.Do(t.Context(), fn)
			_, _ = o.Do(t.Context(), fn)
			time.Sleep(time.Minute)
		}
		const run = "grant:true false,release:true false,"
		equal(t, "the events", strings.Join(events, ","), run+"found:true false,"+run+"found:false true")
	})
}

func TestSuccessThatANestedHoldDelaysIsNotSaidToBeStored(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c := server.Client()
		var nested *redlatch.Hold
		_, err := c.Once("x", time.Hour).Do(t.Context(), func(ctx context.Context) (err error) {
			nested, err = c.Mutex("x").Lock(ctx)
			return err
		})
		var e *redlatch.Error
		equal(t, "Completed", errors.As(err, &e) && e.Completed, true)
		unlock(t, nested)
		runs(t, c.Once("x", time.Hour), false)
	})
}

type scheduleFunc func(time.Time) time.Time

func (f scheduleFunc) Next(t time.Time) time.Time { return f(t) }

func TestBadScheduleOrKeepFailureIsInvalid(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c := server.Client()
		for _, bad := range []struct {
			once   *redlatch.Once
			phrase string
		}{
			{c.OnceEach("x", scheduleFunc(func(t time.Time) time.Time { return t })), "no tick"},
			{c.OnceEach("x", scheduleFunc(func(time.Time) time.Time { return time.Time{} })), "no tick"},
			{c.OnceEach("x", nil), "needs a Schedule"},
			{c.OnceEach("x", scheduleFunc(nil)), "needs a Schedule"},
			{c.Once("x", time.Hour, redlatch.KeepFailure(0)), "KeepFailure(0s) must be"},
		} {
			_, err := bad.once.Do(t.Context(), nothing)
			locktest.Is(t, err, redlatch.ErrInvalid)
			locktest.Mentions(t, err, bad.phrase)
		}
		_, err := c.Mutex("x").Lock(t.Context(), redlatch.KeepFailure(time.Second))
		locktest.Mentions(t, err, "KeepFailure needs a Once")
		free(t, c.Mutex("x"))
	})
}

func TestLastTickOfAScheduleRunsOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		last := time.Now().Add(2 * time.Hour)
		instalments := scheduleFunc(func(t time.Time) time.Time {
			for _, tick := range []time.Time{last.Add(-time.Hour), last} {
				if tick.After(t) {
					return tick
				}
			}
			return time.Time{}
		})
		c := server.Client()
		for _, due := range []bool{true, true, false} {
			time.Sleep(time.Hour)
			runs(t, c.OnceEach("x", instalments), due)
			runs(t, c.OnceEach("x", instalments), false)
		}
	})
}

// A lateContext is one whose deadline has passed, and whose timer has yet to fire.
type lateContext struct{ context.Context }

func (lateContext) Deadline() (time.Time, bool) { return time.Now(), true }

func TestFailureAtTheCallersOwnDeadlineIsNotKept(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		o := server.Client().Once("x", time.Hour, redlatch.KeepFailure(time.Hour))
		_, err := o.Do(lateContext{t.Context()}, failing)
		equal(t, "the error", err, errFill)
		runs(t, o, true)
	})
}

func TestScheduleThatPanicsLeavesNoLock(t *testing.T) {
	inBubble(t, func(t *testing.T, server *redlatchtest.Embedded) {
		c, broken := server.Client(), false
		o := c.OnceEach("x", scheduleFunc(func(t time.Time) time.Time {
			if broken {
				panic("boom")
			}
			return t.Add(time.Hour)
		}))
		broken = true
		func() {
			defer func() { equal(t, "the panic", recover(), any("boom")) }()
			runs(t, o, true)
		}()
		free(t, c.Mutex("x"))
	})
}
