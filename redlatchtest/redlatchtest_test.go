package redlatchtest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchtest"
)

func mustLock(t *testing.T, ctx context.Context, lock redlatch.Locker, opts ...redlatch.Option) *redlatch.Hold {
	t.Helper()
	hold, err := lock.TryLock(ctx, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return hold
}

func TestEachClientHasLocksOfItsOwn(t *testing.T) {
	t.Parallel()
	a, b := redlatchtest.New(t), redlatchtest.New(t)
	mustLock(t, t.Context(), a.Mutex("job"))
	mustLock(t, t.Context(), b.Mutex("job"))
	if _, err := a.Mutex("job").TryLock(t.Context()); !errors.Is(err, redlatch.ErrBusy) {
		t.Fatalf("second TryLock: %v, want ErrBusy", err)
	}
}

func TestLeasesRunOutInRealTime(t *testing.T) {
	t.Parallel()
	lock := redlatchtest.New(t).Mutex("job")
	const kept = 300 * time.Millisecond
	began := time.Now()
	// After this Unlock, only the server's clock can free the key.
	if err := mustLock(t, t.Context(), lock, redlatch.MinHold(kept)).Unlock(); err != nil {
		t.Fatal(err)
	}
	mustLock(t, t.Context(), lock, redlatch.Wait(15*time.Second))
	if took := time.Since(began); took < kept-10*time.Millisecond {
		t.Fatalf("the key went after %v, want %v", took, kept)
	}
}

func TestClientClosesWithTheTest(t *testing.T) {
	t.Parallel()
	var locks *redlatch.Client
	t.Run("inner", func(t *testing.T) { locks = redlatchtest.New(t) })
	if _, err := locks.Mutex("job").TryLock(t.Context()); !errors.Is(err, redlatch.ErrClosed) {
		t.Fatalf("TryLock: %v, want ErrClosed", err)
	}
}

func TestLoseEndsAHoldOfAnyKindAndFreesItsLock(t *testing.T) {
	t.Parallel()
	locks := redlatchtest.New(t, redlatch.WithPrefix("app:"))
	for name, lock := range map[string]redlatch.Locker{
		"mutex":     locks.Mutex("m"),
		"fenced":    locks.Mutex("f", redlatch.Fenced()),
		"fair":      locks.Mutex("q", redlatch.Fair()),
		"fixed":     locks.Mutex("l", redlatch.Lease(time.Hour)),
		"reader":    locks.RWMutex("r").Reader(),
		"writer":    locks.RWMutex("w").Writer(),
		"semaphore": locks.Semaphore("s", 2).Permits(2),
		"all":       redlatch.All(locks.Mutex("a"), locks.Mutex("b")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hold := mustLock(t, t.Context(), lock)
			if err := redlatchtest.Lose(locks, hold); err != nil {
				t.Fatal(err)
			}
			if cause := context.Cause(hold.Context()); !errors.Is(cause, redlatch.ErrLost) {
				t.Errorf("the context's cause is %v, want ErrLost", cause)
			}
			if err := hold.Unlock(); !errors.Is(err, redlatch.ErrLost) {
				t.Errorf("Unlock: %v, want ErrLost", err)
			}
			mustLock(t, t.Context(), lock, redlatch.Wait(15*time.Second))
		})
	}
}

func TestLosingANestedHoldLosesTheOuterOne(t *testing.T) {
	t.Parallel()
	locks := redlatchtest.New(t)
	outer := mustLock(t, t.Context(), locks.Mutex("job"))
	if err := redlatchtest.Lose(locks, mustLock(t, outer.Context(), locks.Mutex("job"))); err != nil {
		t.Fatal(err)
	}
	if outer.Held() {
		t.Fatal("the outer hold is still held")
	}
}

func TestLoseSparesOtherReaders(t *testing.T) {
	t.Parallel()
	locks := redlatchtest.New(t)
	reader := locks.RWMutex("doc").Reader()
	victim, other := mustLock(t, t.Context(), reader), mustLock(t, t.Context(), reader)
	if err := redlatchtest.Lose(locks, victim); err != nil {
		t.Fatal(err)
	}
	if err := other.Extend(t.Context(), time.Minute); err != nil {
		t.Fatalf("the other reader: %v", err)
	}
}

func TestLoseRefusesAHoldThatItCannotLose(t *testing.T) {
	t.Parallel()
	locks := redlatchtest.New(t)
	hold := mustLock(t, t.Context(), locks.Mutex("job"))
	if err := redlatchtest.Lose(redlatchtest.New(t), hold); err == nil {
		t.Error("Lose took another client's hold")
	}
	if err := hold.Unlock(); err != nil {
		t.Fatal(err)
	}
	if err := redlatchtest.Lose(locks, hold); !errors.Is(err, redlatch.ErrNotHeld) {
		t.Errorf("Lose after Unlock: %v, want ErrNotHeld", err)
	}
}
