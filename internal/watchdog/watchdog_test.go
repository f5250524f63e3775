package watchdog_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch/internal/watchdog"
)

const lease = 30 * time.Second

// A ward notes when it is called, as time since it started.
type ward struct {
	watchdog.Lease
	began time.Time

	mu       sync.Mutex
	answers  bool // its renewals are confirmed at once
	renewals []time.Duration
	expiries []time.Duration
}

func start(t *testing.T, dog *watchdog.Watchdog, d time.Duration, renew bool) *ward {
	t.Helper()
	w := &ward{began: time.Now(), answers: true}
	if !dog.Start(&w.Lease, w, w.began, d, renew) {
		t.Fatalf("a fresh lease of %v was refused", d)
	}
	return w
}

func (w *ward) Renew() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.renewals = append(w.renewals, time.Since(w.began)); w.answers {
		w.Confirm(time.Now(), lease)
	}
}

func (w *ward) Expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expiries = append(w.expiries, time.Since(w.began))
}

func (w *ward) answer(on bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answers = on
}

// calls returns what has happened by now.
func (w *ward) calls() (renewals, expiries []time.Duration) {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.renewals), slices.Clone(w.expiries)
}

func (w *ward) renewedAt(t *testing.T, want ...time.Duration) {
	t.Helper()
	if got, _ := w.calls(); !slices.Equal(got, want) {
		t.Fatalf("renewed at %v, want %v", got, want)
	}
}

func (w *ward) expiredAt(t *testing.T, want ...time.Duration) {
	t.Helper()
	if _, got := w.calls(); !slices.Equal(got, want) {
		t.Fatalf("expired at %v, want %v", got, want)
	}
}

// run gives f a Watchdog on a fake clock.
func run(t *testing.T, f func(*testing.T, *watchdog.Watchdog)) {
	synctest.Test(t, func(t *testing.T) {
		dog := watchdog.New(lease)
		defer dog.Stop()
		f(t, dog)
	})
}

func TestValidityLeavesAMarginThatCoveringMakesUp(t *testing.T) {
	for d := time.Duration(0); d < 31*24*time.Hour; d += d/50 + 100*time.Microsecond {
		if valid := watchdog.ValidFor(d); valid > d-d/100-2*time.Millisecond || d >= 10*time.Millisecond && valid < d/2 {
			t.Fatalf("ValidFor(%v) is %v", d, valid)
		}
		if valid := watchdog.ValidFor(watchdog.Covering(d)); valid < d || valid > d+d/8+5*time.Millisecond {
			t.Fatalf("Covering(%v) is valid for %v", d, valid)
		}
	}
}

func TestLeaseIsRenewedEveryThirdUntilItIsEnded(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := start(t, dog, lease, true)
		time.Sleep(45 * time.Second)
		w.End()
		w.End()
		time.Sleep(time.Hour)
		w.renewedAt(t, 10*time.Second, 20*time.Second, 30*time.Second, 40*time.Second)
		w.expiredAt(t)
	})
}

func TestFixedLeaseExpiresOnceAtItsDeadline(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := start(t, dog, lease, false)
		time.Sleep(watchdog.ValidFor(lease) - time.Nanosecond)
		if w.Expired() {
			t.Fatal("expired before its deadline")
		}
		if time.Sleep(time.Nanosecond); !w.Expired() {
			t.Fatal("not expired at its deadline")
		}
		time.Sleep(time.Hour)
		w.expiredAt(t, watchdog.ValidFor(lease))
		w.renewedAt(t)
	})
}

func TestLeaseCountsFromWhenItWasAskedFor(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := &ward{began: time.Now()}
		time.Sleep(7 * time.Second)
		dog.Start(&w.Lease, w, w.began, lease, false)
		if got := w.Deadline().Sub(w.began); got != watchdog.ValidFor(lease) {
			t.Fatalf("the deadline is at %v", got)
		}
		time.Sleep(13 * time.Second)
		w.Confirm(w.began.Add(8*time.Second), lease)
		time.Sleep(time.Hour)
		w.expiredAt(t, 8*time.Second+watchdog.ValidFor(lease))
	})
}

func TestLeaseThatIsAlreadyOverIsRefused(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := &ward{began: time.Now()}
		time.Sleep(watchdog.ValidFor(lease))
		if dog.Start(&w.Lease, w, w.began, lease, true) {
			t.Fatal("it was accepted")
		}
		time.Sleep(time.Hour)
		w.renewedAt(t)
		w.expiredAt(t)
	})
}

func TestDeadlineNeverMovesBack(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := start(t, dog, time.Hour, false)
		time.Sleep(time.Minute)
		w.Confirm(time.Now(), lease)
		w.Confirm(w.began.Add(-time.Minute), time.Hour)
		time.Sleep(2 * time.Hour)
		w.expiredAt(t, watchdog.ValidFor(time.Hour))
	})
}

// A stuckWard keeps the watchdog from calling anybody else, as a pause would.
type stuckWard struct {
	watchdog.Lease
	stuckFor time.Duration
}

func (*stuckWard) Renew()    {}
func (w *stuckWard) Expire() { time.Sleep(w.stuckFor) }

func TestLateConfirmationDoesNotReviveALeaseThatTheTimerHasNotReached(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		stuck := &stuckWard{stuckFor: time.Minute}
		dog.Start(&stuck.Lease, stuck, time.Now(), time.Second, false)
		defer time.Sleep(stuck.stuckFor) // lets it finish, even after a failure
		w := start(t, dog, lease, false)
		time.Sleep(lease)
		w.expiredAt(t)
		if w.Confirm(time.Now(), time.Hour); !w.Expired() {
			t.Fatal("the lease came back")
		}
		time.Sleep(time.Minute)
		w.expiredAt(t, watchdog.ValidFor(time.Second)+time.Minute)
	})
}

func TestUnansweredRenewalsAreRetriedUntilTheDeadlineWithoutSpinning(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := start(t, dog, lease, true)
		w.answer(false)
		time.Sleep(time.Hour)
		deadline := watchdog.ValidFor(lease)
		w.expiredAt(t, deadline)
		tries, _ := w.calls()
		if n := len(tries); n < 8 || n > 50 || tries[n-1] < deadline-time.Second || tries[n-1] >= deadline {
			t.Fatalf("tried at %v", tries)
		}
	})
}

func TestLeaseSurvivesAnOutageOfNearlyTwoThirds(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := start(t, dog, lease, true)
		w.answer(false)
		time.Sleep(lease - time.Second)
		w.answer(true)
		time.Sleep(5 * lease)
		w.expiredAt(t)
	})
}

func TestShortGrantIsRenewedSoon(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := start(t, dog, 3*time.Second, true)
		time.Sleep(15 * time.Second)
		w.renewedAt(t, 50*time.Millisecond, 10*time.Second+50*time.Millisecond)
	})
}

func TestRenewalCanBeTurnedOnAndOff(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		w := start(t, dog, 3*time.Second, false)
		w.Renewing(true)
		time.Sleep(5 * time.Second)
		w.Renewing(false)
		time.Sleep(time.Hour)
		renewed := watchdog.ValidFor(3*time.Second) / 3
		w.renewedAt(t, renewed)
		w.expiredAt(t, renewed+watchdog.ValidFor(lease))
	})
}

func TestRenewalsThatAreNearlyDueGoTogether(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		first := start(t, dog, lease, true)
		time.Sleep(100 * time.Millisecond)
		near := start(t, dog, lease, true)
		time.Sleep(2 * time.Second)
		far := start(t, dog, lease, true)
		time.Sleep(15 * time.Second)
		first.renewedAt(t, 10*time.Second)
		near.renewedAt(t, 10*time.Second-100*time.Millisecond)
		far.renewedAt(t, 10*time.Second)
	})
}

func TestEachOfManyLeasesExpiresAtItsOwnDeadline(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		random := rand.New(rand.NewPCG(1, 2))
		wards, want := make([]*ward, 2000), make([][]time.Duration, 2000)
		for i := range wards {
			d := time.Duration(10+random.IntN(60_000)) * time.Millisecond
			wards[i], want[i] = start(t, dog, d, false), []time.Duration{watchdog.ValidFor(d)}
			time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
			switch j := random.IntN(i + 1); {
			case wards[j].Expired() || want[j] == nil:
			case i%2 == 0:
				wards[j].End()
				want[j] = nil
			default:
				wards[j].Confirm(time.Now(), 2*time.Minute)
				want[j][0] = time.Since(wards[j].began) + watchdog.ValidFor(2*time.Minute)
			}
		}
		time.Sleep(time.Hour)
		for i, w := range wards {
			w.expiredAt(t, want[i]...)
		}
	})
}

func TestStopExpiresEveryLeaseOnceAndRefusesNewOnes(t *testing.T) {
	run(t, func(t *testing.T, dog *watchdog.Watchdog) {
		wards := []*ward{start(t, dog, lease, true), start(t, dog, time.Hour, false)}
		time.Sleep(time.Second)
		dog.Stop()
		dog.Stop()
		if late := new(ward); dog.Start(&late.Lease, late, time.Now(), lease, true) {
			t.Fatal("a lease was accepted after Stop")
		}
		wards[0].Confirm(time.Now(), lease)
		wards[1].End()
		time.Sleep(2 * time.Hour)
		for _, w := range wards {
			w.expiredAt(t, time.Second)
			w.renewedAt(t)
		}
	})
}
