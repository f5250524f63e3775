package queue_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// heartbeats is the most asks that a listening waiter may have sent since began.
func heartbeats(began time.Time) int { return 4 + int(time.Since(began)/(750*time.Millisecond)) }

func TestNoSubscriberConnectionIsOpenedWithoutContention(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.hold()
	p := w.peer()
	together(t, 20, func(i int) error { return p.Mutex(fmt.Sprint(i)).Do(t.Context(), nothing) })
	locktest.Busy(t, p.Mutex(name))
	equal(t, "the number of SUBSCRIBEs", p.Count(subscribes), 0)
}

func TestSubscriberConnectionClosesOnceContentionEnds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, p := w.hold(), w.peer()
	waiter := w.enqueue(t.Context(), p.Client)
	w.listening(1)
	locktest.Must(t, h.Unlock())
	locktest.Must(t, locktest.Granted(t, waiter).Unlock())
	w.until("the subscriber to go, though the lock is in use", func() bool {
		locktest.Must(t, p.Mutex(name).Do(t.Context(), nothing))
		return p.Subscribers() == 0
	})
}

func TestWaiterAcquiresWhateverBecomesOfItsSubscription(t *testing.T) {
	t.Parallel()
	for what, strike := range map[string]func(*testbed.Proxy) int{
		"not yet live": nil, "cut": (*testbed.Proxy).CutSubscribers, "silent": (*testbed.Proxy).SilenceSubscribers,
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			h, p := w.hold(), w.peer()
			if strike == nil {
				p.HoldRequest(subscribes)
			}
			// A second wait keeps the need for a connection alive.
			locktest.Lock(t, t.Context(), w.direct.Mutex("other"))
			locktest.Go(t.Context(), p.Mutex("other"))
			waiter := w.enqueue(t.Context(), p.Client)
			if strike != nil {
				w.listening(1)
				equal(t, "the number of subscribers struck", strike(p.Proxy), 1)
			}
			locktest.Must(t, h.Unlock())
			locktest.Granted(t, waiter)
			w.until("a new connection", func() bool {
				subscribed := p.Count(testbed.And(subscribes, testbed.HasArg("redisson_lock__channel:{other}")))
				return p.Subscribers() == 1 && (subscribed > 1 || strike == nil)
			})
		})
	}
}

func TestLostMessageIsCoveredByTheNextAsk(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, p := w.hold(), w.peer()
	waiter := w.enqueue(t.Context(), p.Client)
	w.listening(1)
	owner := w.firstInQueue()
	messages := p.HoldMessages()
	locktest.Must(t, h.Unlock())
	locktest.Receive(t, messages.Caught())
	equal(t, "the owner", locktest.Granted(t, waiter).Owner(), owner)
}

func TestRedissonsMessageWakesAWaiterAtOnce(t *testing.T) {
	t.Parallel()
	const messages = 20
	w := newWorld(t)
	w.hold()
	p := w.peer()
	w.enqueue(t.Context(), p.Client)
	w.listening(1)
	began := time.Now()
	for range messages {
		asked := p.Count(asks)
		locktest.Must(t, w.Admin().Publish(t.Context(), openChannel, 0).Err())
		w.until("an ask", func() bool { return p.Count(asks) > asked })
	}
	atMost(t, "the number of asks that heartbeats explain", heartbeats(began), messages-1)
}

func TestWaiterAsksAboutOnceASecond(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.hold()
	p := w.peer()
	w.enqueue(t.Context(), p.Client)
	w.listening(1)
	began, before := time.Now(), p.Count(asks)
	w.until("five more asks", func() bool { return p.Count(asks) >= before+5 })
	atMost(t, "the number of asks", p.Count(asks)-before, heartbeats(began)-2)
}

func TestWaiterDoesNotSpinInAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	p := w.peer()
	undo := p.Reject(asks, "BUSY Redis is busy running a script")
	began := time.Now()
	waiter := locktest.Go(t.Context(), p.Mutex(name))
	time.Sleep(2 * time.Second)
	atMost(t, "the number of asks", p.Count(asks), 3*heartbeats(began))
	undo()
	locktest.Granted(t, waiter)
}

func TestWaiterSleepsNoLongerThanTheHoldersLease(t *testing.T) {
	t.Parallel()
	const crashes = 20
	w := newWorld(t)
	began := time.Now()
	for range crashes {
		locktest.Lock(t, t.Context(), w.direct.Mutex(name), redlatch.Lease(100*time.Millisecond))
	}
	// Waiting for the heartbeat would take about a second each time.
	atMost(t, "the time taken", time.Since(began), crashes*time.Second/2)
}

func TestPollOnlyWaiterNeverSubscribesAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h, p := w.hold(), w.peer(redlatch.WithPollOnly())
	began := time.Now()
	waiters := []<-chan locktest.Attempt{w.enqueue(t.Context(), p.Client), w.enqueue(t.Context(), w.direct)}
	w.until("ten polls", func() bool { return p.Count(asks) >= 10 })
	atMost(t, "the number of polls", p.Count(asks), 3*heartbeats(began))
	locktest.Must(t, h.Unlock())
	inOrder(t, waiters)
	equal(t, "the number of SUBSCRIBEs", p.Count(subscribes), 0)
}

func TestWaitersPollWherePubSubIsRefusedAndTheLogSaysSoOnce(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~*", "+@all")
	logged := make(logLines, 100)
	w := &world{Server: s, t: t, direct: locktest.New(t, s.Client())}
	p := w.peer(redlatch.WithLogger(slog.New(slog.NewTextHandler(logged, nil))))
	for round := range 3 {
		h := w.hold()
		waiter := w.enqueue(t.Context(), p.Client)
		if round == 0 {
			equal(t, "the log mentions pub/sub", strings.Contains(locktest.Receive(t, logged), "pub/sub"), true)
		}
		locktest.Must(t, h.Unlock())
		locktest.Must(t, locktest.Granted(t, waiter).Unlock())
	}
	equal(t, "the number of further lines", len(logged), 0)
}

type logLines chan string

func (c logLines) Write(line []byte) (int, error) {
	c <- string(line)
	return len(line), nil
}

// It is not parallel, because its load would starve the waiters of other tests.
func TestThousandsOfWaitsShareOneConnectionAndLeaveNoChannel(t *testing.T) {
	const names = 2000
	w := newWorld(t)
	observer, waiting := waits()
	p := w.peer(observer)
	holds := make([]*redlatch.Hold, names)
	together(t, names, func(i int) (err error) {
		holds[i], err = w.direct.Mutex(fmt.Sprint(i)).Lock(t.Context())
		return err
	})

	var failed atomic.Bool
	p.Reject(testbed.And(subscribes, func(testbed.Request) bool { return !failed.Swap(true) }), "ERR try again")
	half, cancel := context.WithCancel(t.Context())
	defer cancel()
	contexts, waiters := []context.Context{t.Context(), half}, make([]<-chan locktest.Attempt, names)
	for i := range waiters {
		waiters[i] = locktest.Go(contexts[i%2], p.Mutex(fmt.Sprint(i)))
	}
	for range names {
		locktest.Receive(t, waiting)
	}
	w.until("every name to be subscribed on one connection", func() bool {
		return len(w.Admin().PubSubChannels(t.Context(), "redisson_lock__channel:*").Val()) == names && p.Subscribers() == 1
	})
	equal(t, "a SUBSCRIBE failed", failed.Load(), true)
	atMost(t, "the number of connections", p.Connections(), 32)

	cancel()
	for i := 1; i < names; i += 2 {
		locktest.Is(t, locktest.Receive(t, waiters[i]).Err, context.Canceled)
	}
	together(t, names, func(i int) error { return holds[i].Unlock() })
	for i := 0; i < names; i += 2 {
		holds[i] = locktest.Granted(t, waiters[i])
	}
	together(t, names/2, func(i int) error { return holds[2*i].Unlock() })
	w.hasNoChannels()
	locktest.Empty(t, w.Server)
}
