package services

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestUpgradeWaitsForReadersAndGoesBeforeWriters(t *testing.T) {
	everywhere(t, func(w *world) {
		mine, theirs := w.a.RWMutex("x"), w.b.RWMutex("x")
		read, other := w.lock(mine.Upgradeable()), w.lock(theirs.Reader())
		equal(w, "the name", read.Name(), "x")
		_, err := theirs.Upgradeable().TryLock(w.ctx)
		equal(w, "the busy lock", w.details(err, redlatch.ErrBusy).Name, "x")
		_, err = mine.Writer().TryLock(read.Context())
		locktest.Is(w, err, redlatch.ErrBusy)

		writer := locktest.Go(w.ctx, theirs.Writer())
		pending(w, writer)
		upgrade := locktest.Go(read.Context(), mine.Writer(), redlatch.Fenced())
		pending(w, upgrade)
		locktest.Busy(w, theirs.Reader())
		w.unlock(other)
		write := locktest.Granted(w, upgrade)
		equal(w, "the kind and token", [2]any{w.inspect("x").Kind, write.Token() > 0}, [2]any{redlatch.KindWrite, true})
		locktest.Must(w, read.Extend(w.ctx, time.Minute))
		locktest.Must(w, mine.Writer().Do(write.Context(), nothing))
		_, err = write.Transfer(w.ctx)
		locktest.Is(w, err, redlatch.ErrInvalid)

		w.unlock(write)
		locktest.Must(w, read.Context().Err())
		w.until("the read to be left", func() bool { return w.inspect("x").Kind == redlatch.KindRead })
		locktest.Must(w, mine.Writer().Do(read.Context(), nothing))
		pending(w, writer)
		w.unlock(read)
		w.unlock(locktest.Granted(w, writer))
		w.unlock(w.lock(theirs.Upgradeable()))
	})
}

func TestLastOtherReaderWakesAnUpgrade(t *testing.T) {
	w := standalone(t)
	read, other := w.lock(w.a.RWMutex("x").Upgradeable()), w.lock(w.b.RWMutex("x").Reader())
	news := w.servers[0].Admin().Subscribe(w.ctx, "x{x}:redlatch:news")
	defer news.Close()
	upgrade := locktest.Go(read.Context(), w.a.RWMutex("x").Writer())
	w.listening("*grant*")
	messages := news.Channel()
	w.unlock(other)
	locktest.Receive(t, messages)
	w.unlock(locktest.Granted(t, upgrade), read)
	equal(t, "the number of keys", len(locktest.Keys(t, w.servers[0])), 0)
}

func TestWhatWasReadIsStillTrueWhenItIsWritten(t *testing.T) {
	everywhere(t, func(w *world) {
		var counter atomic.Int64
		var workers sync.WaitGroup
		const rounds = 15
		for _, c := range []*redlatch.Client{w.a, w.a, w.b, w.b} {
			rw := c.RWMutex("x")
			increment := func(ctx context.Context) error {
				seen := counter.Load()
				return rw.Writer().Do(ctx, func(context.Context) error { counter.Store(seen + 1); return nil })
			}
			workers.Go(func() {
				for range rounds {
					if err := errors.Join(rw.Upgradeable().Do(w.ctx, increment), rw.Writer().Do(w.ctx, increment)); err != nil {
						w.Error(err)
					}
				}
			})
		}
		workers.Wait()
		equal(w, "the counter", counter.Load(), 4*2*rounds)
	})
}

func TestUpgradeTakesTurnsWithReadsUnderTheSameHold(t *testing.T) {
	w := standalone(t)
	rw := w.a.RWMutex("x")
	read := w.lock(rw.Upgradeable())
	sibling := locktest.Lock(t, read.Context(), rw.Reader())
	locktest.Is(t, rw.Writer().Do(sibling.Context(), nothing), redlatch.ErrDeadlock)
	locktest.Is(t, rw.Upgradeable().Do(sibling.Context(), nothing), redlatch.ErrDeadlock)
	upgrade := locktest.Go(read.Context(), rw.Writer())
	pending(t, upgrade)
	w.unlock(sibling)

	write := locktest.Granted(t, upgrade)
	locktest.Must(t, rw.Upgradeable().Do(write.Context(), func(ctx context.Context) error { return rw.Writer().Do(ctx, nothing) }))
	inner := locktest.Lock(t, write.Context(), rw.Writer())
	w.unlock(write)
	_, err := rw.Reader().TryLock(read.Context())
	locktest.Is(t, err, redlatch.ErrBusy)
	w.unlock(read, inner)
	locktest.Empty(t, w.servers[0])
}

func TestUpgradeOfALostReadFails(t *testing.T) {
	w := standalone(t)
	rw := w.connect(rarely, redlatch.WithPollOnly()).RWMutex("x")
	read := w.lock(rw.Upgradeable())
	w.lock(w.b.RWMutex("x").Reader())
	upgrade := locktest.Go(read.Context(), rw.Writer())
	locktest.Queued(t, w.b, "x", 1)
	_, err := w.b.ForceUnlock(w.ctx, "x")
	locktest.Must(t, err)
	locktest.Is(t, locktest.Receive(t, upgrade).Err, redlatch.ErrLost)
	// Its loss lets the next in, whether or not it is unlocked.
	w.lock(w.b.RWMutex("x").Upgradeable())
}

func TestLateCopyOfAnUpgradeNeitherBlocksNorEvictsTheNext(t *testing.T) {
	w := standalone(t)
	c, p := w.proxied()
	rw := c.RWMutex("x")
	read := w.lock(rw.Upgradeable())
	locktest.Must(t, rw.Writer().Do(read.Context(), nothing))
	var ask []any
	for _, r := range p.Commands() {
		if testbed.And(testbed.HasArg("acquire"), testbed.HasArg("write"))(r) {
			ask = nil
			for _, arg := range r {
				ask = append(ask, arg)
			}
		}
	}
	arrive := func() { locktest.Must(t, w.servers[0].Admin().Do(w.ctx, ask...).Err()) }

	arrive()
	equal(t, "the kind", w.inspect("x").Kind, redlatch.KindWrite)
	write := locktest.Lock(t, read.Context(), rw.Writer())
	arrive()
	equal(t, "the writer", w.inspect("x").Holders[0].Owner, write.Owner())
	w.unlock(write, read)
}

func TestWhatIsDoneToAnUpgradeReachesItsRead(t *testing.T) {
	everywhere(t, func(w *world) {
		rw := w.a.RWMutex("x")
		read := w.lock(rw.Upgradeable(), redlatch.Lease(time.Hour))
		locktest.Lock(w, read.Context(), rw.Writer())
		_, err := w.b.Revoke(w.ctx, "x", "stop")
		locktest.Must(w, err)
		w.until("the read's revocation", func() bool { return errors.Is(context.Cause(read.Context()), redlatch.ErrRevoked) })
		_, err = w.b.ForceUnlock(w.ctx, "x")
		locktest.Must(w, err)
		w.until("the read's loss", func() bool { return !read.Held() })
	})
}

func TestUpgradeIsLostWithItsRead(t *testing.T) {
	w := standalone(t)
	rw := w.a.RWMutex("x")
	read := w.lock(rw.Upgradeable(), redlatch.MaxHold(time.Second))
	write := locktest.Lock(t, read.Context(), rw.Writer())
	w.until("the write's loss", func() bool { return errors.Is(write.Err(), redlatch.ErrLost) })
}

func TestUpgradesDoNotWaitForEachOtherAfterTheGateIsLost(t *testing.T) {
	w := standalone(t)
	mine, theirs := w.connect(redlatch.WithWatchdogLease(3*time.Second)).RWMutex("x"), w.b.RWMutex("x")
	first := w.lock(mine.Upgradeable())
	locktest.Must(t, w.servers[0].Admin().Del(w.ctx, "x{x}:redlatch:upgradeable").Err())
	second := w.lock(theirs.Upgradeable())
	rightful := locktest.Go(second.Context(), theirs.Writer())
	locktest.Is(t, locktest.Receive(t, locktest.Go(first.Context(), mine.Writer())).Err, redlatch.ErrLost)
	w.unlock(first)
	locktest.Granted(t, rightful)
}
