package mutex_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

func inspect(t *testing.T, c *redlatch.Client) redlatch.Status {
	t.Helper()
	status, err := c.Inspect(t.Context(), name)
	locktest.Must(t, err)
	return status
}

// list returns the sorted names that List yields.
func list(t *testing.T, c *redlatch.Client, pattern string, opts ...redlatch.ListOption) []string {
	t.Helper()
	var names []string
	for status, err := range c.List(t.Context(), pattern, opts...) {
		locktest.Must(t, err)
		names = append(names, status.Name)
	}
	slices.Sort(names)
	return names
}

// listError returns the error that ends a List.
func listError(ctx context.Context, c *redlatch.Client, opts ...redlatch.ListOption) (err error) {
	for _, err = range c.List(ctx, "", opts...) {
	}
	return err
}

func TestInspectShowsHolderCountLeaseAndWaiters(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	equal(t, "a free lock", fmt.Sprint(inspect(t, w.b)), fmt.Sprint(redlatch.Status{Name: name}))
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	locktest.Lock(t, h.Context(), w.a.Mutex(name))
	locktest.Go(t.Context(), w.b.Mutex(name))
	locktest.Queued(t, w.b, name, 1)

	status := inspect(t, w.b)
	equal(t, "Locked", status.Locked, true)
	equal(t, "Kind", status.Kind, redlatch.KindMutex)
	between(t, "LeaseLeft", status.LeaseLeft, 15*time.Second, 30*time.Second)
	host, err := os.Hostname()
	locktest.Must(t, err)
	equal(t, "the number of holders", len(status.Holders), 1)
	equal(t, "the holder", status.Holders[0],
		redlatch.Holder{Owner: h.Owner(), Host: host, PID: os.Getpid(), Count: 2, LeaseLeft: status.LeaseLeft, Since: status.Holders[0].Since,
			State: redlatch.StateRunning, Renewed: status.Holders[0].Renewed})
}

func TestInspectShowsAStrangersOwnerQuoted(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	owner := javaOwner + "\x1b[2J"
	w.do("hset", name, owner, 3)
	w.do("pexpire", name, 30_000)
	status := inspect(t, w.a)
	equal(t, "the holder", status.Holders[0], redlatch.Holder{Owner: owner, Count: 3, LeaseLeft: status.LeaseLeft})
	equal(t, "its String", status.Holders[0].String(), strconv.Quote(owner))
}

func TestIsLockedSeesAnybodysHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	check := func(want bool) {
		t.Helper()
		locked, err := w.a.Mutex(name).IsLocked(t.Context())
		locktest.Must(t, err)
		equal(t, "IsLocked", locked, want)
	}
	h := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	check(true)
	locktest.Must(t, h.Unlock())
	check(false)
}

func TestForceUnlockPassesTheLockToTheWaiter(t *testing.T) {
	t.Parallel()
	w := newWorld(t, redlatch.WithWatchdogLease(shortLease))
	h := locktest.Lock(t, t.Context(), w.a.Mutex(name))
	locktest.Lock(t, h.Context(), w.a.Mutex(name))
	waiter := locktest.Go(t.Context(), w.b.Mutex(name))
	locktest.Queued(t, w.b, name, 1)
	broke, err := w.b.ForceUnlock(t.Context(), name)
	locktest.Must(t, err)
	equal(t, "ForceUnlock", broke, true)
	next := locktest.Granted(t, waiter)
	isLost(t, h)
	w.stores(next, 1)
}

func TestForceUnlockBreaksRedissonsAndKeptLocksOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.lockAsRedisson("java", 2)
	locktest.Must(t, w.b.Mutex("kept").Do(t.Context(), nothing, redlatch.MinHold(time.Hour)))
	for _, lock := range []string{"java", "kept"} {
		for _, want := range []bool{true, false} {
			broke, err := w.a.ForceUnlock(t.Context(), lock)
			locktest.Must(t, err)
			equal(t, "ForceUnlock of "+lock, broke, want)
		}
	}
	locktest.Empty(t, w.Server)
}

func TestBreakRemovesOnlyTheHoldersThatWereSeen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := locktest.Lock(t, t.Context(), w.b.Mutex(name))
	stale := inspect(t, w.a)
	locktest.Must(t, first.Unlock())
	second := locktest.Lock(t, t.Context(), w.b.Mutex(name))

	broken, err := w.a.Break(t.Context(), stale)
	locktest.Must(t, err)
	equal(t, "the number broken", len(broken), 0)
	w.stores(second, 1)

	fresh := inspect(t, w.a)
	broken, err = w.a.Break(t.Context(), fresh)
	locktest.Must(t, err)
	equal(t, "those broken are those seen", slices.Equal(broken, fresh.Holders), true)
	w.isFree()
}

func TestKeysThatAreNotLocksAreNeverTouched(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for key, c := range map[string]struct {
		create  []any
		expires bool
	}{
		"string":             {[]any{"set", "data"}, false},
		"list":               {[]any{"rpush", "job"}, true},
		"set":                {[]any{"sadd", javaOwner}, true},
		"session":            {[]any{"hset", "user", "7"}, true},
		"hash with no TTL":   {[]any{"hset", javaOwner, 1}, false},
		"hash of words":      {[]any{"hset", javaOwner, "yes"}, true},
		"hash of a mode":     {[]any{"hset", "mode", "dark"}, true},
		"hash with a stray":  {[]any{"hset", javaOwner, 1, "user", 7}, true},
		"hash with odd mode": {[]any{"hset", javaOwner, 1, "mode", "dark"}, true},
	} {
		w.do(slices.Insert(c.create, 1, any(key))...)
		if c.expires {
			w.do("expire", key, 3600)
		}
		changes := func() string {
			return w.Admin().InfoMap(t.Context(), "persistence").Item("Persistence", "rdb_changes_since_last_save")
		}
		before := changes()

		_, inspecting := w.a.Inspect(t.Context(), key)
		_, forcing := w.a.ForceUnlock(t.Context(), key)
		locking := locktest.Receive(t, locktest.Go(t.Context(), w.a.Mutex(key), redlatch.Fenced())).Err
		for _, err := range []error{locking, w.a.Mutex(key).Do(t.Context(), nothing), inspecting, forcing} {
			locktest.Is(t, err, redlatch.ErrWrongKind)
			locktest.Mentions(t, err, key)
		}
		claimed := redlatch.Status{Name: key, Holders: []redlatch.Holder{{Owner: javaOwner}, {Owner: "user"}}}
		broken, _ := w.a.Break(t.Context(), claimed)
		equal(t, "the number broken in "+key, len(broken), 0)
		equal(t, "the server's count of writes after "+key, changes(), before)
	}
	equal(t, "the number listed", len(list(t, w.a, "")), 0)
}

func TestStringWithATTLIsSomebodysLock(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.do("set", name, "their token", "nx", "px", 30_000)
	locktest.Busy(t, w.a.Mutex(name))
	status := inspect(t, w.a)
	equal(t, "Locked", status.Locked, true)
	equal(t, "Kind", status.Kind, redlatch.KindPlain)
	_, err := w.a.ForceUnlock(t.Context(), name)
	locktest.Is(t, err, redlatch.ErrWrongKind)
	equal(t, "the string", w.Admin().Get(t.Context(), name).Val(), "their token")

	waiter := locktest.Go(t.Context(), w.a.Mutex(name))
	locktest.Queued(t, w.b, name, 1)
	w.do("del", name)
	w.stores(locktest.Granted(t, waiter), 1)
}

func TestListYieldsTheLocksThatMatchAndNoSideKeys(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, lock := range []string{"order:1", "order:22", "user:1"} {
		locktest.Lock(t, t.Context(), w.b.Mutex(lock), redlatch.Fenced())
	}
	w.lockAsRedisson("java", 1)
	w.do("set", "order:plain", "token", "px", 30_000)
	locktest.Go(t.Context(), w.a.Mutex("order:1"))
	locktest.Queued(t, w.b, "order:1", 1)
	for pattern, want := range map[string]string{
		"": "[java order:1 order:22 user:1]", "order:*": "[order:1 order:22]", "*:?": "[order:1 user:1]",
		"[ju]*": "[java user:1]", "java": "[java]", "order": "[]",
	} {
		equal(t, fmt.Sprintf("List(%q)", pattern), fmt.Sprint(list(t, w.a, pattern)), want)
	}
}

func TestListTakesThePrefixLiterally(t *testing.T) {
	t.Parallel()
	const prefix = `[ab]*?\:`
	w := newWorld(t, redlatch.WithPrefix(prefix))
	locktest.Lock(t, t.Context(), w.a.Mutex("mine"))
	locktest.Lock(t, t.Context(), w.b.Mutex("axy:theirs"))
	equal(t, "the list", fmt.Sprint(list(t, w.a, "")), "[mine]")
}

func TestListScansInStepsAndShowsProgress(t *testing.T) {
	t.Parallel()
	const keys, locks = 20_000, 200
	w := newWorld(t)
	w.do("eval", "for i = 1, ARGV[1] do redis.call('set', 'data:' .. i, i) end return 1", 0, keys)
	for i := range locks {
		w.lockAsRedisson(fmt.Sprint(i), 1)
	}
	var progress []int
	names := list(t, w.a, "", redlatch.ListProgress(func(n int) { progress = append(progress, n) }))
	equal(t, "the number listed", len(names), locks)
	if n := len(progress); n < 10 || !slices.IsSorted(progress) || progress[n-1] < keys/2 || progress[n-1] > 2*keys {
		t.Fatalf("progress over %d keys was %v", keys, progress)
	}

	scans := testbed.Command("scan")
	whole := w.proxy.Count(scans)
	for _, err := range w.a.List(t.Context(), "") {
		locktest.Must(t, err)
		break
	}
	if n := w.proxy.Count(scans) - whole; n > whole/2 {
		t.Fatalf("a list that was left at once took %d scans of %d", n, whole)
	}
}

func TestListEndsWithAnErrorInAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.proxy.Reject(testbed.Command("scan"), "LOADING Redis is loading the dataset in memory")
	locktest.Is(t, listError(t.Context(), w.a), redlatch.ErrUnavailable)
	w.proxy.Blackhole()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	locktest.Is(t, listError(ctx, w.a), context.DeadlineExceeded)
}

func TestListRefusesANilOption(t *testing.T) {
	t.Parallel()
	locktest.Is(t, listError(t.Context(), newWorld(t).a, nil), redlatch.ErrInvalid)
}
