package recipes

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func set(t *testing.T, l *redlatch.Latch, n int64) bool {
	t.Helper()
	ok, err := l.Set(t.Context(), n)
	locktest.Must(t, err)
	return ok
}

func countDown(t *testing.T, l *redlatch.Latch) int64 {
	t.Helper()
	left, err := l.CountDown(t.Context())
	locktest.Must(t, err)
	return left
}

func wait(ctx context.Context, l *redlatch.Latch) <-chan error {
	done := make(chan error, 1)
	go func() { done <- l.Wait(ctx) }()
	return done
}

func awaitSubscribers(t *testing.T, p *testbed.Proxy, n int) {
	t.Helper()
	testbed.Eventually(t, locktest.Promptly, "the subscribers", func() bool { return p.Subscribers() == n })
}

func TestLatchCountsInRedissonsLayout(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	l := locktest.New(t, s.Client()).Latch("n")
	news := s.Admin().Subscribe(ctx, "redisson_countdownlatch__channel__{n}")
	defer news.Close()
	_, err := news.Receive(ctx)
	locktest.Must(t, err)

	equal(t, "first Set", set(t, l, 2), true)
	equal(t, "second Set", set(t, l, 9), false)
	equal(t, "stored", s.Admin().Get(ctx, "n").Val(), "2")
	for _, want := range []int64{1, 0, 0} {
		equal(t, "left", countDown(t, l), want)
	}
	equal(t, "keys at zero", s.Admin().Exists(ctx, "n").Val(), 0)
	equal(t, "message for Set", locktest.Receive(t, news.Channel()).Payload, "1")
	equal(t, "message for zero", locktest.Receive(t, news.Channel()).Payload, "0")
	for _, key := range s.Admin().Keys(ctx, "*").Val() {
		equal(t, key+" expires", s.Admin().PTTL(ctx, key).Val() > 0, true)
	}
}

func TestLatchCountsOnceWhenSentTwice(t *testing.T) {
	t.Parallel()
	p := testbed.Start(t).Proxy()
	l := locktest.New(t, p.Client()).Latch("n")
	setTwice, downTwice := p.DropReply(testbed.HasArg("set")), p.DropReply(testbed.HasArg("down"))

	equal(t, "Set", set(t, l, 5), true)
	equal(t, "left", countDown(t, l), 4)
	equal(t, "left", countDown(t, l), 3)
	equal(t, "dropped replies", setTwice.Hits()+downTwice.Hits(), 2)
}

func TestLatchWaitEndsOnlyAtZero(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	p := s.Proxy()
	l := locktest.New(t, s.Client()).Latch("n")
	set(t, l, 2)
	done := wait(t.Context(), locktest.New(t, p.Client()).Latch("n"))
	awaitSubscribers(t, p, 1)

	countDown(t, l)
	looks := p.Count(testbed.HasArg("count"))
	s.Admin().Publish(t.Context(), "redisson_countdownlatch__channel__{n}", "0") // as from another database
	testbed.Eventually(t, locktest.Promptly, "two more looks", func() bool { return p.Count(testbed.HasArg("count")) >= looks+2 })
	equal(t, "returned early", len(done), 0)

	p.Refuse()
	p.Cut()
	countDown(t, l)
	p.Heal()
	locktest.Must(t, locktest.Receive(t, done))
	awaitSubscribers(t, p, 0)
}

func TestLatchWaitEndsWithItsContextOrClient(t *testing.T) {
	t.Parallel()
	p := testbed.Start(t).Proxy()
	c := locktest.New(t, p.Client())
	l := c.Latch("n")
	locktest.Must(t, l.Wait(t.Context()))
	set(t, l, 1)

	ctx, cancel := context.WithCancel(t.Context())
	cancelled, closed := wait(ctx, l), wait(t.Context(), l)
	awaitSubscribers(t, p, 1)
	cancel()
	locktest.Is(t, locktest.Receive(t, cancelled), context.Canceled)
	locktest.Must(t, c.Close())
	locktest.Is(t, locktest.Receive(t, closed), redlatch.ErrClosed)
}

func TestLatchWorksOnACluster(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	for _, name := range []string{"n", "{tag}n"} {
		l := locktest.New(t, cluster.Client()).Latch(name)
		set(t, l, 1)
		done := wait(t.Context(), l)
		countDown(t, l)
		locktest.Must(t, locktest.Receive(t, done))
	}
}

func TestLatchRefusesBadInputAndOtherKeys(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	c := locktest.New(t, s.Client())
	_, err := c.Latch("n").Set(ctx, 0)
	locktest.Is(t, err, redlatch.ErrInvalid)
	locktest.Is(t, c.Latch("").Wait(ctx), redlatch.ErrInvalid)
	locktest.Is(t, locktest.NewQuorum(t, []redis.UniversalClient{s.Client()}).Latch("n").Wait(ctx), redlatch.ErrInvalid)

	s.Admin().Set(ctx, "text", "hello", 0)
	s.Admin().Set(ctx, "cached", "1", time.Hour)
	locktest.Lock(t, ctx, c.Mutex("mutex"))
	for _, name := range []string{"text", "cached", "mutex"} {
		_, err := c.Latch(name).CountDown(ctx)
		locktest.Is(t, err, redlatch.ErrWrongKind)
		locktest.Is(t, c.Latch(name).Wait(ctx), redlatch.ErrWrongKind)
	}
	equal(t, "keys", len(locktest.Keys(t, s)), 3)
}

func TestLatchWaitTellsALossOfDataFromZero(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	p := s.Proxy()
	l := locktest.New(t, p.Client()).Latch("l")
	for name, lose := range map[string]func(){
		"FLUSHALL":  func() { locktest.Must(t, s.Admin().FlushAll(ctx).Err()) },
		"a restart": s.Restart,
	} {
		awaitSubscribers(t, p, 0)
		set(t, l, 16)
		waited := wait(ctx, l)
		awaitSubscribers(t, p, 1)
		lose()
		if err := locktest.Receive(t, waited); !errors.Is(err, redlatch.ErrLost) {
			t.Errorf("after %s, Wait returned %v", name, err)
		}
	}
	locktest.Empty(t, s)
}
