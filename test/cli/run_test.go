//go:build unix

package cli_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// increment loses updates unless it is run under a lock.
const increment = `n=$(cat counter 2>/dev/null || echo 0); sleep 0.02; echo $((n + 1)) > counter`

// count has n runs increment the counter at once.
func (u *user) count(n int, flags ...string) {
	u.t.Helper()
	var runs []*process
	for range n {
		runs = append(runs, u.start(append([]string{"run", "counter", "-c", increment}, flags...)...))
	}
	for _, p := range runs {
		p.exits(0)
	}
	if got := u.number("counter"); got != n {
		u.t.Fatalf("the counter is %d, want %d", got, n)
	}
}

// Not parallel, as it would starve the tests with short leases.
func TestFiftyProcessesTakeACounterToFifty(t *testing.T) {
	u, server, _ := onRedis(t)
	u.count(50)
	if n := server.Admin().Exists(t.Context(), "counter").Val(); n != 0 {
		t.Error("the lock was left behind")
	}
}

func TestRunAndTheLibraryShareALock(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	hold, err := locks.Mutex("job").Lock(t.Context())
	must(t, err)
	p := u.start("run", "job", "-c", work)
	awaitWaiters(t, locks, "job", 1)
	if u.exists("started") {
		t.Fatal("the command ran beside the holder")
	}
	must(t, hold.Unlock())
	u.read("started")
	if locked, err := locks.Mutex("job").IsLocked(t.Context()); !locked {
		t.Fatalf("the lock is free under the command (%v)", err)
	}
	u.touch("finish")
	p.exits(0)
}

func TestTheLockIsRenewedWhileTheCommandRuns(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	p := u.hold("--lease", "3s", "job")
	u.run(1, "run", "-w", "5", "job", "--", "true")
	u.touch("finish")
	p.exits(0)
}

func TestReadersShareAndTheRestExclude(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	modes := []string{"--shared", "--exclusive", "--shared=false"}
	for _, held := range modes {
		u.hold(held, "doc"+held)
		for _, asked := range modes {
			status := 1
			if held == "--shared" && asked == "--shared" {
				status = 0
			}
			u.run(status, "run", "-n", asked, "doc"+held, "--", "true")
		}
	}
}

func TestLimitAdmitsThatManyCopies(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	first := u.hold("--limit", "2", "pool")
	u.hold("--limit", "2", "pool")
	u.run(1, "run", "-n", "--limit", "2", "pool", "--", "true")
	u.run(65, "run", "-n", "--limit", "3", "pool", "--", "true").stderr.has("limit")
	first.signal(syscall.SIGTERM)
	first.exits(143)
	u.run(0, "run", "-n", "--limit", "2", "pool", "--", "true")
}

func TestFairRunsGoInOrderOfArrival(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	u.hold("--fair", "job")
	var last *process
	for i := 1; i <= 4; i++ {
		last = u.start("run", "--fair", "job", "-c", fmt.Sprintf("echo %d >> order", i))
		awaitWaiters(t, locks, "job", i)
	}
	u.touch("finish")
	last.exits(0)
	if got := u.read("order"); got != "1\n2\n3\n4" {
		t.Fatalf("order: %q", got)
	}
}

func TestFencedRunsContinueTheLibrarysTokens(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	hold, err := locks.Mutex("job").Lock(t.Context(), redlatch.Fenced())
	must(t, err)
	must(t, hold.Unlock())
	last := hold.Token()
	for range 2 {
		out := u.run(0, "run", "--fenced", "job", "--", "printenv", "REDLATCH_TOKEN").stdout
		token, err := strconv.ParseInt(strings.TrimSpace(out.String()), 10, 64)
		if err != nil || token <= last {
			t.Fatalf("token %q after %d", out, last)
		}
		last = token
	}
}

func TestAnUnreachableServerIsNeverBusyAndNeverBypassed(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	silent := server.Proxy()
	silent.Blackhole()
	server.Kill()
	began := time.Now()
	for _, p := range []*process{
		u.start("run", "job", "-c", work),
		u.start("run", "-n", "job", "-c", work),
		u.start("run", "--redis", silent.URL(), "-w", "0.2", "job", "-c", work),
		u.start("run", "--redis", silent.URL(), "job", "-c", work),
		u.start("ls"), u.start("show", "job"), u.start("unlock", "--force", "job"), u.start("top"),
	} {
		p.exits(69).stderr.has(`^redlatch: .*\n$`)
	}
	if took := time.Since(began); took > promptly || u.exists("started") {
		t.Fatalf("took %v; command ran: %v", took, u.exists("started"))
	}
}

func TestAWaitThatRunsOutIsSilentlyBusy(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	u.run(0, "run", "--min-hold", "10m", "job", "--", "true")
	for _, p := range []*process{
		u.runBriefly(1, "run", "-w", "0.1", "job", "--", "echo", "ran"),
		u.runBriefly(9, "run", "-w", "100ms", "-E", "9", "job", "--", "echo", "ran"),
	} {
		p.stdout.has("^$")
		p.stderr.has("^$")
	}
}

func TestAShortWaitThatEndsBetweenAnswersIsBusy(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	u.run(0, "run", "--min-hold", "10m", "job", "--", "true")
	var p *process
	testbed.Eventually(t, patience, "a run that asks twice", func() bool {
		var asks atomic.Int32
		slow := server.Proxy()
		slow.HoldRequest(testbed.And(testbed.Command("evalsha"), func(testbed.Request) bool { return asks.Add(1) == 2 }))
		p = u.start("run", "--redis", slow.URL(), "-w", "0.9", "job", "--", "true")
		return !p.starved() && asks.Load() >= 2
	})
	p.exits(1)
}

func TestAWaitRidesOutARestart(t *testing.T) {
	t.Parallel()
	u, server, locks := onRedis(t)
	u.run(0, "run", "--min-hold", "10m", "job", "--", "true")
	p := u.start("run", "job", "--", "true")
	awaitWaiters(t, locks, "job", 1)
	server.Restart()
	p.exits(0)
}

func TestAKeyThatIsNoLockIsLeftAlone(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	must(t, server.Admin().RPush(t.Context(), "jobs", "one").Err())
	u.run(65, "run", "jobs", "--", "true").stderr.has("not a lock")
	u.run(65, "unlock", "--force", "jobs")
	if n := server.Admin().LLen(t.Context(), "jobs").Val(); n != 1 {
		t.Fatalf("the list has %d items", n)
	}
}

func TestASignalEndsAWaitAndLeavesTheQueue(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	u.hold("job")
	p := u.start("run", "job", "-c", "touch ran")
	awaitWaiters(t, locks, "job", 1)
	p.signal(syscall.SIGTERM)
	p.exits(143)
	status, err := locks.Inspect(t.Context(), "job")
	if err != nil || status.Waiters != 0 || u.exists("ran") {
		t.Fatalf("waiters: %d (%v); command ran: %v", status.Waiters, err, u.exists("ran"))
	}
}

func TestAFailedUnlockKeepsTheCommandsStatus(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	p := u.hold("job")
	server.Kill()
	u.touch("finish")
	p.exits(0).stderr.has("it will expire")
}

func TestNestedSiblingsTakeTurns(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	u.with("INCREMENT="+increment).run(0, "run", "job", "-c",
		`for i in 1 2 3 4 5 6; do redlatch run job -c "$INCREMENT" & done; wait`)
	if got := u.number("counter"); got != 6 {
		t.Fatalf("the counter is %d, want 6", got)
	}
}

func TestTheLockOutlastsANestedRunLeftInTheBackground(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	p := u.with("WORK="+work).start("run", "job", "-c",
		`redlatch run job -c "$WORK" & until [ -e started ]; do sleep 0.05; done; echo $$ > outer; exit 3`)
	awaitState(t, u.number("outer"), "")
	u.runBriefly(1, "run", "-w", "1", "job", "--", "true")
	u.touch("finish")
	p.exits(3)
	u.run(0, "ls", "--json").stdout.has(`^\[\]\n$`)
}
