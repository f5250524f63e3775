package services

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func (w *world) history(name string) []redlatch.Record {
	w.Helper()
	records, err := w.b.History(w.ctx, name)
	locktest.Must(w, err)
	return records
}

func (w *world) recorded(name, want string) {
	w.Helper()
	w.until("the history "+want, func() bool {
		var types []string
		for _, r := range w.history(name) {
			types = append(types, string(r.Type))
		}
		return strings.Join(types, " ") == want
	})
}

func TestEveryRemedyIsRecordedOnceWithWhoAndWhy(t *testing.T) {
	everywhere(t, func(w *world) {
		operator, name := w.connect(redlatch.WithOperator(awkward)), "x&name=y\n\xff"
		h := w.lock(w.a.Mutex(name), redlatch.Label(awkward))
		_, err := operator.Revoke(w.ctx, name, awkward)
		locktest.Must(w, err)
		_, err = operator.BreakWithReason(w.ctx, w.inspect(name), "it did not stop")
		locktest.Must(w, err)
		_, err = operator.ForceUnlock(w.ctx, name)
		locktest.Must(w, err)

		records := w.history("")
		equal(w, "the records", len(records), 2)
		r := records[0]
		equal(w, "the revocation", fmt.Sprint(r.Type, r.Name, r.Kind, r.Holder.Owner, r.Holder.Label, r.By.Label, r.Reason),
			fmt.Sprint(redlatch.RecordRevoke, name, redlatch.KindMutex, h.Owner(), awkward, awkward, awkward))
		equal(w, "that it is recent", time.Since(r.Time).Abs() < time.Minute, true)
		equal(w, "the break's reason", records[1].Reason, "it did not stop")
		equal(w, "the lock's own records", len(w.history(name)), 2)
		equal(w, "another's records", len(w.history("y")), 0)
	})
}

func TestWithHistoryRecordsOutermostHolds(t *testing.T) {
	everywhere(t, func(w *world) {
		m := w.connect(redlatch.WithHistory()).Mutex("x")
		locktest.Must(w, m.Do(w.ctx, func(ctx context.Context) error { return m.Do(ctx, nothing) }))
		locktest.Must(w, w.a.Mutex("x").Do(w.ctx, nothing))
		lapsed := w.lock(m, redlatch.Lease(500*time.Millisecond))
		locktest.Receive(w, lapsed.Done())
		locktest.Is(w, lapsed.Unlock(), redlatch.ErrLost)
		w.recorded("x", "grant release grant loss")
		equal(w, "the cause", w.history("x")[3].Reason, "lost: its lease ran out")
	})
}

func TestHistoryIsBoundedAndHoldsDoNotPushRemediesOut(t *testing.T) {
	w := standalone(t)
	c, rdb := w.connect(redlatch.WithHistory()), w.servers[0].Admin()
	w.lock(w.a.Mutex("x"))
	_, err := w.b.ForceUnlock(w.ctx, "x")
	locktest.Must(t, err)
	log := rdb.Keys(w.ctx, "redlatch:history:remedies:*").Val()[0]
	locktest.Must(t, rdb.ZAdd(w.ctx, log, redis.Z{Score: float64(time.Now().AddDate(0, 0, -91).UnixMicro()), Member: "id=1&name=x&type=break"}).Err())
	for range 600 {
		locktest.Must(t, c.Mutex("x").Do(w.ctx, nothing))
	}
	w.recorded("x", "break"+strings.Repeat(" grant release", 500))

	w.lock(w.a.Mutex("x"))
	_, err = w.b.ForceUnlock(w.ctx, "x")
	locktest.Must(t, err)
	equal(t, "the remedies that are stored", rdb.ZCard(w.ctx, log).Val(), 2)
}

func TestFailureToRecordFailsNothing(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied(redlatch.WithHistory())
	heal := p.Reject(testbed.HasArg("append"), "NOPERM no permissions to access a key")
	w.unlock(w.lock(c.Mutex("x")))
	w.lock(c.Mutex("x"))
	broke, err := c.ForceUnlock(w.ctx, "x")
	locktest.Must(t, err)
	equal(t, "that it broke the lock", broke, true)
	equal(t, "the records of y", len(w.history("y")), 0)

	heal()
	p.Duplicate(testbed.HasArg("append")).Times(10)
	w.unlock(w.lock(c.Mutex("y")))
	w.recorded("y", "grant release")
}

func (w *world) ticketOf(l redlatch.Locker, opts ...redlatch.Option) string {
	w.Helper()
	ticket, err := w.lock(l, opts...).Transfer(w.ctx)
	locktest.Must(w, err)
	return ticket
}

func TestTicketIsRenewedAndReleasedWithoutBeingSpent(t *testing.T) {
	everywhere(t, func(w *world) {
		ticket := w.ticketOf(w.a.Mutex("x"), redlatch.Lease(time.Minute))
		locktest.Must(w, w.b.RenewTicket(w.ctx, ticket, redlatch.Lease(time.Hour)))
		locktest.Must(w, w.b.RenewTicket(w.ctx, ticket))
		equal(w, "that the lease has only grown", w.inspect("x").LeaseLeft > 59*time.Minute, true)
		locktest.Is(w, w.b.RenewTicket(w.ctx, ticket, redlatch.Lease(0)), redlatch.ErrInvalid)
		locktest.Must(w, w.b.ReleaseTicket(w.ctx, ticket))

		next := w.lock(w.a.Mutex("x"))
		locktest.Is(w, w.b.RenewTicket(w.ctx, ticket), redlatch.ErrNotHeld)
		locktest.Is(w, w.b.ReleaseTicket(w.ctx, ticket), redlatch.ErrNotHeld)
		w.unlock(next)
	})
}

func TestReleasedTicketLeavesOnlyTheRestOfItsMinHold(t *testing.T) {
	w := standalone(t)
	long := w.ticketOf(w.a.Mutex("long"), redlatch.MinHold(time.Hour))
	short := w.ticketOf(w.a.Mutex("short"), redlatch.MinHold(300*time.Millisecond))
	w.until("the end of the MinHold", func() bool { return time.Since(w.inspect("short").Holders[0].Since) > 400*time.Millisecond })
	locktest.Must(t, w.b.ReleaseTicket(w.ctx, long))
	locktest.Must(t, w.b.ReleaseTicket(w.ctx, short))
	equal(t, "that the short one is locked", w.inspect("short").Locked, false)
	equal(t, "the long one's state", w.inspect("long").Holders[0].State, redlatch.StateKept)
}

func TestAbandonDropsTheMinHold(t *testing.T) {
	everywhere(t, func(w *world) {
		h := w.lock(redlatch.All(w.a.Mutex("x"), w.a.RWMutex("y").Reader()), redlatch.MinHold(time.Hour))
		locktest.Must(w, h.Abandon())
		w.until("free locks", func() bool { return !w.inspect("x").Locked && !w.inspect("y").Locked })
		locktest.Is(w, h.Unlock(), redlatch.ErrNotHeld)
	})
}
