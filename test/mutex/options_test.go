package mutex_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

const tokenKey = "redisson_lock_token:{" + name + "}"

func TestWaitGivesUpAsBusy(t *testing.T) {
	t.Parallel()
	const wait = 1300 * time.Millisecond
	w := newWorld(t)
	locktest.Lock(t, t.Context(), w.b.Mutex(name))
	m := w.a.Mutex(name, redlatch.Wait(wait))
	for _, take := range []func(context.Context, ...redlatch.Option) (*redlatch.Hold, error){m.Lock, m.TryLock} {
		began := time.Now()
		_, err := take(t.Context())
		locktest.Is(t, err, redlatch.ErrBusy)
		between(t, "the wait", time.Since(began), wait, locktest.Promptly)
	}
}

func TestWaitDoesNotBoundTheWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name), redlatch.Wait(time.Second))
	staysHeld(t, h, 1200*time.Millisecond)
	locktest.Must(t, h.Context().Err())
}

func TestCallsOptionWinsOverTheLocksForThatCallOnly(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name, redlatch.Lease(time.Hour))
	h := locktest.Lock(t, t.Context(), m, redlatch.Lease(time.Minute))
	between(t, "the call's TTL", w.ttl(name), 45*time.Second, time.Minute)
	locktest.Must(t, h.Unlock())
	locktest.Lock(t, t.Context(), m)
	between(t, "the lock's TTL", w.ttl(name), 59*time.Minute, time.Hour)
}

func TestNoReentryFailsWithErrDeadlock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name, redlatch.NoReentry())
	h := locktest.Lock(t, t.Context(), m)
	err := m.Do(h.Context(), nothing)
	locktest.Is(t, err, redlatch.ErrDeadlock)
	locktest.Mentions(t, err, name)
	w.stores(h, 1)
}

func TestMaxHoldMakesAStuckHolderLetGo(t *testing.T) {
	t.Parallel()
	for _, lease := range []time.Duration{shortLease, time.Minute} {
		t.Run(fmt.Sprint("with a watchdog lease of ", lease), func(t *testing.T) {
			t.Parallel()
			const limit = shortLease * 5 / 4
			w := newWorld(t, redlatch.WithWatchdogLease(lease))
			began := time.Now()
			h := locktest.Lock(t, t.Context(), w.a.Mutex(name), redlatch.MaxHold(limit))
			isLost(t, h)
			between(t, "the time held", time.Since(began), limit, locktest.Promptly)
			locktest.Mentions(t, h.Err(), "MaxHold")
			locktest.Lock(t, t.Context(), w.b.Mutex(name))
		})
	}
}

func TestMaxHoldCoversNestedHolds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	outer := locktest.Lock(t, t.Context(), m, redlatch.MaxHold(shortLease))
	watched := locktest.Lock(t, outer.Context(), m)
	leased := locktest.Lock(t, watched.Context(), m, redlatch.Lease(time.Hour))
	isLost(t, leased)
	isLost(t, outer)
	locktest.Lock(t, t.Context(), w.b.Mutex(name))
}

func TestMinHoldKeepsTheLockAfterUnlock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	began := time.Now()
	locktest.Must(t, w.a.Mutex(name).Do(t.Context(), nothing, redlatch.MinHold(shortLease)))
	locktest.Lock(t, t.Context(), w.a.Mutex(name))
	between(t, "the time kept", time.Since(began), shortLease, locktest.Promptly)
}

func TestMinHoldOutlastsTheLeaseOfACrashedHolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(time.Second))
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name), redlatch.MinHold(time.Hour))
	w.proxy.Blackhole()
	isLost(t, h)
	between(t, "the TTL", w.ttl(name), 59*time.Minute, time.Hour)
}

func TestMinHoldThatHasPassedKeepsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name), redlatch.MinHold(10*time.Millisecond))
	staysHeld(t, h, 10*time.Millisecond)
	locktest.Must(t, h.Unlock())
	w.isFree()
}

func TestMinHoldOfANestedHoldKeepsTheLock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	m := w.a.Mutex(name)
	locktest.Must(t, m.Do(t.Context(), func(ctx context.Context) error {
		return m.Do(ctx, nothing, redlatch.MinHold(time.Hour))
	}))
	between(t, "the TTL", w.ttl(name), 59*time.Minute, time.Hour)
}

func TestFencedTokenRisesWithEachHoldAndNotOnReentry(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var last int64
	for _, c := range []*redlatch.Client{w.a, w.b, w.a} {
		m := c.Mutex(name, redlatch.Fenced())
		h := locktest.Lock(t, t.Context(), m)
		if h.Token() <= last {
			t.Fatalf("token %d follows %d", h.Token(), last)
		}
		last = h.Token()
		inner := locktest.Lock(t, h.Context(), m)
		equal(t, "the nested token", inner.Token(), last)
		locktest.Must(t, inner.Unlock())
		locktest.Must(t, h.Unlock())
	}
	between(t, "the counter's TTL", w.ttl(tokenKey), time.Minute, 24*time.Hour)
}

func TestUnfencedHoldHasNoTokenAndCannotGetOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	equal(t, "Token", h.Token(), 0)
	locktest.Is(t, w.a.Mutex(name).Do(h.Context(), nothing, redlatch.Fenced()), redlatch.ErrInvalid)
}

func TestPermanentTokensHaveNoTTLAndAreNeverGivenOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithPermanentTokens())
	for _, c := range []*redlatch.Client{w.a, w.b} {
		locktest.Must(t, c.Mutex(name).Do(t.Context(), nothing, redlatch.Fenced()))
		equal(t, "the counter's PTTL", w.ttl(tokenKey), -1)
	}
}

func TestPrefixGoesBeforeTheKeyAndNotTheName(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithPrefix("shop:"))
	locktest.Lock(t, t.Context(), w.a.Mutex(name))
	w.isFree()
	locktest.Busy(t, w.b.Mutex("shop:"+name))
	status, err := w.a.Inspect(t.Context(), name)
	locktest.Must(t, err)
	equal(t, "the name", status.Name, name)
	equal(t, "Locked", status.Locked, true)
}

func TestRequiredReplicaThatIsMissingMeansNoHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithReplicas(1, 50*time.Millisecond))
	_, err := w.a.Mutex(name).TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrNotReplicated)
	locktest.Mentions(t, err, name, "0 of 1")
	locktest.Empty(t, w.Server)
}

func TestReplicaAcknowledgesUnlessThatIsTurnedOff(t *testing.T) {
	t.Parallel()
	pair := testbed.StartReplicated(t)
	proxy := pair.Primary.Proxy()
	waits := testbed.Command("wait")
	locktest.Lock(t, t.Context(), locktest.New(t, proxy.Client(), redlatch.WithReplicas(0, 0)).Mutex("off"))
	equal(t, "the number of WAITs", proxy.Count(waits), 0)
	locktest.Lock(t, t.Context(), locktest.New(t, proxy.Client()).Mutex("on"))
	equal(t, "a WAIT was sent", proxy.Count(waits) > 0, true)
	equal(t, "the replica's copies", pair.Replica.Admin().Exists(t.Context(), "on").Val(), 1)
}

func TestRestartGuardKeepsAYoungNodeFromGranting(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t)
	c := locktest.NewQuorum(t, nodes(s.Client()), redlatch.WithRestartGuard(time.Hour))
	_, err := c.Mutex(name).TryLock(t.Context())
	locktest.Is(t, err, redlatch.ErrUnavailable)
	locktest.Mentions(t, err, "restarted")
}
