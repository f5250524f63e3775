package topology

import (
	"context"
	"regexp"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about messages that go astray, or mean nothing.

var connectionID = regexp.MustCompile(`^id=\d+`)

func TestLatchWithAHashTagLeavesItsShardsSubscriberAlone(t *testing.T) {
	cluster, ctx := clustered(t, 0), t.Context()
	holder, c := locktest.New(t, cluster.Client()), locktest.New(t, cluster.Client())
	const mutex, latch = "{job9}:lock", "{job9}:done"
	locktest.Lock(t, ctx, holder.Mutex(mutex))
	locktest.Go(ctx, c.Mutex(mutex))
	listeningOnOwner(t, cluster, mutex)
	owner := cluster.Owner(mutex).Admin()
	subscriber := func() string {
		list, err := owner.Do(ctx, "client", "list", "type", "pubsub").Text()
		locktest.Must(t, err)
		return connectionID.FindString(list)
	}
	before := subscriber()

	_, err := holder.Latch(latch).Set(ctx, 1)
	locktest.Must(t, err)
	done := make(chan error, 1)
	go func() { done <- c.Latch(latch).Wait(ctx) }()
	testbed.Eventually(t, locktest.Promptly, "the latch's waiter to subscribe on its own shard", func() bool {
		return len(owner.PubSubChannels(ctx, latch+"*").Val())+len(owner.PubSubShardChannels(ctx, latch+"*").Val()) > 0
	})
	if now := subscriber(); now != before {
		t.Errorf("the subscriber's connection was %s, and is %s", before, now)
	}
	_, err = holder.Latch(latch).CountDown(ctx)
	locktest.Must(t, err)
	locktest.Must(t, locktest.Receive(t, done))
}

func TestNamesakeInAnotherDatabaseDoesNotMakeAWaiterSpin(t *testing.T) {
	t.Parallel()
	use := func(l redlatch.Locker) error {
		return l.Do(context.Background(), func(context.Context) error { return nil })
	}
	lock := func(c *redlatch.Client) error { return use(c.Mutex("x")) }
	hold := func(t *testing.T, c *redlatch.Client) { locktest.Lock(t, t.Context(), c.Mutex("x")) }
	for name, test := range map[string]struct {
		occupy func(*testing.T, *redlatch.Client)
		wait   func(context.Context, *redlatch.Client)
		use    func(*redlatch.Client) error
	}{
		"Mutex":  {hold, func(ctx context.Context, c *redlatch.Client) { _, _ = c.Mutex("x").Lock(ctx) }, lock},
		"Writer": {hold, func(ctx context.Context, c *redlatch.Client) { _, _ = c.RWMutex("x").Writer().Lock(ctx) }, func(c *redlatch.Client) error { return use(c.RWMutex("x").Reader()) }},
		"Follow": {hold, func(ctx context.Context, c *redlatch.Client) {
			for _, err := range c.Election("x").Follow(ctx) {
				if err != nil {
					return
				}
			}
		}, lock},
		"Latch": {
			func(t *testing.T, c *redlatch.Client) {
				_, err := c.Latch("x").Set(t.Context(), 1)
				locktest.Must(t, err)
			},
			func(ctx context.Context, c *redlatch.Client) { _ = c.Latch("x").Wait(ctx) },
			func(c *redlatch.Client) error {
				_, _ = c.Latch("x").Set(context.Background(), 1)
				_, err := c.Latch("x").CountDown(context.Background())
				return err
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.Start(t)
			p := s.Proxy()
			test.occupy(t, locktest.New(t, s.Client()))
			go test.wait(t.Context(), locktest.New(t, p.Client()))
			testbed.Eventually(t, locktest.Promptly, "the waiter to subscribe", func() bool { return p.Subscribers() == 1 })

			namesake := locktest.New(t, s.Client(func(o *redis.Options) { o.DB = 1 }))
			began, before := time.Now(), p.Count(scripts)
			for range 400 {
				locktest.Must(t, test.use(namesake))
			}
			// The first few come while the waiter finds out that messages mean nothing.
			if n, most := p.Count(scripts)-before, 15+int(11*time.Since(began).Seconds()); n > most {
				t.Errorf("the waiter sent %d scripts, want %d at most", n, most)
			}
		})
	}
}
