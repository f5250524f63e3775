package mutex_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/redlatchtest"
)

// These tests are about the option Watchdog. Their clients have the default lease.
const (
	clientLease = 30 * time.Second
	quickLease  = 5 * time.Second
	slowLease   = 2 * time.Minute
)

var quick, slow = redlatch.Watchdog(quickLease), redlatch.Watchdog(slowLease)

// A bubble is two clients of an embedded server, on a clock of their own.
type bubble struct {
	*testing.T
	server *redlatchtest.Embedded
	a, b   *redlatch.Client
	// state is what a holder that is being renewed should show.
	state redlatch.HolderState
}

func inBubble(t *testing.T, test func(*bubble)) {
	synctest.Test(t, func(t *testing.T) {
		server := redlatchtest.Embed(t)
		test(&bubble{t, server, server.Client(), server.Client(), redlatch.StateRunning})
	})
}

func (w *bubble) lock(l redlatch.Locker, opts ...redlatch.Option) *redlatch.Hold {
	w.Helper()
	return locktest.Lock(w, w.Context(), l, opts...)
}

func (w *bubble) holders(name string) []redlatch.Holder {
	w.Helper()
	status, err := w.b.Inspect(w.Context(), name)
	locktest.Must(w, err)
	return status.Holders
}

// hasLeft checks the lease of a lock's only holder. It allows for a margin, and for a wait's jitter.
func (w *bubble) hasLeft(name string, want time.Duration) {
	w.Helper()
	if holders := w.holders(name); len(holders) != 1 || (holders[0].LeaseLeft-want).Abs() > want/20 {
		w.Fatalf("%s has the holders %#v, want one with %v left", name, holders, want)
	}
}

// isRenewedFor watches a lock for longer than lease. Each holder must be renewed for lease, every third of it.
func (w *bubble) isRenewedFor(name string, lease time.Duration) {
	w.Helper()
	var left []time.Duration
	for range 25 {
		time.Sleep(lease / 20)
		for _, h := range w.holders(name) {
			left = append(left, h.LeaseLeft)
			if h.State != w.state {
				w.Fatalf("with %v left of %v, the holder of %s is %q", h.LeaseLeft, lease, name, h.State)
			}
		}
	}
	if len(left) < 25 || slices.Max(left) > lease || slices.Max(left) < lease*9/10 || slices.Min(left) < lease*6/10 || slices.Min(left) > lease*3/4 {
		w.Fatalf("%s has had %v left, want a lease of %v", name, left, lease)
	}
}

func TestElectionFailsOverInFiveSecondsBesideALockOfThirty(t *testing.T) {
	inBubble(t, func(w *bubble) {
		ctx := w.Context()
		job := w.lock(w.a.Mutex("job"))
		old, err := w.a.Election("leader", quick).Campaign(ctx, "first")
		locktest.Must(w, err)
		w.isRenewedFor("leader", quickLease)
		locktest.Must(w, old.SetValue(ctx, "second"))
		w.isRenewedFor("leader", quickLease)

		w.server.CutOff(w.a)
		cutAt := time.Now()
		term, err := w.b.Election("leader", quick).Campaign(ctx, "third")
		locktest.Must(w, err)
		locktest.Is(w, context.Cause(old.Context()), redlatch.ErrLost)
		if took := time.Since(cutAt); took > quickLease || term.Token() <= old.Token() {
			w.Errorf("the failover has taken %v, from token %d to %d", took, old.Token(), term.Token())
		}
		locktest.Must(w, job.Err())
		locktest.Busy(w, w.b.Mutex("job"))
		w.isRenewedFor("leader", quickLease)

		w.lock(w.b.Mutex("job"), redlatch.Wait(clientLease))
		locktest.Is(w, job.Err(), redlatch.ErrLost)
	})
}

func TestEveryKindOfLockIsRenewedByItsWatchdog(t *testing.T) {
	for _, lease := range []time.Duration{quickLease, slowLease} {
		inBubble(t, func(w *bubble) {
			rw := w.a.RWMutex("x")
			for _, l := range []redlatch.Locker{w.a.Mutex("x"), rw.Reader(), rw.Writer(), rw.Upgradeable(), w.a.Semaphore("x", 2)} {
				h := w.lock(l, redlatch.Watchdog(lease))
				w.hasLeft("x", lease)
				w.isRenewedFor("x", lease)
				locktest.Must(w, h.Unlock())
			}
			_, err := w.a.Once("x", time.Hour, redlatch.Watchdog(lease)).Do(w.Context(), func(context.Context) error {
				w.isRenewedFor("x", lease)
				return nil
			})
			locktest.Must(w, err)
		})
	}
}

func TestHolderThatIsCutOffIsOverdueAndStopsByItsOwnWatchdog(t *testing.T) {
	for _, lease := range []time.Duration{quickLease, slowLease} {
		inBubble(t, func(w *bubble) {
			h := w.lock(w.a.Mutex("x"), redlatch.Watchdog(lease))
			time.Sleep(lease / 2) // So it has been renewed once.
			w.server.CutOff(w.a)
			time.Sleep(lease / 2)
			equal(w.T, "the state", w.holders("x")[0].State, redlatch.StateNotRenewing)
			<-h.Done()
			if left := w.holders("x")[0].LeaseLeft; left < lease/10 || left > lease/8 {
				w.Errorf("the work has %v to stop, of a lease of %v", left, lease)
			}
		})
	}
}

func TestLongerWatchdogOutlastsAnOutageThatTheClientsLeaseDoesNot(t *testing.T) {
	inBubble(t, func(w *bubble) {
		long, plain := w.lock(w.a.Mutex("long"), slow), w.lock(w.a.Mutex("plain"))
		heal := w.server.CutOff(w.a)
		time.Sleep(3 * clientLease)
		locktest.Is(w, plain.Err(), redlatch.ErrLost)
		locktest.Busy(w, w.b.Mutex("long"))
		heal()
		time.Sleep(slowLease)
		locktest.Must(w, long.Err())
	})
}

func TestReleaseIsTriedForAsLongAsALongerWatchdog(t *testing.T) {
	inBubble(t, func(w *bubble) {
		h := w.lock(w.a.Mutex("x"), redlatch.Watchdog(10*time.Minute))
		heal := w.server.CutOff(w.a)
		<-h.Done() // The key has about a minute left.
		locktest.Is(w, h.Unlock(), redlatch.ErrLost)
		time.Sleep(clientLease + quickLease)
		heal()
		w.lock(w.b.Mutex("x"))
	})
}

func TestLaterOfLeaseAndWatchdogWins(t *testing.T) {
	inBubble(t, func(w *bubble) {
		fixed := redlatch.Lease(time.Second)
		w.lock(w.a.Mutex("renewed", fixed), quick)
		leased := w.lock(w.a.Mutex("leased", quick), fixed)
		w.lock(w.a.Mutex("twice", slow), quick)
		w.isRenewedFor("renewed", quickLease)
		w.isRenewedFor("twice", quickLease)
		locktest.Is(w, leased.Err(), redlatch.ErrLost)
	})
}

func TestWatchdogKeepsToMaxHoldAndMinHold(t *testing.T) {
	inBubble(t, func(w *bubble) {
		for _, test := range []struct{ watchdog, maxHold, first time.Duration }{
			{quickLease, 20 * time.Second, quickLease}, {slowLease, time.Minute, time.Minute},
		} {
			began := time.Now()
			h := w.lock(w.a.Mutex("capped"), redlatch.Watchdog(test.watchdog), redlatch.MaxHold(test.maxHold))
			w.hasLeft("capped", test.first)
			<-h.Done()
			if took := time.Since(began); (took - test.maxHold).Abs() > test.maxHold/20 {
				w.Errorf("MaxHold(%v) has lasted %v", test.maxHold, took)
			}
			locktest.Is(w, h.Unlock(), redlatch.ErrLost)
		}

		h := w.lock(w.a.Mutex("kept"), quick, redlatch.MinHold(20*time.Second))
		time.Sleep(2 * quickLease)
		equal(w.T, "the state", w.holders("kept")[0].State, redlatch.StateRunning)
		locktest.Must(w, h.Unlock())
		w.hasLeft("kept", 2*quickLease)
	})
}

func TestGrantFromTheQueueIsMadeWholeByItsOwnWatchdog(t *testing.T) {
	for _, lease := range []time.Duration{time.Second, quickLease, slowLease} {
		inBubble(t, func(w *bubble) {
			first := w.lock(w.b.Mutex("x"))
			waiter := locktest.Go(w.Context(), w.a.Mutex("x"), redlatch.Watchdog(lease))
			time.Sleep(1500 * time.Millisecond)
			locktest.Must(w, first.Unlock())
			h := locktest.Granted(w, waiter)
			time.Sleep(100 * time.Millisecond)
			w.isRenewedFor("x", lease)
			locktest.Must(w, h.Unlock())
		})
	}
}

func TestLockPassesInMemoryOnlyOnAnEqualWatchdog(t *testing.T) {
	for _, next := range []time.Duration{quickLease, slowLease} {
		inBubble(t, func(w *bubble) {
			first := w.lock(w.a.Mutex("x"), quick)
			waiter := locktest.Go(w.Context(), w.a.Mutex("x"), redlatch.Watchdog(next))
			synctest.Wait()
			locktest.Must(w, first.Unlock())
			equal(w.T, "whether the owner is shared", locktest.Granted(w, waiter).Owner() == first.Owner(), next == quickLease)
			w.isRenewedFor("x", next)
		})
	}
}

func TestReadersShareAnOwnerOnlyOnAnEqualWatchdog(t *testing.T) {
	inBubble(t, func(w *bubble) {
		reader := w.a.RWMutex("x").Reader()
		first, second, plain := w.lock(reader, quick), w.lock(reader, quick), w.lock(reader)
		if first.Owner() != second.Owner() || plain.Owner() == first.Owner() {
			w.Fatalf("the owners are %s, %s and %s", first.Owner(), second.Owner(), plain.Owner())
		}
		locktest.Must(w, errors.Join(first.Unlock(), plain.Unlock()))
		w.isRenewedFor("x", quickLease)
	})
}

func TestNestedHoldHasTheLeaseThatIsBeingRenewed(t *testing.T) {
	inBubble(t, func(w *bubble) {
		m := w.a.Mutex("x")
		outer := w.lock(m, quick)
		inner := locktest.Lock(w, outer.Context(), m)
		locktest.Lock(w, inner.Context(), m, slow)
		w.isRenewedFor("x", quickLease)

		m = w.a.Mutex("y")
		locktest.Lock(w, w.lock(m).Context(), m, quick)
		w.isRenewedFor("y", clientLease)
	})
}

func TestNestedWatchdogRenewsAFixedLeaseWhileItLives(t *testing.T) {
	inBubble(t, func(w *bubble) {
		m := w.a.Mutex("x")
		outer := w.lock(m, redlatch.Lease(time.Second))
		w.state = redlatch.StateLeased
		for _, lease := range []time.Duration{quickLease, slowLease} {
			inner := locktest.Lock(w, outer.Context(), m, redlatch.Watchdog(lease))
			w.isRenewedFor("x", lease)
			locktest.Must(w, inner.Unlock())
		}
		until := outer.ValidUntil()
		locktest.Must(w, locktest.Lock(w, outer.Context(), m, quick).Unlock())
		equal(w.T, "the deadline after a shorter Watchdog", outer.ValidUntil(), until)
		<-outer.Done()
		locktest.Is(w, outer.Err(), redlatch.ErrLost)
	})
}

func TestUpgradeFailsOverAsSoonAsItsRead(t *testing.T) {
	fixed := redlatch.Lease(time.Second)
	for name, path := range map[string][][]redlatch.Option{
		"the write has none":          {{quick}, nil},
		"the write has a longer one":  {{quick}, {slow}},
		"the read has a fixed lease":  {{fixed}, {quick}},
		"the write has a fixed lease": {{quick}, {fixed}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *bubble) {
				rw := w.a.RWMutex("x")
				h := w.lock(rw.Upgradeable(), path[0]...)
				for _, opts := range path[1:] {
					h = locktest.Lock(w, h.Context(), rw.Writer(), opts...)
				}
				time.Sleep(2 * quickLease)
				locktest.Must(w, h.Err())
				w.server.CutOff(w.a)
				w.lock(w.b.RWMutex("x").Writer(), redlatch.Wait(quickLease+100*time.Millisecond))
				locktest.Is(w, h.Err(), redlatch.ErrLost)
			})
		})
	}
}

func TestTicketIsGoodForItsHoldsWatchdog(t *testing.T) {
	for _, readers := range []int{1, 2} { // The second has to leave a cohort.
		inBubble(t, func(w *bubble) {
			ctx, reader := w.Context(), w.a.RWMutex("x").Reader()
			var holds []*redlatch.Hold
			for range readers {
				holds = append(holds, w.lock(reader, quick))
			}
			ticket, err := holds[0].Transfer(ctx)
			locktest.Must(w, err)
			for _, h := range holds[1:] {
				locktest.Must(w, h.Unlock())
			}
			w.hasLeft("x", quickLease)
			time.Sleep(quickLease / 2)
			locktest.Must(w, w.b.RenewTicket(ctx, ticket))
			w.hasLeft("x", quickLease)
			locktest.Must(w, w.b.RenewTicket(ctx, ticket, redlatch.Watchdog(2*quickLease)))
			w.hasLeft("x", 2*quickLease)

			_, err = w.b.Resume(ctx, ticket, quick)
			locktest.Must(w, err)
			w.isRenewedFor("x", quickLease)
		})
	}
}

func TestResumedHoldHasItsOwnWatchdogAndNotTheTickets(t *testing.T) {
	inBubble(t, func(w *bubble) {
		ticket, err := w.lock(w.a.Mutex("x"), quick).Transfer(w.Context())
		locktest.Must(w, err)
		h, err := w.b.Resume(w.Context(), ticket)
		locktest.Must(w, err)
		w.isRenewedFor("x", clientLease)

		ticket, err = h.Transfer(w.Context())
		locktest.Must(w, err)
		_, err = w.a.Resume(w.Context(), ticket, quick)
		locktest.Must(w, err)
		for range clientLease / time.Second { // The ticket's lease runs down meanwhile.
			time.Sleep(time.Second)
			equal(w.T, "the state", w.holders("x")[0].State, redlatch.StateRunning)
		}
		w.isRenewedFor("x", quickLease)
	})
}

func TestMembersOfAllAndAnyKeepTheirWatchdogs(t *testing.T) {
	inBubble(t, func(w *bubble) {
		time.AfterFunc(2*quickLease, w.server.Busy("b"))
		all := w.lock(redlatch.All(w.a.Mutex("a", quick), w.a.Mutex("b"), w.a.Mutex("c", slow)), redlatch.Wait(time.Minute))
		w.isRenewedFor("a", quickLease)
		w.isRenewedFor("b", clientLease)
		w.isRenewedFor("c", slowLease)

		chosen := w.lock(redlatch.Any(w.b.Mutex("a"), w.b.Mutex("d", slow)), quick)
		w.isRenewedFor(chosen.Name(), quickLease)
		locktest.Must(w, errors.Join(all.Unlock(), chosen.Unlock()))

		_, err := redlatch.All(w.a.Mutex("a", quick), w.a.Mutex("a", slow)).TryLock(w.Context())
		locktest.Is(w, err, redlatch.ErrInvalid)
	})
}
