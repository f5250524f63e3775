package guard

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchvalkey"
	"github.com/redlatch/redlatch/test/valkeybed"
)

// A site is a deployment whose primary for the hash tag {x} can be restarted empty.
type site struct {
	goRedis  func() redis.UniversalClient
	valkeyGo valkey.ClientOption
	restart  func()
	options  []redlatch.ClientOption
}

func siteOf(s *testbed.Server, opts ...redlatch.ClientOption) site {
	return site{func() redis.UniversalClient { return s.Client() }, valkeybed.Like(s.Client()), s.Restart, opts}
}

var aclBlock = regexp.MustCompile("(?s)## ACL users.*?```text\n(.*?)```")

var sites = map[string]func(*testing.T) site{
	"OneServer": func(t *testing.T) site { return siteOf(testbed.Start(t)) },
	"ManualsACL": func(t *testing.T) site {
		page, err := os.ReadFile("../../docs/deployment.md")
		locktest.Must(t, err)
		// The manual's patterns for readers, tokens and the fair queue are for names without a hash tag.
		s := testbed.StartACL(t, "app", "secret", string(aclBlock.FindSubmatch(page)[1]), "~redisson_lock_token:app:* ~redisson_lock_queue:app:* &redisson_rwlock:app:*")
		s.Mark("app:")
		return siteOf(s, redlatch.WithPrefix("app:"))
	},
	"Sentinel": func(t *testing.T) site {
		s := testbed.StartSentinel(t)
		return site{
			goRedis: func() redis.UniversalClient { return s.Client() }, restart: s.Primary.Restart,
			valkeyGo: valkey.ClientOption{InitAddress: s.Addrs, Sentinel: valkey.SentinelOption{MasterSet: s.Name}},
		}
	},
	"Cluster": func(t *testing.T) site {
		c := testbed.StartCluster(t, 0)
		return site{
			goRedis: func() redis.UniversalClient { return c.Client() }, restart: c.Owner("{x}").Restart,
			valkeyGo: valkey.ClientOption{InitAddress: c.Addrs},
			// A node refuses all calls for two seconds after its start.
			options: []redlatch.ClientOption{redlatch.WithWatchdogLease(2 * lease)},
		}
	},
}

func (s site) connect(t *testing.T, onValkeyGo bool, opts ...redlatch.ClientOption) *redlatch.Client {
	opts = append(append(opts, shortLease), s.options...)
	if !onValkeyGo {
		return locktest.New(t, s.goRedis(), opts...)
	}
	c, err := redlatchvalkey.New(valkeybed.New(t, s.valkeyGo), opts...)
	return closedOnCleanup(t, c, err)
}

// A contest is one hold, and how a rival asks for its lock.
type contest struct {
	hold  *redlatch.Hold
	rival func(*redlatch.Client) redlatch.Locker
}

// holdEveryKind takes a lock of each kind, under names that begin with stem.
func holdEveryKind(t *testing.T, c *redlatch.Client, stem string) []contest {
	mutex := func(name string, opts ...redlatch.Option) func(*redlatch.Client) redlatch.Locker {
		return func(c *redlatch.Client) redlatch.Locker { return c.Mutex(stem+name, opts...) }
	}
	writer := func(name string) func(*redlatch.Client) redlatch.Locker {
		return func(c *redlatch.Client) redlatch.Locker { return c.RWMutex(stem + name).Writer() }
	}
	permits := func(c *redlatch.Client) redlatch.Locker { return c.Semaphore(stem+"permits", 3).Permits(2) }
	return []contest{
		{lock(t, c.Mutex(stem+"mutex")), mutex("mutex")},
		{lock(t, c.Mutex(stem+"leased"), anHour, redlatch.Fenced()), mutex("leased", redlatch.Fenced(), redlatch.Fair())},
		{lock(t, c.RWMutex(stem+"read").Reader()), writer("read")},
		{lock(t, c.RWMutex(stem+"write").Writer(), redlatch.Fenced()), writer("write")},
		{lock(t, c.RWMutex(stem+"upgradeable").Upgradeable()), writer("upgradeable")},
		{lock(t, permits(c)), permits},
	}
}

// On each site one holder is on each Redis client, and so is one rival that has waited since before the restart.
func TestWorkOutlivesAnEmptyRestart(t *testing.T) {
	t.Parallel()
	for name, start := range sites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, ctx := start(t), t.Context()
			var w witness
			var contests []contest
			var waiters []<-chan locktest.Attempt
			for i, stem := range []string{"{x}a:", "{x}b:"} {
				known := s.connect(t, i == 0)
				for _, c := range holdEveryKind(t, s.connect(t, i == 1, w.options()...), stem) {
					contests, waiters = append(contests, c), append(waiters, locktest.Go(ctx, c.rival(known)))
				}
				locktest.Queued(t, known, stem+"permits", 1)
			}
			term, err := s.connect(t, false, w.options()...).Election("{x}leader").Campaign(ctx, "first")
			locktest.Must(t, err)
			locktest.Must(t, term.SetValue(ctx, "second"))
			token := term.Token()

			s.restart()
			w.awaitReclaims(t, len(contests)+1)
			if n := w.logged("lock reclaimed"); n != len(contests)+1 {
				t.Errorf("%d reclaims are in the log", n)
			}
			newcomer := s.connect(t, false)
			for _, c := range contests {
				testbed.Eventually(t, 2*locktest.Promptly, "the grace period to end", func() bool {
					_, err := c.rival(newcomer).TryLock(ctx)
					if err == nil {
						t.Fatalf("%s has two holders", c.hold.Name())
					}
					time.Sleep(20 * time.Millisecond)
					return errors.Is(err, redlatch.ErrBusy)
				})
			}
			leader, err := newcomer.Election("{x}leader").Leader(ctx)
			if locktest.Must(t, errors.Join(err, term.Err())); leader.Token != token || leader.Value != "second" {
				t.Errorf("the leader is %+v, and had token %d", leader, token)
			}

			for i, c := range contests {
				if len(waiters[i]) > 0 {
					t.Fatalf("the waiter for %s has returned %v", c.hold.Name(), (<-waiters[i]).Err)
				}
				unlock(t, c.hold)
				if next := locktest.Granted(t, waiters[i]); next.Token() != 0 && next.Token() <= c.hold.Token() {
					t.Errorf("token %d follows %d", next.Token(), c.hold.Token())
				}
			}
		})
	}
}

// A grant that comes in memory or by message does not name the server's process, which a reclaim must know.
func TestHoldsThatWereHandedOverOutliveAnEmptyRestart(t *testing.T) {
	s, ctx := start(t), t.Context()
	var w witness
	c, other := locktest.New(t, s.Client(), w.options()...), locktest.New(t, s.Client())
	var holds []*redlatch.Hold
	for _, from := range []*redlatch.Client{c, other} {
		for _, opts := range [][]redlatch.Option{nil, {redlatch.Fair()}, {redlatch.Fenced()}} {
			name := strconv.Itoa(len(holds))
			waits := w.count(isWait)
			first := lock(t, from.Mutex(name), opts...)
			next := locktest.Go(ctx, c.Mutex(name), opts...)
			testbed.Eventually(t, locktest.Promptly, "the call to wait", func() bool { return w.count(isWait) > waits })
			unlock(t, first)
			holds = append(holds, locktest.Granted(t, next))
		}
	}
	s.Restart()
	w.awaitReclaims(t, len(holds))
	for _, h := range holds {
		unlock(t, h)
	}
}

// behind returns a Client behind a proxy, and a function that restarts the server and keeps that Client from
// reaching it until it calls what comes back.
func behind(t *testing.T, s *testbed.Server, opts ...redlatch.ClientOption) (*redlatch.Client, func() (heal func())) {
	p := s.Relay()
	return locktest.New(t, p.Client(), opts...), func() func() {
		sever(p)
		s.Restart()
		return p.Heal
	}
}

func TestAskThatMeetsTheNewProcessFirstGivesItsKeyAndItsTokenBack(t *testing.T) {
	s := start(t)
	var w witness
	holder, restart := behind(t, s, w.options()...)
	h := lock(t, holder.Mutex("x"), redlatch.Fenced())
	rival := acquainted(t, locktest.New(t, s.Client()))
	heal := restart()
	// With the script loaded, nothing keeps the rival's ask from running.
	unlock(t, lock(t, locktest.New(t, s.Client(), unguarded).Mutex("other"), redlatch.Fenced()))

	_, err := rival.Mutex("x").TryLock(t.Context(), redlatch.Fenced())
	locktest.Is(t, err, redlatch.ErrUnavailable)
	locktest.Mentions(t, err, "restarted", "will grant locks again in", "appendfsync always")
	if s.Admin().InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_del") == "" {
		t.Fatal("the rival has had no token to give back, so this tests nothing")
	}
	heal()
	w.awaitReclaims(t, 1)
	if counter, _ := s.Admin().Get(t.Context(), "redisson_lock_token:{x}").Int64(); counter != h.Token() {
		t.Errorf("the counter is %d, and the token %d", counter, h.Token())
	}
}

func TestHolderThatIsCutOffHearsBeforeARivalThatKnewTheServerGetsIn(t *testing.T) {
	s := start(t)
	holder, restart := behind(t, s, shortLease)
	h := lock(t, holder.Mutex("x"))
	rival := acquainted(t, locktest.New(t, s.Client(), shortLease))
	restart()
	succeeds(t, h, rival.Mutex("x"))
}

func TestNodeThatRestartsAtAnotherAddressHasALongGracePeriod(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	rival := acquainted(t, locktest.New(t, cluster.Client()))
	cluster.Owner("{x}").RestartElsewhere()
	testbed.Eventually(t, 2*locktest.Promptly, "the node to serve", func() bool {
		_, err := rival.Mutex("{x}job").TryLock(t.Context())
		if err == nil {
			t.Fatal("the lock has been granted")
		}
		return strings.Contains(err.Error(), "restarted")
	})
}

func TestPermitsAreReclaimedWhicheverLimitComesBackFirst(t *testing.T) {
	s := start(t)
	var early, late witness
	first, restart := behind(t, s, early.options()...)
	lock(t, first.Semaphore("x", 1, redlatch.Resizable()))
	lock(t, locktest.New(t, s.Client(), late.options()...).Semaphore("x", 3, redlatch.Resizable()))
	heal := restart()
	late.awaitReclaims(t, 1)
	heal()
	early.awaitReclaims(t, 1)
}

func TestRestartGuardCoversAHolderThatIsCutOffFromANewRival(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *testbed.Server){
		"Restart": func(_ *testing.T, s *testbed.Server) { s.Restart() },
		"Flush":   func(t *testing.T, s *testbed.Server) { do(t, s, "flushall") },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			p := s.Relay()
			h := lock(t, locktest.New(t, p.Client(), shortLease).Mutex("x"))
			sever(p)
			lose(t, s)
			rival := locktest.New(t, s.Client(), redlatch.WithRestartGuard(lease)).Mutex("x")
			_, err := rival.TryLock(t.Context())
			locktest.Is(t, err, redlatch.ErrUnavailable)
			succeeds(t, h, rival)
		})
	}
}

func TestNothingIsReclaimedOnceSomebodyMayHaveHadTheLock(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*testing.T, *testbed.Server){
		"TheGracePeriodIsOver": func(t *testing.T, s *testbed.Server) {
			unlock(t, lock(t, locktest.New(t, s.Client()).Mutex("x")))
		},
		"AClientWithNoGuardHolds": func(t *testing.T, s *testbed.Server) {
			lock(t, locktest.New(t, s.Client(), unguarded).Mutex("x"))
		},
		"AHigherTokenIsOut": func(t *testing.T, s *testbed.Server) {
			unlock(t, lock(t, locktest.New(t, s.Client(), unguarded).Mutex("x"), redlatch.Fenced()))
		},
		"ItHasBeenFlushed": func(t *testing.T, s *testbed.Server) { do(t, s, "flushall") },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			holder, restart := behind(t, s)
			h := lock(t, holder.Mutex("x"), redlatch.Fenced(), anHour)
			heal := restart()
			meanwhile(t, s)
			heal()
			locktest.Receive(t, h.Done())
			locktest.Is(t, h.Err(), redlatch.ErrLost)
		})
	}
}

func TestBreakAfterAReclaimIsNotUndone(t *testing.T) {
	s := start(t)
	var w witness
	h := lock(t, locktest.New(t, s.Client(), w.options()...).Mutex("x"))
	s.Restart()
	w.awaitReclaims(t, 1)
	operator := locktest.New(t, s.Client())
	status, err := operator.Inspect(t.Context(), "x")
	if locktest.Must(t, err); status.Grace < locktest.Promptly || !status.Locked {
		t.Fatalf("the status is %+v", status)
	}
	_, err = operator.Break(t.Context(), status)
	locktest.Must(t, err)
	locktest.Is(t, h.Extend(t.Context(), time.Hour), redlatch.ErrLost)
}

func TestUpgradeIsLostInARestartAndItsReadIsNot(t *testing.T) {
	s := start(t)
	var w witness
	rw := locktest.New(t, s.Client(), w.options()...).RWMutex("x")
	read := lock(t, rw.Upgradeable())
	write := locktest.Lock(t, read.Context(), rw.Writer())
	s.Restart()
	locktest.Receive(t, write.Done())
	locktest.Is(t, write.Unlock(), redlatch.ErrLost)
	locktest.Must(t, read.Extend(t.Context(), time.Minute))
}

func TestSnapshotsEarlierExpiryIsPutRight(t *testing.T) {
	s := start(t)
	h := lock(t, locktest.New(t, s.Client()).Mutex("x"), redlatch.Lease(time.Minute))
	do(t, s, "save")
	locktest.Must(t, h.Extend(t.Context(), time.Hour))
	s.RestartFromLastSnapshot()
	testbed.Eventually(t, locktest.Promptly, "the key to last as long as the hold", func() bool {
		return s.Admin().PTTL(t.Context(), "x").Val() >= time.Until(h.ValidUntil())
	})
	locktest.Must(t, h.Err())
}

func TestSnapshotThatBringsBackAnotherOwnerEndsTheHold(t *testing.T) {
	s := start(t)
	earlier := lock(t, locktest.New(t, s.Client()).Mutex("x"), anHour)
	do(t, s, "save")
	unlock(t, earlier)
	h := lock(t, locktest.New(t, s.Client()).Mutex("x"), anHour)
	s.RestartFromLastSnapshot()
	locktest.Receive(t, h.Done())
	locktest.Mentions(t, context.Cause(h.Context()), "restarted", "could not be reclaimed")
}

func TestQuorumHasOneHolderWhicheverNodesRestart(t *testing.T) {
	t.Parallel()
	servers := []*testbed.Server{testbed.Start(t), testbed.Start(t), testbed.Start(t)}
	connect := func() *redlatch.Client {
		return locktest.NewQuorum(t, []redis.UniversalClient{servers[0].Client(), servers[1].Client(), servers[2].Client()}, shortLease)
	}
	h := lock(t, connect().Mutex("x"), anHour, redlatch.Fenced())
	locktest.OnEveryNode(t, servers, "x")
	servers[0].Restart()
	locktest.OnEveryNode(t, servers, "x")
	locktest.Must(t, h.Err())

	// The restored node stays up. The call that restored it may not have its answer yet, and go-redis
	// would send that call again after a restart, which would give the holder a majority.
	servers[1].Kill()
	servers[2].Kill()
	servers[1].Restart()
	servers[2].Restart()
	if next := succeeds(t, h, connect().Mutex("x", redlatch.Fenced())); next.Token() <= h.Token() {
		t.Errorf("token %d follows %d", next.Token(), h.Token())
	}
}

func TestWithoutINFOAHolderIsToldBeforeARivalGetsIn(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~* &* +@all -info")
	h := lock(t, locktest.New(t, s.Client()).Mutex("x"), anHour)
	s.Restart()
	h = succeeds(t, h, locktest.New(t, s.Client()).Mutex("x", anHour))
	do(t, s, "flushall")
	succeeds(t, h, locktest.New(t, s.Client()).Mutex("x"))
}
