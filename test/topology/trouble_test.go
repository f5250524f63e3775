package topology

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about troubles that pass, and about errors that name their cause.

// A trouble turns away every call through a proxy, until it is undone.
type trouble func(p *testbed.Proxy) (undo func())

func answering(reply string) trouble {
	return func(p *testbed.Proxy) func() { return p.Reject(scripts, reply) }
}

var troubles = map[string]trouble{
	"Loading":    answering("LOADING Redis is loading the dataset in memory"),
	"BusyScript": answering("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."),
	"ReadOnly":   answering("READONLY You can't write against a read only replica."),
	"MasterDown": answering("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'."),
	"NoReplicas": answering("NOREPLICAS Not enough good replicas to write."),
	"FailedSave": answering("MISCONF Redis is configured to save RDB snapshots. Commands that may modify the data set are disabled."),
	"Full":       answering("OOM command not allowed when used memory > 'maxmemory'."),
	"ProxyError": answering("upstream failure"),
	"HangsUp":    func(p *testbed.Proxy) func() { return p.HangUp(scripts).Undo },
	"StaleSecret": func(p *testbed.Proxy) func() {
		defer p.Cut()
		return p.Reject(testbed.Command("hello", "auth"), "WRONGPASS invalid username-password pair or user is disabled.")
	},
}

func TestEveryLongCallComesThroughAPassingTrouble(t *testing.T) {
	t.Parallel()
	for name, strike := range troubles {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, ctx := testbed.StartACL(t, "app", "secret", "~* &* +@all"), t.Context()
			p := s.Proxy()
			var log journal
			c, other := locktest.New(t, p.Client(), log.option()), locktest.New(t, s.Client())

			kept := locktest.Lock(t, ctx, c.Mutex("kept"))
			released := locktest.Lock(t, ctx, c.Mutex("released"), redlatch.Lease(time.Hour))
			taken := locktest.Lock(t, ctx, other.Mutex("taken"))
			term, err := other.Election("election").Campaign(ctx, "other")
			locktest.Must(t, err)
			_, err = other.Latch("latch").Set(ctx, 1)
			locktest.Must(t, err)

			calls := map[string]func() error{
				"Lock": func() error { return c.Mutex("taken").Do(ctx, func(context.Context) error { return nil }) },
				"All": func() error {
					return redlatch.All(c.Mutex("free"), c.Mutex("taken")).Do(ctx, func(context.Context) error { return nil })
				},
				"Latch.Wait": func() error { return c.Latch("latch").Wait(ctx) },
				"Campaign": func() error {
					_, err := c.Election("election").Campaign(ctx, "winner")
					return err
				},
				"Follow": func() error {
					for leader, err := range c.Election("election").Follow(ctx) {
						if err == nil && leader.Value == "winner" {
							return nil
						}
					}
					return errors.New("it ended")
				},
			}
			undo := strike(p)
			results := make(map[string]chan error)
			for name, call := range calls {
				result := make(chan error, 1)
				results[name] = result
				go func() { result <- call() }()
			}
			locktest.Is(t, released.Unlock(), redlatch.ErrUnavailable)
			locktest.Is(t, kept.Extend(ctx, time.Hour), redlatch.ErrUnavailable)
			testbed.Eventually(t, locktest.Promptly, "the outage to be logged", func() bool { return log.says("waiting through an outage") })
			undo()

			unlock(t, taken)
			locktest.Must(t, term.Resign())
			_, err = other.Latch("latch").CountDown(ctx)
			locktest.Must(t, err)
			for name, result := range results {
				if err := locktest.Receive(t, result); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
			cycle(t, other.Mutex("released"))
			locktest.Must(t, kept.Extend(ctx, time.Hour))
		})
	}
}

func TestReleaseOutlastsAStalePasswordButAWrongOneEndsAWait(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~* &* +@all")
	p := s.Relay()
	var password atomic.Value
	provided := func(o *redis.Options) {
		o.CredentialsProvider = func() (string, string) { return "app", password.Load().(string) }
	}
	password.Store("secret")
	h := locktest.Lock(t, t.Context(), locktest.New(t, p.Client(provided)).Mutex("x"), redlatch.Lease(time.Hour))

	password.Store("stale")
	p.Cut()
	locktest.Mentions(t, h.Unlock(), "WRONGPASS")
	refused(t, locktest.New(t, p.Client(provided)).Mutex("y"), "WRONGPASS")
	password.Store("secret")
	locktest.Empty(t, s)
}

func TestWaitThatItsContextEndsTellsOfTheLastObstacle(t *testing.T) {
	r := replicated(t)
	primary, replica := locktest.New(t, r.Primary.Client()), locktest.New(t, r.Replica.Client())
	locktest.Lock(t, t.Context(), primary.Mutex("held"))
	_, err := primary.Latch("latch").Set(t.Context(), 3)
	locktest.Must(t, err)
	lock := func(l redlatch.Locker) func(context.Context) error {
		return func(ctx context.Context) error { return l.Do(ctx, func(context.Context) error { return nil }) }
	}
	for name, test := range map[string]struct {
		wait     func(context.Context) error
		obstacle string
	}{
		"Replica": {lock(replica.Mutex("x")), "the server is a replica"},
		"Holder":  {lock(primary.Mutex("held")), "held by"},
		"All":     {lock(redlatch.All(primary.Mutex("free"), primary.Mutex("held"))), "held by"},
		"Latch":   {primary.Latch("latch").Wait, "the count is 3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), lease)
			defer cancel()
			err := test.wait(ctx)
			locktest.Is(t, err, context.DeadlineExceeded)
			locktest.Mentions(t, err, test.obstacle)
			if errors.Is(err, redlatch.ErrBusy) || errors.Is(err, redlatch.ErrUnavailable) {
				t.Errorf("%v matches more than the context's error", err)
			}
		})
	}
}

func TestReadTimeoutBelowAReplicasDistanceIsNamed(t *testing.T) {
	r := replicated(t)
	r.Link.SetLatency(900 * time.Millisecond)
	rdb := r.Primary.Client(func(o *redis.Options) { o.ReadTimeout = 200 * time.Millisecond })
	_, err := locktest.New(t, rdb).Mutex("x").TryLock(t.Context())
	locktest.Mentions(t, err, "ReadTimeout")
}

// block uses up n connections of rdb's main pool.
func block(t *testing.T, s *testbed.Server, rdb *redis.Client, n int) {
	for range n {
		go rdb.BLPop(t.Context(), 0, "list")
	}
	awaitBlocked(t, s, n)
}

func TestPoolThatHasNoConnectionLeftIsNamed(t *testing.T) {
	t.Parallel()
	for _, timeout := range []time.Duration{50 * time.Millisecond, time.Minute} {
		t.Run(timeout.String(), func(t *testing.T) {
			t.Parallel()
			s := testbed.Start(t)
			rdb := s.Client(func(o *redis.Options) { o.PoolSize, o.PoolTimeout = 3, timeout }, withOnePool)
			h := locktest.Lock(t, t.Context(), locktest.New(t, rdb, shortLease).Mutex("x"))
			block(t, s, rdb, 3)
			locktest.Receive(t, h.Done())
			locktest.Mentions(t, h.Err(), "PoolSize")
		})
	}
}

func TestServerAtItsLimitOfClientsIsNamedAsALikelyCause(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	configure(t, s, "maxclients", "1")
	m := locktest.New(t, s.Client()).Mutex("x")
	unavailable(t, m, "maxclients")
	waiter := locktest.Go(t.Context(), m)
	configure(t, s, "maxclients", "100")
	locktest.Granted(t, waiter)
}
