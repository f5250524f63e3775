package mutex_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

const month = 30 * 24 * time.Hour

func nodes(clients ...redis.UniversalClient) []redis.UniversalClient { return clients }

func TestOddNamesWorkFromQueueToRelease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, odd := range []string{
		"{user:7}:cart", "a{b}c{d}", "}{a}", "{{a}}", "sync:{}", "sync:{", "sync:}", "{", "}a{", "{}{a}",
		`it's "quoted" \`, "]] return 1 --", "nul\x00byte", "\xff\xfe",
		"two words", "line\r\nbreak", "\x1b[2J", "%s%d%", "*?[a]", "注文", "mode", "0", strings.Repeat("n", 1024),
	} {
		first := locktest.Lock(t, t.Context(), w.b.Mutex(odd))
		equal(t, fmt.Sprintf("the count under key %q", odd), w.Admin().HGet(t.Context(), odd, first.Owner()).Val(), "1")
		_, err := w.a.Mutex(odd).TryLock(t.Context())
		locktest.Is(t, err, redlatch.ErrBusy)
		if strings.ContainsAny(err.Error(), "\x00\x1b\r\n") || len(err.Error()) > 300 {
			t.Fatalf("error %q is unfit for a terminal", err)
		}
		waiter := locktest.Go(t.Context(), w.a.Mutex(odd))
		locktest.Queued(t, w.b, odd, 1)
		equal(t, "the list", fmt.Sprint(list(t, w.b, "")), fmt.Sprint([]string{odd}))
		locktest.Must(t, first.Unlock())
		locktest.Must(t, locktest.Granted(t, waiter).Unlock())
		locktest.Empty(t, w.Server)
	}
}

func TestNameAndItsBracedFormAreDifferentLocks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bare := locktest.Lock(t, t.Context(), w.b.Mutex("x"))
	locktest.Lock(t, t.Context(), w.b.Mutex("{x}"))
	waiter := locktest.Go(t.Context(), w.a.Mutex("{x}"))
	locktest.Queued(t, w.b, "{x}", 1)
	locktest.Must(t, bare.Unlock())
	locktest.Lock(t, t.Context(), w.b.Mutex("x"), redlatch.Wait(0))
	equal(t, "the number of early returns", len(waiter), 0)
}

func TestBadNamesAreRefusedUpFront(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := len(w.proxy.Commands())
	for bad, cause := range map[string]string{
		"": "1 to 1024 bytes", strings.Repeat("n", 1025): "not 1025",
		"x{x}:redlatch:queue": "redlatch:",
	} {
		m := w.a.Mutex(bad)
		_, try := m.TryLock(t.Context())
		_, isLocked := m.IsLocked(t.Context())
		_, inspect := w.a.Inspect(t.Context(), bad)
		_, force := w.a.ForceUnlock(t.Context(), bad)
		_, breaking := w.a.Break(t.Context(), redlatch.Status{Name: bad})
		for _, err := range []error{m.Do(t.Context(), nothing), try, isLocked, inspect, force, breaking} {
			locktest.Is(t, err, redlatch.ErrInvalid)
			locktest.Mentions(t, err, cause)
		}
	}
	equal(t, "the number of requests", len(w.proxy.Commands()), before)
}

func TestBadOptionsAreRefusedUpFront(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := len(w.proxy.Commands())
	for cause, opts := range map[string][]redlatch.Option{
		"Wait(-1s)":           {redlatch.Wait(-time.Second)},
		"Lease(0s)":           {redlatch.Lease(0)},
		"Lease(30ns)":         {redlatch.Lease(30), redlatch.Wait(0)},
		"Lease(9.999999ms)":   {redlatch.Lease(10*time.Millisecond - 1)},
		"Lease(720h0m1s)":     {redlatch.Lease(month + time.Second)},
		"MaxHold(-1s)":        {redlatch.MaxHold(-time.Second)},
		"MinHold(721h0m0s)":   {redlatch.MinHold(month + time.Hour)},
		"Watchdog(0s)":        {redlatch.Watchdog(0)},
		"Watchdog(9ms)":       {redlatch.Watchdog(9 * time.Millisecond), redlatch.Lease(time.Second)},
		"Watchdog(720h0m1s)":  {redlatch.Watchdog(month + time.Second)},
		"longer than MaxHold": {redlatch.Lease(time.Hour), redlatch.MaxHold(time.Minute)},
		"nil":                 {nil},
	} {
		onLock := w.a.Mutex(name, opts...).Do(t.Context(), nothing)
		onCall := w.a.Mutex(name).Do(t.Context(), nothing, opts...)
		for _, err := range []error{onLock, onCall} {
			locktest.Is(t, err, redlatch.ErrInvalid)
			locktest.Mentions(t, err, name, cause)
		}
	}
	locktest.Is(t, w.a.Mutex(name).Do(t.Context(), nil), redlatch.ErrInvalid)
	equal(t, "the number of requests", len(w.proxy.Commands()), before)
}

func TestExtendOutsideTheLimitsIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	for _, d := range []time.Duration{-time.Second, 0, month + 1} {
		locktest.Is(t, h.Extend(t.Context(), d), redlatch.ErrInvalid)
	}
	w.stores(h, 1)
}

func TestLeasesAtTheLimitsWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	isLost(t, locktest.Lock(t, t.Context(), w.b.Mutex(name), redlatch.Lease(10*time.Millisecond)))
	locktest.Lock(t, t.Context(), w.b.Mutex(name), redlatch.Lease(month))
	between(t, "the TTL", w.ttl(name), month-time.Minute, month)
}

func TestBadClientOptionsAreRefused(t *testing.T) {
	t.Parallel()
	rdb := testbed.Start(t).Client()
	for cause, opt := range map[string]redlatch.ClientOption{
		"WithWatchdogLease(1ms)":      redlatch.WithWatchdogLease(time.Millisecond),
		"WithWatchdogLease(721h0m0s)": redlatch.WithWatchdogLease(month + time.Hour),
		"WithPrefix":                  redlatch.WithPrefix(strings.Repeat("p", 1025)),
		"WithReplicas(-1, 1s)":        redlatch.WithReplicas(-1, time.Second),
		"WithReplicas(1, 0s)":         redlatch.WithReplicas(1, 0),
		"WithRestartGuard(-1s)":       redlatch.WithRestartGuard(-time.Second),
		"WithRestartGuard(1ms)":       redlatch.WithRestartGuard(time.Millisecond),
		"nil":                         nil,
	} {
		_, err := redlatch.New(rdb, opt)
		locktest.Is(t, err, redlatch.ErrInvalid)
		locktest.Mentions(t, err, cause)
	}
}

func TestRedisClientsThatCannotKeepALockAreRefused(t *testing.T) {
	t.Parallel()
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"only": testbed.Start(t).Addr}})
	defer ring.Close()
	for _, c := range []struct {
		rdb   redis.UniversalClient
		cause string
	}{
		{nil, "nil"}, {(*redis.Client)(nil), "nil"}, {(*redis.ClusterClient)(nil), "nil"},
		{ring, "two holders"},
	} {
		_, err := redlatch.New(c.rdb)
		locktest.Is(t, err, redlatch.ErrInvalid)
		locktest.Mentions(t, err, c.cause)
	}
}

func TestNamingALockDoesNoIO(t *testing.T) {
	t.Parallel()
	proxy := testbed.Start(t).Proxy()
	c := locktest.New(t, proxy.Client(), redlatch.WithLogger(nil), redlatch.WithObserver(nil))
	c.Mutex(name, redlatch.Fenced())
	locktest.Must(t, c.Close())
	equal(t, "the number of requests", len(proxy.Commands()), 0)
}

func TestRefusedLoginEndsABlockingLockAndHidesThePassword(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "right-secret", "~*", "+@all")
	c := locktest.New(t, s.Client(func(o *redis.Options) { o.Password = "wrong-secret" }))
	err := locktest.Receive(t, locktest.Go(t.Context(), c.Mutex(name))).Err
	locktest.Is(t, err, redlatch.ErrUnavailable)
	locktest.Mentions(t, err, name, "WRONGPASS")
	equal(t, "the error shows a password", strings.Contains(err.Error(), "secret"), false)
}

func TestClosedRedisClientEndsABlockingLock(t *testing.T) {
	t.Parallel()
	rdb := testbed.Start(t).Client()
	locktest.Must(t, rdb.Close())
	err := locktest.Receive(t, locktest.Go(t.Context(), locktest.New(t, rdb).Mutex(name))).Err
	locktest.Is(t, err, redlatch.ErrUnavailable)
	equal(t, "the error wraps its cause", errors.Is(err, redis.ErrClosed), true)
}
