//go:build unix

package cli_test

import (
	"net/http"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/guard"
	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

const (
	// toldOfGrace is why, for how long, and what would avoid it.
	toldOfGrace = `restarted or is new.* again in \d.*appendfsync always.*--restart-guard sets`
	toldOfDelay = `may have lost keys.* only after \d.*never flushed`
)

// beginLongGrace gives a server the marker of a grace period that outlasts any test.
func beginLongGrace(t *testing.T, server *testbed.Server, key string) {
	t.Helper()
	hour := time.Hour.Milliseconds()
	must(t, server.Admin().Del(t.Context(), key).Err())
	must(t, server.Admin().Eval(t.Context(), guard.Script, []string{key}, "", hour, 0, hour, "", "full").Err())
}

// takeInEveryWay has one run begin a wait and tell of it. The other ways to take a lock then meet that
// wait together, and must neither fail nor talk.
func (u *user) takeInEveryWay(told string) {
	u.t.Helper()
	first := u.start("run", "-n", "--verbose", "first", "true")
	first.stderr.await("redlatch: waiting for lock .*" + told)
	lines := []string{
		"run -n a true", "run -w 0.3 b true", "run -w 1 c true", "run -w 0.3 --once-per 1h d true",
		"acquire -w 0.3 --lease 1h e", "elect f true", "run -w 0.3 g redlatch run -w 0.3 g true",
	}
	var all []*process
	for _, line := range lines {
		all = append(all, u.start(strings.Fields(line)...))
	}
	for i, p := range all {
		if p.starved() {
			continue // TestAShortGracePeriodIsNotCountedAgainstTheWait tells that from a fault.
		}
		p.exits(0)
		p.stderr.has("^$")
		if strings.HasPrefix(lines[i], "acquire") {
			ticket := strings.TrimSpace(p.stdout.String())
			u.run(0, "renew", ticket)
			u.run(0, "release", ticket)
		}
	}
	if strings.Contains(first.exits(0).stderr.String(), "WithRestartGuard") {
		u.t.Error("the log names an option of the library")
	}
}

func TestNoRunFailsForAShortWait(t *testing.T) {
	t.Parallel()
	server := testbed.StartNew(t)
	u := newUser(t, server.URL())
	u.takeInEveryWay(toldOfGrace)
	u.run(0, "run", "-n", "--verbose", "again", "true").stderr.has("^$")

	must(t, server.Admin().FlushAll(t.Context()).Err())
	u.takeInEveryWay(toldOfDelay)
}

func TestAShortGracePeriodIsNotCountedAgainstTheWait(t *testing.T) {
	t.Parallel()
	var p *process
	testbed.Eventually(t, patience, "a first answer in time", func() bool {
		p = newUser(t, testbed.StartNew(t).URL()).start("run", "-w", "0.3", "--verbose", "job", "true")
		// A run that has told of the wait has had its first answer.
		return !p.starved() || strings.Contains(p.stderr.String(), "waiting for")
	})
	p.exits(0).stderr.has(toldOfGrace)
}

func TestAQuorumIsGuardedUnlessThatIsTurnedOff(t *testing.T) {
	t.Parallel()
	servers, urls := startQuorum(t)
	for _, server := range servers {
		beginLongGrace(t, server, guard.Key(""))
	}
	u := newUser(t, urls...)
	u.run(69, "run", "-n", "job", "true").stderr.has(toldOfGrace)
	u.run(0, "run", "-n", "--restart-guard", "0", "job", "true")
	u.with("REDLATCH_RESTART_GUARD=0").run(0, "run", "-n", "job", "true")

	p := u.start("run", "--verbose", "job", "true")
	p.stderr.await("redlatch: waiting for lock .*" + toldOfGrace)
	for _, server := range servers {
		server.Mark("")
	}
	p.exits(0)
}

func TestALongGracePeriodIsWaitedThroughOrExplained(t *testing.T) {
	t.Parallel()
	u := newUser(t, testbed.StartNew(t).URL()).with("REDLATCH_RESTART_GUARD=1h")
	u.run(69, "run", "-n", "WithRestartGuard", "true").stderr.has(`lock "WithRestartGuard".*` + toldOfGrace)
	u.runBriefly(69, "run", "-w", "0.3", "job", "true").stderr.has(toldOfGrace)
	u.diagnose(0, "warning locking: not every kind.*"+toldOfGrace)

	server := testbed.Start(t)
	beginLongGrace(t, server, guard.Key(""))
	u = newUser(t, server.URL())
	var all []*process
	for _, line := range []string{"run a true", "run -w 1h --once-per 1h b true", "elect c true", "acquire --lease 1h d"} {
		command, rest, _ := strings.Cut(line, " ")
		p := u.start(strings.Fields(command + " --verbose " + rest)...)
		p.stderr.await("redlatch: waiting for lock .*" + toldOfGrace)
		all = append(all, p)
	}
	server.Mark("")
	for _, p := range all {
		p.exits(0)
	}
}

func TestAJobAndALeaderComeThroughAnEmptyRestart(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	const job = `echo inside; until [ -e finish ]; do sleep 0.05; done; redlatch run -n --fenced $0 sh -c "test \$REDLATCH_TOKEN = $REDLATCH_TOKEN"`
	holders := map[string]*process{
		"job":  u.start("run", "--verbose", "--lease", "4", "--fenced", "job", "sh", "-c", job, "job"),
		"lead": u.start("elect", "--verbose", "--lease", "4", "lead", "sh", "-c", job, "lead"),
	}
	for _, p := range holders {
		p.stdout.await("inside")
	}
	token := decode[map[string]any](u.run(0, "leader", "--json", "lead"))["token"]
	server.Restart()
	rival := u.start("run", "job", "touch", "rival")
	for _, p := range holders {
		p.stderr.await("lock reclaimed")
	}
	testbed.Eventually(t, promptly, "the rival in the queue", func() bool {
		return u.exists("rival") || decode[lockJSON](u.run(0, "show", "--json", "job")).Waiters == 1
	})
	if u.exists("rival") {
		t.Fatal("the rival has got in")
	}
	if now := decode[map[string]any](u.run(0, "leader", "--json", "lead"))["token"]; now != token {
		t.Errorf("the token was %v, and is %v", token, now)
	}
	u.touch("finish")
	for _, p := range holders {
		p.exits(0).stdout.has("^inside\n$")
	}
	rival.exits(0)
}

func TestAWaitingAcquireDoesNotMakeItsLeaseTheGracePeriod(t *testing.T) {
	t.Parallel()
	u, server, locks := onRedis(t)
	ticket := strings.TrimSpace(u.run(0, "acquire", "--lease", "1h", "job").stdout.String())
	u.start("acquire", "--lease", "1h", "job")
	awaitWaiters(t, locks, "job", 1)
	server.Restart()
	var left time.Duration
	testbed.Eventually(t, promptly, "a long grace period", func() bool {
		left = time.Duration(decode[lockJSON](u.run(0, "show", "--json", "job")).Grace) * time.Millisecond
		return left > guard.GracePeriod
	})
	if left > time.Minute {
		t.Errorf("a grace period of %v", left)
	}
	// Nothing has reclaimed the ticket's lock.
	u.run(75, "renew", ticket)
	u.run(75, "release", ticket)
}

func TestANestedRunDoesNotWaitForAParentThatIsYetToReclaim(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	// The parent is frozen until the nested run has found the server empty.
	p := u.start("run", "--lease", "4", "job", "-c", `echo inside; until [ -e nest ]; do sleep 0.02; done; redlatch run --verbose job true`)
	p.stdout.await("inside")
	p.signal(syscall.SIGSTOP)
	server.Restart()
	u.touch("nest")
	p.stderr.await("waiting for lock")
	p.signal(syscall.SIGCONT)
	p.exits(0)
}

func TestAGracePeriodOnAnyPrimaryIsShown(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	u := newUser(t, "redis+cluster://"+cluster.Addrs[0])
	_, url := u.serve("--interval", "0.1")
	awaitPage(t, url+"metrics", http.StatusOK, "redlatch_grace_seconds 0\n")
	u.run(0, "ls").stderr.has("^$")

	const shown = "grants no lock for another "
	// a, b and c are on three shards.
	for _, name := range []string{"a", "b", "c"} {
		cluster.Mark("")
		server := cluster.Owner(name)
		beginLongGrace(t, server, server.Admin().Keys(t.Context(), guard.Name+"*").Val()[0])
		u.run(0, "ls").stderr.has(shown)
	}
	u.run(0, "top", "--count", "1", "--json").stderr.has(shown)
	u.run(0, "show", "c").stdout.has("not locked\ngrace period: .*" + shown)
	for name, want := range map[string]bool{"a": false, "c": true} {
		if got := decode[lockJSON](u.run(0, "show", "--json", name)).Grace; got > 0 != want {
			t.Errorf("%s has a grace period of %d ms", name, got)
		}
	}
	if page := awaitPage(t, url, http.StatusOK, shown); strings.Contains(page, "No locks are held") {
		t.Error(page)
	}
	awaitPage(t, url+"lock?name=c", http.StatusOK, shown)
	if metrics := awaitPage(t, url+"metrics", http.StatusOK, "redlatch_up 1"); !regexp.MustCompile(`\nredlatch_grace_seconds [1-9]`).MatchString(metrics) {
		t.Error(metrics)
	}
	u.diagnose(0, "warning guard: .*"+shown)
}

func TestDoctorPassesANewServerAndLeavesOnlyTheMarker(t *testing.T) {
	t.Parallel()
	server := testbed.StartNew(t)
	u := newUser(t, server.URL())
	u.diagnose(0, "ok locking")
	if keys := locktest.Keys(t, server); len(keys) > 0 {
		t.Errorf("keys left: %v", keys)
	}
	u.diagnose(0, "warning guard: it is off", "--restart-guard", "0")
}

func TestTheDevServerNeverWaits(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	for _, prefix := range []string{"", "app:"} {
		said := u.run(0, "run", "-n", "--verbose", "--prefix", prefix, "job", "true").stderr.String()
		if strings.Contains(said, "waiting") || strings.Contains(said, "has begun") {
			t.Error(said)
		}
	}
}
