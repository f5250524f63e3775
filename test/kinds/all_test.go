package kinds

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func mutexes(c *redlatch.Client, n int, opts ...redlatch.Option) []redlatch.Locker {
	locks := make([]redlatch.Locker, n)
	for i := range locks {
		locks[i] = c.Mutex("name:"+strconv.Itoa(i), opts...)
	}
	return locks
}

// compete has each Locker taken that many times, and checks that no two overlap.
func compete(t *testing.T, rounds int, lockers ...redlatch.Locker) {
	var inside atomic.Int32
	var wg sync.WaitGroup
	for _, l := range lockers {
		wg.Go(func() {
			for range rounds {
				err := l.Do(t.Context(), func(context.Context) error {
					if inside.Add(1) > 1 {
						t.Error("two are inside")
					}
					time.Sleep(100 * time.Microsecond)
					inside.Add(-1)
					return nil
				}, redlatch.Wait(2*locktest.Promptly))
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestAllInOppositeOrdersFinishesAcrossShards(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	if cluster.Owner("a") == cluster.Owner("b") {
		t.Fatal("both names are on one shard")
	}
	one, two := locktest.New(t, cluster.Client()), locktest.New(t, cluster.Client())
	compete(t, 500, redlatch.All(one.Mutex("a"), one.Mutex("b")), redlatch.All(two.Mutex("b"), two.Mutex("a")))
}

func TestAllInOppositeOrdersFinishesWithOneNameOnTwoServers(t *testing.T) {
	s1, s2 := start(t), testbed.Start(t)
	compete(t, 20,
		redlatch.All(connect(t, s1).Mutex("x"), connect(t, s2).Mutex("x")),
		redlatch.All(connect(t, s2).Mutex("x"), connect(t, s1).Mutex("x")))
}

func TestAllFinishesOnASlowLink(t *testing.T) {
	s := start(t)
	p := s.Proxy()
	p.SetLatency(100 * time.Millisecond)
	var lockers []redlatch.Locker
	for range 4 {
		locks := mutexes(locktest.New(t, p.Client()), 3)
		lockers = append(lockers, redlatch.All(locks...))
	}
	compete(t, 3, lockers...)
}

func TestAllYieldsToACallerWhoNestsInAnotherOrder(t *testing.T) {
	s := start(t)
	c, other := connect(t, s), connect(t, s)
	second := locktest.Lock(t, t.Context(), other.Mutex("b"))
	both := locktest.Go(t.Context(), redlatch.All(c.Mutex("a"), c.Mutex("b")))
	locktest.Queued(t, c, "b", 1)
	first := locktest.Lock(t, second.Context(), other.Mutex("a"))
	unlock(t, first, second)
	unlock(t, locktest.Granted(t, both))
}

func TestFailedAllHoldsNothing(t *testing.T) {
	s := start(t)
	locks := mutexes(connect(t, s), 3)
	for busy := range locks {
		for _, attempt := range []func() error{
			func() error { _, err := redlatch.All(locks...).TryLock(t.Context()); return err },
			func() error {
				_, err := redlatch.All(locks...).Lock(t.Context(), redlatch.Wait(400*time.Millisecond), redlatch.MinHold(time.Hour))
				return err
			},
			func() error {
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				defer cancel()
				_, err := redlatch.All(locks...).Lock(ctx)
				return err
			},
		} {
			h := locktest.Lock(t, t.Context(), locks[busy])
			if attempt() == nil {
				t.Fatalf("All was granted while member %d was taken", busy)
			}
			others := slices.Delete(slices.Clone(locks), busy, busy+1)
			unlock(t, locktest.Lock(t, t.Context(), redlatch.All(others...)), h)
		}
	}
	locktest.Empty(t, s)
}

func TestAllStopsAtAMemberThatCanNeverBeHad(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	h := locktest.Lock(t, t.Context(), c.Mutex("a"))
	locktest.Must(t, s.Admin().RPush(t.Context(), "c", "data").Err())
	_, err := redlatch.All(c.Mutex("a"), c.Mutex("b"), c.Mutex("c")).Lock(t.Context(), redlatch.Wait(locktest.Promptly))
	locktest.Is(t, err, redlatch.ErrWrongKind)
	unlock(t, locktest.Lock(t, t.Context(), c.Mutex("b")), h)
}

func TestAllTakesAnyKindsOfAnyClients(t *testing.T) {
	s1, s2 := start(t), testbed.Start(t)
	one, two := connect(t, s1), connect(t, s2)
	quorum := locktest.NewQuorum(t, []redis.UniversalClient{s1.Client(), s2.Client()})
	members := []redlatch.Locker{
		two.Mutex("fenced", redlatch.Fenced()), one.Mutex("fair", redlatch.Fair()), one.RWMutex("read").Reader(),
		two.RWMutex("write").Writer(), one.Semaphore("permits", 3).Permits(2), quorum.Mutex("quorum"),
	}
	h := locktest.Lock(t, t.Context(), redlatch.All(members[0], redlatch.All(members[1:]...), members[0]))
	if got := h.Members(); len(got) != len(members) || got[0].Token() == 0 {
		t.Fatalf("got %d members, the first with token %d", len(got), got[0].Token())
	}
	members[2] = one.RWMutex("read").Writer()
	for _, m := range members {
		locktest.Busy(t, m)
	}
	nested := locktest.Lock(t, h.Context(), members[0])
	if nested.Depth() != 2 || nested.Token() != h.Members()[0].Token() {
		t.Fatalf("re-entering a member gave depth %d and token %d", nested.Depth(), nested.Token())
	}
	unlock(t, nested, h)
	unlock(t, locktest.Lock(t, t.Context(), redlatch.All(members...)))
}

func TestLosingOneMemberEndsTheHoldAndKeepsTheRestUntilUnlock(t *testing.T) {
	s1, s2 := start(t), testbed.Start(t)
	kept := connect(t, s1).Mutex("a")
	c, sever := severable(t, s2, shortLease)
	h := locktest.Lock(t, t.Context(), redlatch.All(kept, c.Mutex("b")))
	sever()
	locktest.Lock(t, t.Context(), connect(t, s2).Mutex("b"))
	locktest.Is(t, context.Cause(h.Context()), redlatch.ErrLost)
	locktest.Busy(t, kept)
	locktest.Is(t, h.Unlock(), redlatch.ErrLost)
	locktest.Empty(t, s1)
}

func TestAllRetakesAMemberThatIsLostWhileItWaits(t *testing.T) {
	s := start(t)
	p := s.Proxy()
	quick, slow := connect(t, s), locktest.New(t, p.Client())
	gate := p.HoldReply(scripts)
	both := locktest.Go(t.Context(), redlatch.All(quick.Mutex("a", redlatch.Lease(lease)), slow.Mutex("b")))
	testbed.Eventually(t, locktest.Promptly, "both to be granted", func() bool {
		return s.Admin().Exists(t.Context(), "a", "b").Val() == 2
	})
	other := connect(t, s)
	stolen := locktest.Go(t.Context(), other.Mutex("a"))
	locktest.Queued(t, other, "a", 1)
	_, err := other.ForceUnlock(t.Context(), "a")
	locktest.Must(t, err)
	thief := locktest.Granted(t, stolen)
	waitsFor(t, both, lease/5) // A member that has been held for a hundredth of its lease is refreshed, which finds the loss.
	gate.Release()
	waitsFor(t, both, 300*time.Millisecond)
	unlock(t, thief)
	unlock(t, locktest.Granted(t, both))
}

func TestReadOutlivesAWriteTakenThroughAll(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	rw := c.RWMutex("x")
	write := locktest.Lock(t, t.Context(), redlatch.All(rw.Writer(), c.Mutex("y")))
	read := locktest.Lock(t, write.Context(), rw.Reader())
	unlock(t, write)
	unlock(t, locktest.Lock(t, t.Context(), rw.Reader()))
	locktest.Busy(t, rw.Writer())
	locktest.Must(t, context.Cause(read.Context()))
	unlock(t, read)
}

func TestThousandFreeNamesTakeFewRoundTrips(t *testing.T) {
	s := start(t)
	p := s.Proxy()
	c := locktest.New(t, p.Client())
	unlock(t, locktest.Lock(t, t.Context(), c.Mutex("warm")))
	p.SetLatency(20 * time.Millisecond)
	before := p.RoundTrips()
	h := locktest.Lock(t, t.Context(), redlatch.All(mutexes(c, 1000)...))
	if n := len(locktest.Keys(t, s)); n != 1000 {
		t.Fatalf("%d names are taken", n)
	}
	unlock(t, h)
	// These include the handshakes of new connections.
	trips := p.RoundTrips() - before
	if t.Logf("%d round trips to lock and unlock", trips); trips > 100 {
		t.Fail()
	}
	locktest.Empty(t, s)
}

func TestImpossibleAllIsInvalid(t *testing.T) {
	s := start(t)
	c := connect(t, s)
	for what, l := range map[string]redlatch.Locker{
		"nothing":          redlatch.All(),
		"nil":              redlatch.All(c.Mutex("x"), nil),
		"a bad member":     redlatch.All(c.Mutex("x"), c.Mutex("")),
		"read and write":   redlatch.All(c.RWMutex("x").Reader(), c.RWMutex("x").Writer()),
		"permits twice":    redlatch.All(c.Semaphore("x", 2), c.Semaphore("x", 2)),
		"too many members": redlatch.All(mutexes(c, 10_001)...),
	} {
		t.Run(what, func(t *testing.T) {
			_, err := l.TryLock(t.Context())
			locktest.Is(t, err, redlatch.ErrInvalid)
		})
	}
}
