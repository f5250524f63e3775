package queue_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
)

func TestWaitersKeepTheirOrderThroughALongHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := w.hold()
	var waiters []<-chan locktest.Attempt
	for range 3 {
		waiters = append(waiters, w.enqueue(t.Context(), w.peer().Client))
	}
	time.Sleep(10 * liveness)
	locktest.Must(t, h.Unlock())
	inOrder(t, waiters)
	locktest.Empty(t, w.Server)
}

func TestFairWaitersAreServedInOrderAcrossClientsAndGoroutines(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	clients := []*redlatch.Client{w.direct, w.peer().Client, w.peer().Client}
	h := w.hold()
	var waiters []<-chan locktest.Attempt
	for _, c := range []int{0, 1, 1, 2, 0, 1, 0, 0, 2, 2, 1, 0} {
		waiters = append(waiters, w.enqueue(t.Context(), clients[c], redlatch.Fair()))
	}
	locktest.Must(t, h.Unlock())
	inOrder(t, waiters)
}

func TestFairWaiterKeepsItsPlaceWithoutItsSubscription(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, first := w.hold(), w.peer()
	waiters := []<-chan locktest.Attempt{
		w.enqueue(t.Context(), first.Client, redlatch.Fair()),
		w.enqueue(t.Context(), w.direct, redlatch.Fair()),
	}
	w.until("an ask after subscribing", func() bool { return first.Subscribers() == 1 && first.Count(asks) > 1 })
	first.Reject(subscribes, loading)
	first.CutSubscribers()
	locktest.Must(t, h.Unlock())
	inOrder(t, waiters)
}

func TestOrderHoldsWhenTheLeaseRunsOutAndAWaiterLeaves(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.hold()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	leaver := w.enqueue(ctx, w.direct, redlatch.Fair())
	var waiters []<-chan locktest.Attempt
	for range 6 {
		waiters = append(waiters, w.enqueue(t.Context(), w.direct, redlatch.Fair()))
	}
	cancel()
	locktest.Is(t, locktest.Receive(t, leaver).Err, context.Canceled)
	locktest.Must(t, w.Admin().PExpire(t.Context(), name, time.Millisecond).Err())
	inOrder(t, waiters)
}

func TestNewcomerDoesNotBargePastTheQueue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.hold()
	waiter := w.enqueue(t.Context(), w.peer().Client, redlatch.Fair())
	locktest.Must(t, w.Admin().Del(t.Context(), name).Err())
	locktest.Busy(t, w.direct.Mutex(name))
	locktest.Granted(t, waiter)
}

func TestWaitersRejoinWhenAQueueKeyIsDeleted(t *testing.T) {
	t.Parallel()
	for _, keys := range [][]string{{queueKey}, {waitersKey}, {queueKey, waitersKey}} {
		for _, releaseAtOnce := range []bool{false, true} {
			t.Run(fmt.Sprint(keys, " and release at once ", releaseAtOnce), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				h := w.hold()
				done := make(chan error, 3)
				for range cap(done) {
					m := w.peer().Mutex(name)
					go func() { done <- m.Do(t.Context(), nothing) }()
				}
				w.listening(cap(done))
				equal(t, "the number deleted", w.Admin().Del(t.Context(), keys...).Val(), int64(len(keys)))
				w.until("the waiters to rejoin", func() bool {
					return releaseAtOnce || w.status().Waiters == 3 && w.Admin().ZCard(t.Context(), queueKey).Val() == 3
				})
				locktest.Must(t, h.Unlock())
				for range cap(done) {
					locktest.Must(t, locktest.Receive(t, done))
				}
				locktest.Empty(t, w.Server)
			})
		}
	}
}

func TestQueueOfDeadWaitersExpires(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.hold()
	dead := w.peer()
	w.enqueue(t.Context(), dead.Client)
	dead.Blackhole()
	w.until("only the lock to be left", func() bool { return len(locktest.Keys(t, w.Server)) == 1 })
}

func TestWaiterThatGivesUpLeavesNoPlaceOrSubscription(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, p := w.hold(), w.peer()
	ctx, cancel := context.WithCancel(t.Context())
	leaver := w.enqueue(ctx, p.Client)
	w.listening(1)
	// Left to expire, the queue would go in seconds and hide a missing withdrawal.
	asked := p.Count(asks)
	w.until("a heartbeat", func() bool { return p.Count(asks) > asked })
	cancel()
	locktest.Is(t, locktest.Receive(t, leaver).Err, context.Canceled)
	began := time.Now()
	w.until("the queue to go", func() bool { return len(locktest.Keys(t, w.Server)) == 1 })
	atMost(t, "the time for that", time.Since(began), liveness*2/3)
	w.hasNoChannels()
	locktest.Must(t, h.Unlock())
	equal(t, "Locked", w.status().Locked, false)
}
