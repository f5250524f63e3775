package guard

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchtest"
)

// These tests are about the guard where nothing has gone wrong.

func TestNewServerCostsOneShortWaitAndFailsNoCall(t *testing.T) {
	t.Parallel()
	brief := redlatch.Wait(300 * time.Millisecond)
	for name, call := range map[string]func(context.Context, *redlatch.Client) (*redlatch.Hold, error){
		"TryLock": func(ctx context.Context, c *redlatch.Client) (*redlatch.Hold, error) {
			return c.Mutex("a").TryLock(ctx)
		},
		"Wait": func(ctx context.Context, c *redlatch.Client) (*redlatch.Hold, error) {
			return c.Semaphore("a", 2).Lock(ctx, brief)
		},
		"Upgradeable": func(ctx context.Context, c *redlatch.Client) (*redlatch.Hold, error) {
			return c.RWMutex("a").Upgradeable().Lock(ctx, brief)
		},
		"All": func(ctx context.Context, c *redlatch.Client) (*redlatch.Hold, error) {
			return redlatch.All(c.Mutex("a"), c.Mutex("b")).Lock(ctx, brief)
		},
		"Any": func(ctx context.Context, c *redlatch.Client) (*redlatch.Hold, error) {
			return redlatch.Any(c.Mutex("a"), c.Mutex("b")).Lock(ctx, brief)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testbed.StartNew(t)
			var first, second witness
			h, err := call(t.Context(), locktest.New(t, s.Client(), first.options()...))
			locktest.Must(t, err)
			if first.pauses() == 0 || first.logged("restarted or is new") != 1 || name == "Any" && h.Name() != "a" {
				t.Errorf("%d calls have waited for %q, and the log is %s", first.pauses(), h.Name(), &first.log)
			}
			acquainted(t, locktest.New(t, s.Client(), second.options()...))
			if second.pauses() > 0 {
				t.Error("the second client has waited too")
			}
		})
	}
}

func TestPauseOfOneMemberIsNotCountedAgainstAll(t *testing.T) {
	old := start(t)
	busy := lock(t, locktest.New(t, old.Client()).Mutex("b"))
	c := locktest.New(t, old.Client())
	both := redlatch.All(locktest.New(t, testbed.StartNew(t).Client()).Mutex("a"), c.Mutex("b"))
	attempt := locktest.Go(t.Context(), both, redlatch.Wait(1400*time.Millisecond))
	locktest.Queued(t, c, "b", 1)
	unlock(t, busy)
	locktest.Granted(t, attempt)
}

func TestNewQuorumFailsNoCall(t *testing.T) {
	t.Parallel()
	c := locktest.NewQuorum(t, []redis.UniversalClient{testbed.StartNew(t).Client(), testbed.StartNew(t).Client(), testbed.StartNew(t).Client()})
	_, err := c.Mutex("x").TryLock(t.Context())
	locktest.Must(t, err)
}

func TestContextBoundsAShortWaitAndIsToldWhy(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cancelOnWait := redlatch.ObserverFunc(func(context.Context, redlatch.Event) { cancel() })
	_, err := locktest.New(t, testbed.StartNew(t).Client(), redlatch.WithObserver(cancelOnWait)).Mutex("x").TryLock(ctx)
	locktest.Is(t, err, context.Canceled)
	locktest.Mentions(t, err, "restarted or is new")
}

// grantsAtOnce checks that a Client's next lock has no pause.
func grantsAtOnce(t *testing.T, c *redlatch.Client, w *witness) {
	t.Helper()
	before := w.pauses()
	if acquainted(t, c); w.pauses() > before {
		t.Errorf("the lock has waited: %s", &w.log)
	}
}

func TestNoGracePeriodWhereNothingCanHaveBeenLost(t *testing.T) {
	t.Parallel()
	t.Run("UpForALease", func(t *testing.T) {
		t.Parallel()
		s := testbed.StartNew(t)
		testbed.Eventually(t, locktest.Promptly, "the server to age", func() bool {
			time.Sleep(100 * time.Millisecond)
			return s.Admin().InfoMap(t.Context(), "server").Item("Server", "uptime_in_seconds") >= "3"
		})
		var w witness
		grantsAtOnce(t, locktest.New(t, s.Client(), w.options(redlatch.WithWatchdogLease(2*time.Second))...), &w)
	})
	t.Run("EmbeddedServer", func(t *testing.T) {
		s, err := redlatchtest.StartServer(0)
		locktest.Must(t, err)
		t.Cleanup(s.Close)
		rdb := redis.NewClient(&redis.Options{Addr: s.Addr()})
		defer rdb.Close()
		var w witness
		grantsAtOnce(t, locktest.New(t, rdb, w.options(redlatch.WithPrefix("app:"))...), &w)
		grantsAtOnce(t, redlatchtest.New(t, w.options(redlatch.WithRestartGuard(time.Minute))...), &w)
	})
	t.Run("GuardOff", func(t *testing.T) {
		s := testbed.StartNew(t)
		var w witness
		grantsAtOnce(t, locktest.New(t, s.Client(), w.options(unguarded)...), &w)
		if keys := s.Admin().Keys(t.Context(), "*").Val(); len(keys) > 0 {
			t.Errorf("%q are left", keys)
		}
	})
}

func TestRestartThatKeptEveryWriteHasNoGracePeriodUnlessTheDiskIsLost(t *testing.T) {
	s := start(t, "--appendonly", "yes", "--appendfsync", "always")
	var w witness
	c := locktest.New(t, s.Client(), w.options()...)
	h := lock(t, c.Mutex("x"))
	s.Restart()
	grantsAtOnce(t, c, &w)
	grantsAtOnce(t, locktest.New(t, s.Client(), w.options()...), &w)
	locktest.Must(t, h.Extend(t.Context(), time.Minute))

	s.RestartWithoutFiles()
	_, err := c.Mutex("y").TryLock(t.Context())
	locktest.Mentions(t, err, "restarted")
}

func TestRestartThatMayHaveLostASecondHasAGracePeriod(t *testing.T) {
	s := start(t, "--appendonly", "yes", "--appendfsync", "everysec")
	c := acquainted(t, locktest.New(t, s.Client()))
	s.Restart()
	_, err := c.Mutex("y").TryLock(t.Context())
	locktest.Mentions(t, err, "restarted")
}

func TestClientChecksOnlyWhileItHoldsAndOnceForAllItsLocks(t *testing.T) {
	s := start(t)
	p := s.Proxy()
	c := locktest.New(t, p.Client(), redlatch.WithPollOnly())
	var holds []*redlatch.Hold
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		holds = append(holds, lock(t, c.Mutex(name), anHour))
	}
	const checks = 4
	began, before := time.Now(), p.Count(testbed.Probes)
	testbed.Eventually(t, locktest.Promptly, "some checks", func() bool { return p.Count(testbed.Probes) >= before+checks })
	// One check may have been on its way already.
	if n, most := p.Count(testbed.Probes)-before, 2+int(time.Since(began)/guard.CheckEvery); n > most {
		t.Errorf("%d checks came in the time for %d", n, most)
	}

	for _, h := range holds {
		unlock(t, h)
	}
	time.Sleep(guard.CheckEvery) // One may have been under way.
	before = len(p.Commands())
	time.Sleep(3 * guard.CheckEvery)
	if sent := p.Commands()[before:]; len(sent) > 0 {
		t.Errorf("a client that holds nothing has sent %.200q", sent)
	}
}

func TestShardGrantsWhileItsMarkersSlotMoves(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	marker, _ := guard.ClusterKey("", 0)
	name := "a"
	for cluster.Owner(name) != cluster.Owner(marker) {
		name += "a"
	}
	c := locktest.New(t, cluster.Client())
	h := lock(t, c.Mutex(name))
	finish := cluster.BeginMigration(marker)
	locktest.Busy(t, locktest.New(t, cluster.Client()).Mutex(name))
	unlock(t, h)
	h = lock(t, c.Mutex(name))
	finish()
	locktest.Must(t, h.Extend(t.Context(), time.Minute))
	unlock(t, lock(t, c.Mutex("{0}lock")))
}

func TestACLThatAllowsOnlySomeNamesHasAMarkerAmongThem(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~team:job-* &* +@all")
	s.Mark("team:job-")
	h := lock(t, locktest.New(t, s.Client()).Mutex("team:job-x"), anHour)
	if markers := s.Admin().Keys(t.Context(), "team*epoch").Val(); len(markers) != 1 {
		t.Errorf("the markers are %q", markers)
	}
	do(t, s, "flushall")
	succeeds(t, h, locktest.New(t, s.Client(), redlatch.WithPrefix("team:job-")).Mutex("x"))
}

func TestMarkersKeyIsNoLockAndOtherDataThereIsLeftAlone(t *testing.T) {
	s := start(t)
	c := locktest.New(t, s.Client())
	for _, name := range []string{"redlatch:epoch", "app:redlatch:epoch", "redlatch:epoch{3}"} {
		_, err := c.Mutex(name).TryLock(t.Context())
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
	do(t, s, "set", "redlatch:epoch", "mine")
	err := locktest.Receive(t, locktest.Go(t.Context(), c.Mutex("x"))).Err
	locktest.Mentions(t, err, `"redlatch:epoch"`, "other data")
	if kept := s.Admin().Get(t.Context(), "redlatch:epoch").Val(); kept != "mine" {
		t.Errorf("the key has %q", kept)
	}
}

func TestServerThatRefusesTIMEIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~* &* +@all -time")
	for _, opts := range [][]redlatch.ClientOption{nil, {unguarded}} {
		err := locktest.Receive(t, locktest.Go(t.Context(), locktest.New(t, s.Client(), opts...).Mutex("x"))).Err
		locktest.Is(t, err, redlatch.ErrUnavailable)
		locktest.Mentions(t, err, "TIME")
		locktest.Empty(t, s)
	}
}

func TestProxyThatLacksCLIENTINFOStillServes(t *testing.T) {
	t.Parallel()
	clientInfo := testbed.And(testbed.Command("client"), testbed.HasArg("info"))
	for name, lack := range map[string]func(*testbed.Proxy){
		"Refuses": func(p *testbed.Proxy) { p.Reject(clientInfo, "ERR unknown command 'client'") },
		"HangsUp": func(p *testbed.Proxy) { p.HangUp(clientInfo) },
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t).Proxy()
			lack(p)
			var w witness
			c := locktest.New(t, p.Client(), w.options()...)
			_, err := c.Inspect(t.Context(), "x")
			locktest.Must(t, err)
			if acquainted(t, c); w.logged("refuses CLIENT INFO") != 1 {
				t.Errorf("the log is %s", &w.log)
			}
		})
	}
}

func TestRenewedHoldEndsATenthOfItsLeaseBeforeItsKey(t *testing.T) {
	s := start(t)
	c := locktest.New(t, s.Client(), redlatch.WithWatchdogLease(time.Hour))
	for name, test := range map[string]struct {
		opts  []redlatch.Option
		early bool
	}{"renewed": {nil, true}, "leased": {[]redlatch.Option{anHour}, false}, "capped": {[]redlatch.Option{redlatch.MaxHold(50 * time.Minute)}, false}} {
		h := lock(t, c.Mutex(name), test.opts...)
		if margin := s.Admin().PTTL(t.Context(), name).Val() - time.Until(h.ValidUntil()); margin > 6*time.Minute != test.early {
			t.Errorf("the %s hold ends %v before its key", name, margin)
		}
	}
}

func TestBreakRefusesWhatIsNoOwner(t *testing.T) {
	s := start(t)
	c := locktest.New(t, s.Client())
	h := lock(t, c.RWMutex("x").Writer())
	for _, owner := range []string{"mode", "", h.Owner() + ":write"} {
		_, err := c.Break(t.Context(), redlatch.Status{Name: "x", Holders: []redlatch.Holder{{Owner: owner}}})
		locktest.Is(t, err, redlatch.ErrInvalid)
	}
	locktest.Must(t, h.Extend(t.Context(), time.Minute))
}
