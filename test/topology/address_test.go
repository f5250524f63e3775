package topology

import (
	"errors"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about an address that leads to another server than it did.

var notBlocked = regexp.MustCompile(`(?m)^id=(\d+) .* flags=N `)

// keepTwoConnections closes rdb's connections to s, but for one in each of
// go-redis's two pools. Those are busy until giveBack, and then the next to be used.
func keepTwoConnections(t *testing.T, rdb *redis.Client, s *testbed.Server) (giveBack func()) {
	ctx := t.Context()
	var blocked sync.WaitGroup
	blocked.Go(func() { rdb.BLPop(ctx, time.Minute, "list") })
	blocked.Go(func() {
		_, _ = rdb.Pipelined(ctx, func(p redis.Pipeliner) error { return p.BLPop(ctx, time.Minute, "list").Err() })
	})
	awaitBlocked(t, s, 2)
	for _, conn := range notBlocked.FindAllStringSubmatch(s.Admin().ClientList(ctx).Val(), -1) {
		locktest.Must(t, s.Admin().ClientKillByFilter(ctx, "id", conn[1]).Err())
	}
	return func() {
		locktest.Must(t, s.Admin().RPush(ctx, "list", 1, 2).Err())
		blocked.Wait()
	}
}

func TestOldPrimaryBehindAMovedAddressIsNotBelieved(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(t *testing.T, c *redlatch.Client, h *redlatch.Hold, ticket string) error{
		"Grant": func(t *testing.T, c *redlatch.Client, _ *redlatch.Hold, _ string) error {
			_, err := c.Mutex("job").TryLock(t.Context())
			return err
		},
		"Renewal": func(t *testing.T, _ *redlatch.Client, h *redlatch.Hold, _ string) error {
			return h.Extend(t.Context(), time.Hour)
		},
		"Transfer": func(t *testing.T, _ *redlatch.Client, h *redlatch.Hold, _ string) error {
			_, err := h.Transfer(t.Context())
			return err
		},
		"Resume": func(t *testing.T, c *redlatch.Client, _ *redlatch.Hold, ticket string) error {
			_, err := c.Resume(t.Context(), ticket)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := replicated(t)
			address := r.Primary.Relay()
			rdb := address.Client(func(o *redis.Options) { o.ReadTimeout = time.Minute })
			// The guard's checks would race with the call for the connection to the old primary.
			a := locktest.New(t, rdb, redlatch.WithWatchdogLease(10*time.Minute), redlatch.WithRestartGuard(0))
			held := locktest.Lock(t, t.Context(), a.Mutex("held"))
			ticket, err := locktest.Lock(t, t.Context(), a.Mutex("passed")).Transfer(t.Context())
			locktest.Must(t, err)

			giveBack := keepTwoConnections(t, rdb, r.Primary)
			r.Link.Refuse()
			r.Link.Cut()
			r.Promote()
			address.MoveTo(r.Replica)
			locktest.Lock(t, t.Context(), locktest.New(t, address.Client()).Mutex("job"))
			// A learns of the new primary, which needs no acknowledgement.
			testbed.Eventually(t, locktest.Promptly, "a grant by the new primary", func() bool {
				h, err := a.Mutex("other").TryLock(t.Context())
				return err == nil && h.Unlock() == nil
			})

			giveBack()
			locktest.Is(t, call(t, a, held, ticket), redlatch.ErrNotReplicated)
			testbed.Eventually(t, locktest.Promptly, "A to leave the old primary", func() bool {
				_, err := a.Mutex("job").TryLock(t.Context())
				if err == nil {
					t.Fatal("the lock has two holders")
				}
				return errors.Is(err, redlatch.ErrBusy)
			})
		})
	}
}

func TestClientThatNeverSawTheReplicaDoesNotBelieveTheOldPrimary(t *testing.T) {
	r := replicated(t)
	r.Link.Refuse()
	r.Link.Cut()
	r.Promote()
	locktest.Lock(t, t.Context(), locktest.New(t, r.Replica.Client()).Mutex("job"))
	notReplicated(t, locktest.New(t, r.Primary.Client()).Mutex("job"))
}

func TestOldPrimaryIsNotBelievedWhereWAITIsRefused(t *testing.T) {
	r := replicated(t)
	p := r.Primary.Proxy()
	p.Reject(waits, "ERR unknown command 'wait'")
	m := locktest.New(t, p.Client()).Mutex("x")
	cycle(t, m)
	r.Promote()
	testbed.Eventually(t, locktest.Promptly, "the old primary to miss its replica", func() bool {
		return r.Primary.Admin().InfoMap(t.Context(), "replication").Item("Replication", "connected_slaves") == "0"
	})
	notReplicated(t, m)
}

func TestPromotedPrimaryWhoseOwnReplicaHasTakenOverIsNotBelieved(t *testing.T) {
	r := replicated(t)
	r.Promote()
	r.Rejoin()
	r.Link.Refuse()
	r.Link.Cut()
	r.Promote()
	locktest.Lock(t, t.Context(), locktest.New(t, r.Replica.Client(), redlatch.WithReplicas(0, 0)).Mutex("job"))
	notReplicated(t, locktest.New(t, r.Primary.Client()).Mutex("job"))
}

// To a client that has not met it before, such a server looks like that of the test above.
func TestPrimaryThatIsPromotedASecondTimeNeedsNoAcknowledgement(t *testing.T) {
	t.Parallel()
	s := testbed.StartSentinel(t)
	m := locktest.New(t, s.Primary.Client()).Mutex("x")
	cycle(t, m)
	s.Failover()
	s.Primary.Kill()
	locktest.Must(t, s.Replica.Admin().Do(t.Context(), "replicaof", "no", "one").Err())
	cycle(t, m)
}

func TestFirstCallToAnotherPrimaryWithReplicasIsAcknowledged(t *testing.T) {
	r := replicated(t)
	address := testbed.Start(t).Relay()
	// To the guard this would be a restart.
	m := locktest.New(t, address.Client(), redlatch.WithRestartGuard(0)).Mutex("x")
	cycle(t, m)
	r.Link.Blackhole()
	address.MoveTo(r.Primary)
	address.Cut()
	notReplicated(t, m)
}

func TestCallFollowsAnAddressAwayFromADemotedPrimary(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(*testing.T, *redlatch.Client) error{
		"TryLock": func(t *testing.T, c *redlatch.Client) error {
			_, err := c.Mutex("free").TryLock(t.Context())
			return err
		},
		"CountDown": func(t *testing.T, c *redlatch.Client) error {
			left, err := c.Latch("latch").CountDown(t.Context())
			if err == nil && left != 4 {
				t.Errorf("%d of 5 are left", left)
			}
			return err
		},
		"SetLatch": func(t *testing.T, c *redlatch.Client) error {
			_, err := c.Latch("new").Set(t.Context(), 1)
			return err
		},
		"ForceUnlock": func(t *testing.T, c *redlatch.Client) error {
			broken, err := c.ForceUnlock(t.Context(), "held")
			if err == nil && !broken {
				t.Error("the lock was not broken")
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := replicated(t)
			address := r.Primary.Relay()
			c := locktest.New(t, address.Client())
			_, err := c.Latch("latch").Set(t.Context(), 5)
			locktest.Must(t, err)
			locktest.Lock(t, t.Context(), c.Mutex("held"), redlatch.Lease(time.Hour))
			r.Promote()
			follow(t, r.Primary, r.Replica)
			address.MoveTo(r.Replica)
			// The old primary follows the new one, which must not find it half attached.
			testbed.Eventually(t, locktest.Promptly, "the old primary to catch up", func() bool {
				return r.Replica.Admin().Wait(t.Context(), 1, time.Second).Val() == 1
			})
			locktest.Must(t, call(t, c))
		})
	}
}

func TestRetiredReplicaIsNamedWithTheWayOut(t *testing.T) {
	r := replicated(t)
	m := locktest.New(t, r.Primary.Client()).Mutex("x")
	cycle(t, m)
	r.Replica.Kill()
	_, err := m.TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrNotReplicated)
	locktest.Mentions(t, err, "WithReplicas")
	cycle(t, locktest.New(t, r.Primary.Client(), redlatch.WithReplicas(0, 0)).Mutex("x"))
}

// No call meets the former primary here, so only the replication id in a read's INFO shows the move.
func TestSubscriptionFollowsAnAddressThatOnlyReadsHaveFollowed(t *testing.T) {
	r := replicated(t)
	address := r.Primary.Relay()
	c := locktest.New(t, address.Client(), redlatch.WithRestartGuard(0))
	go func() {
		for range c.Election("{x}").Follow(t.Context()) { //nolint:errcheck // The failover may cause errors, and only the subscription matters.
			continue
		}
	}()
	awaitSubscribers(t, r.Primary, mutexChannel("{x}"), 1)
	swapRoles(t, r)
	address.MoveTo(r.Primary)
	locktest.Must(t, r.Replica.Admin().ClientKillByFilter(t.Context(), "type", "normal").Err())
	awaitSubscribers(t, r.Primary, mutexChannel("{x}"), 1)
}
