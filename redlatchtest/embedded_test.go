package redlatchtest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

func TestAnHoursLeaseRunsOutAtOnceInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := redlatchtest.New(t).Mutex("x")
		hold := locktest.Lock(t, t.Context(), m, redlatch.Lease(time.Hour))
		time.Sleep(59 * time.Minute)
		locktest.Must(t, hold.Err())
		time.Sleep(time.Minute + time.Second)
		locktest.Is(t, hold.Err(), redlatch.ErrLost)
		_, err := m.TryLock(t.Context()) // It is left held, which must not keep the bubble from ending.
		locktest.Must(t, err)
	})
}

func TestClientsOfOneServerExcludeAndWakeEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		hold := locktest.Lock(t, t.Context(), server.Client().Mutex("x"))
		waiter := locktest.Go(t.Context(), server.Client().Mutex("x"))
		time.Sleep(time.Minute + 100*time.Millisecond)
		locktest.Must(t, hold.Unlock())
		if synctest.Wait(); len(waiter) == 0 {
			t.Fatal("the waiter has not been woken by a message")
		}
		locktest.Granted(t, waiter)
	})
}

func TestALockOfAnyKindIsMadeBusyAndLostByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t, redlatch.WithPrefix("app:"))
		locks := server.Client()
		for _, lock := range []redlatch.Locker{locks.Mutex("x"), locks.RWMutex("x").Reader(), locks.RWMutex("x").Writer(), locks.Semaphore("x", 3)} {
			free := server.Busy("x")
			locktest.Busy(t, lock)
			free()
			err := lock.Do(t.Context(), func(ctx context.Context) error {
				server.Lose("x")
				locktest.Is(t, context.Cause(ctx), redlatch.ErrLost)
				server.Busy("x")()
				return nil
			})
			locktest.Is(t, err, redlatch.ErrLost)
		}
	})
}

func TestOutageIsWaitedOutOrLosesTheHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		locks := server.Client()
		hold := locktest.Lock(t, t.Context(), locks.Mutex("held"))
		server.Down()
		_, err := locks.Mutex("x").TryLock(t.Context())
		locktest.Is(t, err, redlatch.ErrUnavailable)
		waiter := locktest.Go(t.Context(), locks.Mutex("x"))
		time.Sleep(15 * time.Second)
		server.Up()
		locktest.Granted(t, waiter)
		time.Sleep(time.Minute)
		locktest.Must(t, hold.Err())

		server.Down()
		if <-hold.Done(); !errors.Is(hold.Unlock(), redlatch.ErrLost) {
			t.Errorf("the hold has ended with %v", hold.Err())
		}
	})
}

func TestRecipesWorkInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		locks, runs := redlatchtest.New(t, redlatch.WithHistory()), 0
		for range 6 {
			_, err := locks.OncePer("x", time.Hour).Do(t.Context(), func(context.Context) error { runs++; return nil })
			locktest.Must(t, err)
			time.Sleep(30 * time.Minute)
		}
		if records, err := locks.History(t.Context(), "x"); runs != 3 || len(records) != 6 {
			t.Errorf("%d runs in three hours, and %d records (%v)", runs, len(records), err)
		}
		locktest.Must(t, redlatchtest.Lose(locks, locktest.Lock(t, t.Context(), locks.Mutex("x"), redlatch.Fenced())))
	})
}
