package queue_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func (w *world) firstInQueue() string {
	w.t.Helper()
	owners, err := w.Admin().ZRange(w.t.Context(), queueKey, 0, 0).Result()
	locktest.Must(w.t, err)
	return strings.Join(owners, "")
}

func (w *world) isHeldBy(owner string) {
	w.t.Helper()
	equal(w.t, "the holder", strings.Join(w.Admin().HKeys(w.t.Context(), name).Val(), " "), owner)
}

func TestReleaseGrantsToTheFirstWaiterAndTellsOnlyThatOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := w.hold()
	var waiters []<-chan locktest.Attempt
	for range 8 {
		waiters = append(waiters, w.enqueue(t.Context(), locktest.New(t, w.Client())))
	}
	w.listening(len(waiters))
	all := w.Client().PSubscribe(t.Context(), "*")
	defer all.Close()
	_, err := all.Receive(t.Context())
	locktest.Must(t, err)

	for _, waiter := range waiters {
		next := w.firstInQueue()
		locktest.Must(t, h.Unlock())
		w.isHeldBy(next)
		h = locktest.Granted(t, waiter)
		equal(t, "the owner", h.Owner(), next)

		locktest.Must(t, w.Admin().Publish(t.Context(), "marker", "").Err())
		client, _, _ := strings.Cut(next, ":")
		for _, want := range []string{"job{job}:redlatch:grant:" + client, "marker"} {
			equal(t, "the next message's channel", locktest.Receive(t, all.Channel()).Channel, want)
		}
	}
}

func TestGrantedWaiterNeedsNoFurtherAsk(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.peer()
	// A heartbeat can fall into any one round, but not into all.
	w.until("a grant with no ask", func() bool {
		h := w.hold()
		waiter := w.enqueue(t.Context(), p.Client)
		w.listening(1)
		before := p.Count(asks)
		locktest.Must(t, h.Unlock())
		locktest.Must(t, locktest.Granted(t, waiter).Unlock())
		return p.Count(asks) == before
	})
}

func TestShortGrantIsMadeWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := w.hold()
	waiter := w.enqueue(t.Context(), w.peer().Client)
	w.listening(1)
	locktest.Must(t, h.Unlock())
	h = locktest.Granted(t, waiter)
	w.until("a full lease", func() bool { return time.Until(h.ValidUntil()) > 20*time.Second })
	locktest.Must(t, w.outlasts(h))
}

func TestDelayedGrantEndsBeforeItsKeyDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, p := w.hold(), w.peer()
	waiter := w.enqueue(t.Context(), p.Client)
	w.listening(1)
	p.Reject(testbed.HasArg("renew"), loading)
	messages := p.HoldMessages()
	locktest.Must(t, h.Unlock())
	time.Sleep(300 * time.Millisecond)
	messages.Release()
	locktest.Must(t, w.outlasts(locktest.Granted(t, waiter)))
}

func TestGrantIsConfirmedWhereTheTermsNeedIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.peer()
	granted := func(opt redlatch.Option) *redlatch.Hold {
		h := w.hold()
		waiter := w.enqueue(t.Context(), p.Client, opt)
		w.listening(1)
		locktest.Must(t, h.Unlock())
		return locktest.Granted(t, waiter)
	}

	fenced := granted(redlatch.Fenced())
	equal(t, "it has a token", fenced.Token() > 0, true)
	locktest.Must(t, fenced.Unlock())

	leased := granted(redlatch.Lease(time.Hour))
	equal(t, "it has its hour", time.Until(leased.ValidUntil()) > 58*time.Minute, true)
	locktest.Must(t, errors.Join(w.outlasts(leased), leased.Unlock()))

	granted(redlatch.MinHold(time.Hour))
	equal(t, "it is kept for its hour", w.status().LeaseLeft > 58*time.Minute, true)
}

func TestStaleGrantMessageIsNotTakenForAGrant(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, p := w.hold(), w.peer()
	waiter := w.enqueue(t.Context(), p.Client)
	w.listening(1)
	messages, undo := p.HoldMessages(), p.Reject(asks, loading)
	locktest.Must(t, h.Unlock())
	locktest.Receive(t, messages.Caught())

	h = w.hold() // once the grant has expired
	undo()
	w.listening(1)
	messages.Release()
	asked := p.Count(asks)
	w.until("two more asks", func() bool { return len(waiter) > 0 || p.Count(asks) >= asked+2 })
	equal(t, "the number of second holders", len(waiter), 0)
	locktest.Must(t, h.Unlock())
	locktest.Granted(t, waiter)
}

func TestFrozenWaiterStallsTheQueueForSecondsAndNotForALease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, frozen := w.hold(), w.peer()
	thawing := w.enqueue(t.Context(), frozen.Client)
	live := w.enqueue(t.Context(), w.peer().Client)
	w.listening(2)
	owner := w.firstInQueue()
	frozen.Blackhole()
	locktest.Must(t, h.Unlock())
	w.isHeldBy(owner)
	atMost(t, "the grant", w.status().LeaseLeft, liveness)
	h = locktest.Granted(t, live)

	// All that it missed now reaches it, the expired grant too.
	frozen.Heal()
	w.until("it to queue again", func() bool { return len(thawing) > 0 || w.status().Waiters == 1 })
	equal(t, "the number of second holders", len(thawing), 0)
	locktest.Must(t, h.Unlock())
	locktest.Granted(t, thawing)
}

// crowd queues twenty clients behind one proxy, and a live one after them.
func (w *world) crowd() (*testbed.Proxy, <-chan locktest.Attempt) {
	proxy := w.Proxy()
	for range 20 {
		locktest.Go(w.t.Context(), locktest.New(w.t, proxy.Client()).Mutex(name))
	}
	w.listening(20)
	return proxy, w.enqueue(w.t.Context(), w.direct)
}

func TestTwentySilentWaitersCostOneLivenessPeriod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := w.hold()
	proxy, live := w.crowd()
	proxy.Blackhole()
	locktest.Must(t, h.Unlock())
	locktest.Granted(t, live)
	proxy.Heal() // or each Close would wait for its withdrawal
}

func TestDisconnectedWaitersArePassedOverAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := w.hold()
	proxy, live := w.crowd()
	proxy.Refuse()
	proxy.Cut()
	w.until("Redis to notice", func() bool {
		return len(w.Admin().PubSubChannels(t.Context(), "*:grant:*").Val()) == 1
	})
	entries := w.Admin().HGetAll(t.Context(), waitersKey).Val()
	locktest.Must(t, h.Unlock())
	successor := strings.Join(w.Admin().HKeys(t.Context(), name).Val(), "")
	// One that was between subscriptions when it was cut off counts as a poller.
	if successor != locktest.Granted(t, live).Owner() && strings.Contains(entries[successor], listens) {
		t.Fatalf("the lock went to %s, which had stopped listening", successor)
	}
	proxy.Heal()
}

func TestWaiterCancelledAfterItsGrantPassesItOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, p := w.hold(), w.peer()
	ctx, cancel := context.WithCancel(t.Context())
	leaver := w.enqueue(ctx, p.Client)
	next := w.enqueue(t.Context(), w.direct)
	w.listening(2)
	owner := w.firstInQueue()
	p.HoldMessages()
	p.Reject(asks, loading)
	locktest.Must(t, h.Unlock())
	w.isHeldBy(owner)

	cancel()
	locktest.Is(t, locktest.Receive(t, leaver).Err, context.Canceled)
	locktest.Granted(t, next)
	equal(t, "it gave the grant back", p.Count(testbed.And(testbed.HasArg("release"), testbed.HasArg(owner))) > 0, true)
}

func TestWaiterCancelledAsItIsWokenStrandsNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	clients := []*redlatch.Client{w.direct, locktest.New(t, w.Client())}
	for round := range 300 {
		// The two waiters are the holder's own goroutines or another client's, in each combination.
		h := w.hold()
		ctx, cancel := context.WithCancel(t.Context())
		leaver := locktest.Go(ctx, clients[round%2].Mutex(name))
		time.Sleep(rand.N(300 * time.Microsecond))
		next := locktest.Go(t.Context(), clients[round/2%2].Mutex(name))
		time.AfterFunc(rand.N(300*time.Microsecond), cancel)
		locktest.Must(t, h.Unlock())
		if a := locktest.Receive(t, leaver); a.Err == nil {
			locktest.Must(t, a.Hold.Unlock())
		} else {
			locktest.Is(t, a.Err, context.Canceled)
		}
		locktest.Must(t, locktest.Granted(t, next).Unlock())
	}
	locktest.Empty(t, w.Server)
}

func TestReleaseIsInTheOpenWhileRedissonWaits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := w.hold()
	waiter := w.enqueue(t.Context(), w.peer().Client)
	w.listening(1)
	redisson := w.Client().Subscribe(t.Context(), openChannel)
	defer redisson.Close()
	_, err := redisson.Receive(t.Context())
	locktest.Must(t, err)
	locktest.Must(t, h.Unlock())
	equal(t, "the message", locktest.Receive(t, redisson.Channel()).Payload, "0")
	locktest.Granted(t, waiter)
}
