package topology

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests are about servers that are unusual, or lack something.

func TestFullServerKeepsItsHoldsAndGrantsNoNewOnes(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	c := locktest.New(t, s.Client(), shortLease)
	var holds []*redlatch.Hold
	for _, l := range everyKind(c, "held:") {
		holds = append(holds, locktest.Lock(t, ctx, l))
	}
	passed := locktest.Lock(t, ctx, c.Mutex("passed"), redlatch.Lease(time.Minute))
	_, err := c.Latch("latch").Set(ctx, 2)
	locktest.Must(t, err)
	configure(t, s, "maxmemory", "1")

	for _, l := range everyKind(c, "new:") {
		unavailable(t, l, "the server is full")
	}
	unavailable(t, distinct(c, 50), "the server is full")
	waiter := locktest.Go(ctx, locktest.New(t, s.Client()).Mutex("held:mutex"))
	for _, h := range holds {
		outlast(t, h)
		locktest.Must(t, h.Extend(ctx, time.Minute))
		locktest.Must(t, h.Extend(ctx, time.Second)) // This one has no lease to lengthen.
	}
	ticket, err := passed.Transfer(ctx)
	locktest.Must(t, err)
	resumed, err := c.Resume(ctx, ticket)
	locktest.Must(t, err)
	if left, err := c.Latch("latch").CountDown(ctx); left != 1 || err != nil {
		t.Errorf("CountDown returned %d, %v", left, err)
	}
	for _, h := range append(holds, resumed) {
		unlock(t, h)
	}
	for status, err := range c.List(ctx, "") {
		t.Errorf("%s is still held: %v", status.Name, err)
	}

	configure(t, s, "maxmemory", "0")
	locktest.Granted(t, waiter)
}

var scriptCall = regexp.MustCompile(`call_?\('([a-z]+)'`)

// scriptCommands returns every command that the scripts name.
func scriptCommands(t *testing.T) (commands []string) {
	files, err := filepath.Glob("../../internal/store/redis/lua/*.lua")
	locktest.Must(t, err)
	for _, file := range files {
		source, err := os.ReadFile(file)
		locktest.Must(t, err)
		for _, m := range scriptCall.FindAllSubmatch(source, -1) {
			commands = append(commands, string(m[1]))
		}
	}
	slices.Sort(commands)
	if commands = slices.Compact(commands); len(commands) < 20 {
		t.Fatalf("found only %q", commands)
	}
	return commands
}

func TestLockIsRefusedOrWorksWhicheverCommandTheServerLacks(t *testing.T) {
	t.Parallel()
	for _, command := range scriptCommands(t) {
		if command == "spublish" {
			continue // Only a cluster uses it, and Redis 6.2 does not know it.
		}
		for how, start := range map[string]func(*testing.T) *testbed.Server{
			"Missing": func(t *testing.T) *testbed.Server { return testbed.Start(t, "--rename-command", command, "") },
			"Forbidden": func(t *testing.T) *testbed.Server {
				return testbed.StartACL(t, "app", "secret", "~* &* +@all -"+command)
			},
		} {
			t.Run(command+how, func(t *testing.T) {
				t.Parallel()
				s := start(t)
				c, other := locktest.New(t, s.Client()), locktest.New(t, s.Client())
				for kind, l := range everyKind(c, "") {
					refusedOrWorks(t, s, kind, l, rivals(other, "")[kind])
				}
			})
		}
	}
}

// refusedOrWorks checks that l is refused with nothing written, or else can be
// renewed, excludes, and can be released.
func refusedOrWorks(t *testing.T, s *testbed.Server, key string, l, rival redlatch.Locker) {
	t.Helper()
	stored := func() bool { return len(s.Admin().Keys(t.Context(), key).Val()) > 0 }
	first := locktest.Receive(t, locktest.Go(t.Context(), l))
	if first.Err != nil {
		if locktest.Is(t, first.Err, redlatch.ErrUnavailable); stored() {
			t.Errorf("the %s was refused, and left its key: %v", key, first.Err)
		}
		return
	}
	if err := first.Hold.Extend(t.Context(), time.Minute); err != nil {
		t.Errorf("the %s was granted, and cannot be renewed: %v", key, err)
	}
	if _, err := rival.TryLock(t.Context()); err == nil {
		t.Errorf("the %s has two holders", key)
	}
	if err := first.Hold.Unlock(); err != nil || stored() {
		t.Errorf("the %s was granted, and cannot be released: %v", key, err)
	}
}

func TestServerWithoutHRANDFIELDIsRefusedByName(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, "--rename-command", "hrandfield", "")
	for _, l := range everyKind(locktest.New(t, s.Client()), "") {
		refused(t, l, "HRANDFIELD", "6.2")
	}
	locktest.Empty(t, s)
}

func TestMutexIsRefusedByTheNameOfACommandThatItsReleaseNeeds(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"ZPOPMIN", "LINDEX"} {
		s := testbed.StartACL(t, "app", "secret", "~* &* +@all -"+command)
		refused(t, locktest.New(t, s.Client()).Mutex("x"), command)
		locktest.Empty(t, s)
	}
}

func TestInspectingManyHoldersNamesHSCANIfItIsForbidden(t *testing.T) {
	t.Parallel()
	s := testbed.StartACL(t, "app", "secret", "~* &* +@all -hscan")
	c := locktest.New(t, s.Client())
	for range 300 {
		locktest.Lock(t, t.Context(), c.Semaphore("x", 300))
	}
	if _, err := c.Inspect(t.Context(), "x"); err == nil || !strings.Contains(err.Error(), "HSCAN") {
		t.Errorf("the error is %v", err)
	}
}

func TestListFailsForAUserWhoMayNotInspect(t *testing.T) {
	t.Parallel()
	// The user's name has "key" in it, as the refusal of a key does.
	s := testbed.StartACL(t, "valkey-app", "secret", "~* &* +@all -hrandfield")
	locktest.Lock(t, t.Context(), locktest.New(t, s.Admin()).Mutex("x"))
	for _, err := range locktest.New(t, s.Client()).List(t.Context(), "") {
		locktest.Is(t, err, redlatch.ErrUnavailable)
		return
	}
	t.Fatal("the list is empty, and there is no error")
}

// monitor returns a function that returns all that s has run since, as MONITOR shows it.
func monitor(t *testing.T, s *testbed.Server) (lines func() []string) {
	conn, err := net.Dial("tcp", s.Addr)
	locktest.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprint(conn, "monitor\r\n")
	locktest.Must(t, err)
	in := bufio.NewScanner(conn)
	in.Buffer(nil, 1<<20)
	in.Scan()
	return func() (lines []string) {
		locktest.Must(t, s.Admin().Echo(t.Context(), "the end").Err())
		for in.Scan() && !strings.HasSuffix(in.Text(), `"the end"`) {
			lines = append(lines, in.Text())
		}
		return lines
	}
}

var (
	scriptRun = regexp.MustCompile(`(?i)^[^"]*"eval(sha)?" `)
	keyInLua  = regexp.MustCompile(`^[^"]* lua\] "(\w+)" ("[^"]*")`)
)

func TestScriptsDeclareEveryKeyButThoseOfReaders(t *testing.T) {
	t.Parallel()
	s, ctx := testbed.Start(t), t.Context()
	lines := monitor(t, s)
	c, other := locktest.New(t, s.Client()), locktest.New(t, s.Client())
	works(t, c, other)
	latch := c.Latch("latch")
	_, err := latch.Set(ctx, 1)
	locktest.Must(t, err)
	impatient, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	locktest.Is(t, latch.Wait(impatient), context.DeadlineExceeded)
	_, err = latch.CountDown(ctx)
	locktest.Must(t, err)

	// MONITOR shows a script before the commands that it runs.
	run, checked := "", 0
	for _, line := range lines() {
		if scriptRun.MatchString(line) {
			run = line
		}
		m := keyInLua.FindStringSubmatch(line)
		if m == nil || slices.Contains([]string{"publish", "pubsub", "info"}, m[1]) || strings.Contains(m[2], ":rwlock_timeout:") {
			continue
		}
		if checked++; !strings.Contains(run, " "+m[2]+" ") {
			t.Fatalf("a script touches a key that it did not declare: %s", line)
		}
	}
	if checked < 1000 {
		t.Fatalf("only %d commands were checked", checked)
	}
}

func TestServerThatSplitsATaggedNameIsRefused(t *testing.T) {
	t.Parallel()
	p := testbed.Start(t).Proxy()
	p.Reject(scripts, "CROSSSLOT Keys in request don't hash to the same slot")
	c := locktest.New(t, p.Client())
	for _, l := range everyKind(c, "{user:7}") {
		refused(t, l, "different slots", "without braces")
	}
	locktest.Mentions(t, c.Latch("{user:7}latch").Wait(t.Context()), "different slots")
}

func TestBracesThatFormNoTagAreRefusedOnlyOnACluster(t *testing.T) {
	cluster, s := clustered(t, 0), testbed.Start(t)
	onCluster, c, other := locktest.New(t, cluster.Client()), locktest.New(t, s.Client()), locktest.New(t, s.Client())
	for _, name := range []string{"sync:{}", "sync:{", "sync:}"} {
		for kind, l := range everyKind(c, name) {
			h := locktest.Lock(t, t.Context(), l)
			locktest.Busy(t, rivals(other, name)[kind])
			unlock(t, h)
		}
		err := locktest.Receive(t, locktest.Go(t.Context(), onCluster.Mutex(name))).Err
		if !errors.Is(err, redlatch.ErrInvalid) {
			t.Errorf("on a cluster, %s gives %v", name, err)
		}
	}
}
