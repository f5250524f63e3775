package services

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

const awkward = "a b,c|0|{d}:write %41+\n\x1b[2J']] é\xff"

// shows checks the one holder of a lock, which got it between two times.
func (w *world) shows(name, label string, from, to time.Time) {
	w.Helper()
	const about = time.Second
	asked := time.Now()
	holders := w.inspect(name).Holders
	equal(w, "the number of holders of "+name, len(holders), 1)
	h := holders[0]
	equal(w, "the label and pid of "+name, [2]any{h.Label, h.PID}, [2]any{label, os.Getpid()})
	if h.Since.Before(from.Add(-about)) || h.Since.After(to.Add(about+time.Since(asked))) {
		w.Fatalf("%s has been held for %v, want %v", name, time.Since(h.Since), time.Since(from))
	}
}

func TestEveryKindOfHoldShowsItsLabelAndAge(t *testing.T) {
	everywhere(t, func(w *world) {
		renewing, label := w.connect(redlatch.WithWatchdogLease(3*time.Second)), redlatch.Label(awkward)
		from := time.Now()
		holds := map[string]*redlatch.Hold{
			"not yet renewed": w.lock(w.a.Mutex("not yet renewed"), label),
			"renewed":         w.lock(renewing.Mutex("renewed"), label),
			"read":            w.lock(renewing.RWMutex("read").Reader(), label),
			"write":           w.lock(renewing.RWMutex("write").Writer(), label),
			"fixed":           w.lock(w.a.Mutex("fixed"), label, redlatch.Lease(time.Hour)),
			"extended":        w.lock(w.a.Mutex("extended"), label, redlatch.Lease(time.Minute)),
			"min-hold":        w.lock(renewing.Mutex("min-hold"), label, redlatch.MinHold(time.Hour)),
			"kept":            w.lock(w.a.Mutex("kept"), label, redlatch.MinHold(time.Hour)),
			"passed":          w.lock(w.a.Mutex("passed"), label),
		}
		term, err := w.a.Election("leader", label).Campaign(w.ctx, "me")
		locktest.Must(w, err)
		holds["leader"], _ = redlatch.HoldFrom(term.Context())
		to := time.Now()
		check := func() {
			for name := range holds {
				w.shows(name, awkward, from, to)
			}
		}
		check()

		time.Sleep(2500 * time.Millisecond)
		locktest.Must(w, holds["extended"].Extend(w.ctx, time.Hour))
		locktest.Must(w, term.SetValue(w.ctx, "still me"))
		w.unlock(holds["kept"])
		ticket, err := holds["passed"].Transfer(w.ctx)
		locktest.Must(w, err)
		_, err = w.b.Resume(w.ctx, ticket)
		locktest.Must(w, err)
		check()
	})
}

func TestHoldNearTheEndOfItsMaxHoldShowsItsAge(t *testing.T) {
	w := standalone(t)
	from := time.Now()
	w.lock(w.a.Mutex("x"), redlatch.MaxHold(5*time.Second))
	to := time.Now()
	w.until("the last three seconds", func() bool { return w.inspect("x").LeaseLeft < 2900*time.Millisecond })
	w.shows("x", "", from, to)
}

func TestWaiterThatIsPassedTheLockIsNotShownAsOld(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	h := w.lock(w.a.Mutex("x"))
	waiter := locktest.Go(w.ctx, c.Mutex("x"), redlatch.Label("next"))
	w.listening("*grant*")
	renewal := p.HoldRequest(testbed.HasArg("renew"))
	from := time.Now()
	w.unlock(h)
	locktest.Granted(t, waiter)
	w.shows("x", "next", from, time.Now())
	renewal.Release()
}

func TestOtherLibrariesHoldersHaveNoAge(t *testing.T) {
	w := standalone(t)
	for i, owner := range []string{"00000000-0000-4000-8000-000000000000:7", "00000000-0000-4000-8000-000000000000:7:42@earlier"} {
		name := fmt.Sprint("x", i)
		locktest.Must(t, w.servers[0].Admin().HSet(w.ctx, name, owner, 1).Err())
		locktest.Must(t, w.servers[0].Admin().Expire(w.ctx, name, time.Minute).Err())
		equal(t, "Since", w.inspect(name).Holders[0].Since, time.Time{})
		asked, err := w.a.Revoke(w.ctx, name, "stop")
		equal(t, "the outcome of Revoke", [2]any{len(asked), err}, [2]any{0, nil})
	}
}

func TestQueueListsTheWaitersInOrder(t *testing.T) {
	withAQueue(t, func(w *world) {
		w.lock(w.a.RWMutex("x").Writer())
		from, longest := time.Now(), strings.Repeat("|", 256)
		locktest.Go(w.ctx, w.b.RWMutex("x").Reader(), redlatch.Label(awkward))
		locktest.Queued(w, w.b, "x", 1)
		locktest.Go(w.ctx, w.a.RWMutex("x").Writer(), redlatch.Label(longest))
		locktest.Queued(w, w.b, "x", 2)

		status := w.inspect("x")
		equal(w, "the queue's length", [2]any{len(status.Queue), status.Truncated}, [2]any{2, false})
		host := status.Holders[0].Host
		for i, want := range []redlatch.Waiter{{Label: awkward, Kind: redlatch.KindRead}, {Label: longest, Kind: redlatch.KindWrite}} {
			got := status.Queue[i]
			want.Host, want.PID, want.Since = host, os.Getpid(), got.Since
			if equal(w, "a waiter", got, want); got.Since.Before(from.Add(-time.Second)) || got.Since.After(time.Now()) {
				w.Fatalf("it has waited for %v", time.Since(got.Since))
			}
		}

		for range 300 {
			locktest.Go(w.ctx, w.b.RWMutex("x").Writer(), redlatch.Fair())
		}
		locktest.Queued(w, w.b, "x", 302)
		status = w.inspect("x")
		equal(w, "a long queue's length", [2]any{len(status.Queue), status.Truncated}, [2]any{256, true})
	})
}

func TestLockIsNotPassedInMemoryToAnotherLabel(t *testing.T) {
	w := standalone(t)
	var workers []<-chan error
	for _, label := range []string{"one", "one", "two", "two"} {
		workers = append(workers, async(func() error {
			for range 200 {
				h := w.lock(w.a.Mutex("x"), redlatch.Label(label))
				if w.unlock(h); !strings.HasSuffix(h.Owner(), label) {
					return fmt.Errorf("%s has held it as %s", label, h.Owner())
				}
			}
			return nil
		}))
	}
	for _, worker := range workers {
		locktest.Must(t, <-worker)
	}
}

func TestRecordsGoWithTheirHoldersAndNeverFailARenewal(t *testing.T) {
	w := standalone(t)
	const records = "x{x}:redlatch:records"
	admin, reader := w.servers[0].Admin(), w.a.RWMutex("x", redlatch.Lease(time.Minute)).Reader()
	first := w.lock(reader)
	locktest.Must(t, admin.HSet(w.ctx, records, "a holder that has died", "1  ").Err())
	locktest.Must(t, first.Extend(w.ctx, time.Hour))
	equal(t, "the records", fmt.Sprint(admin.HKeys(w.ctx, records).Val()), fmt.Sprint([]string{first.Owner()}))
	w.unlock(first)
	equal(t, "the number of keys", len(locktest.Keys(t, w.servers[0])), 0)

	locktest.Must(t, admin.Set(w.ctx, records, "no hash", time.Minute).Err())
	for _, l := range []redlatch.Locker{reader, w.a.Mutex("x")} {
		h := w.lock(l)
		locktest.Must(t, h.Extend(w.ctx, time.Hour))
		equal(t, "Locked", w.inspect("x").Locked, true)
		w.unlock(h)
	}
}

func TestStateTellsRunningFromFinishedAndCrashed(t *testing.T) {
	w := standalone(t)
	const lease = 1500 * time.Millisecond
	alive := w.connect(redlatch.WithWatchdogLease(lease))
	doomed, p := w.proxied(redlatch.WithWatchdogLease(lease))
	long := redlatch.MinHold(time.Hour)
	w.lock(alive.Mutex("running"))
	w.lock(alive.Mutex("running long"), long)
	w.lock(alive.Semaphore("running permit", 2), long)
	w.unlock(w.lock(alive.Mutex("kept"), long))
	w.lock(alive.Mutex("leased"), redlatch.Lease(time.Hour))
	w.lock(doomed.Mutex("not-renewing"))
	w.lock(doomed.RWMutex("not-renewing long").Reader(), long)
	is := func(name string) func() bool {
		return func() bool {
			holders := w.inspect(name).Holders
			return len(holders) == 1 && string(holders[0].State) == strings.Fields(name)[0]
		}
	}
	w.until("a renewal", func() bool {
		h := w.inspect("not-renewing long").Holders[0]
		return h.Renewed.Sub(h.Since) > lease/4
	})
	p.Refuse()
	p.Cut()
	for _, name := range []string{"not-renewing", "not-renewing long", "running", "running long", "running permit", "kept", "leased"} {
		w.until("the state "+name, is(name))
	}
}
