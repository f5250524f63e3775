//go:build unix

package cli_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// stubborn is a shell line whose background child outlives TERM, and notes it.
const stubborn = `sh -c 'trap "echo > termed" TERM; ` + work + `' & wait`

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	p := u.start("run", "job", "-c", `for s in HUP USR1 USR2 WINCH TERM; do trap "echo $s" $s; done; `+work+"; exit 5")
	u.read("started")
	for name, sig := range map[string]syscall.Signal{
		"HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH, "TERM": syscall.SIGTERM,
	} {
		p.signal(sig)
		p.stdout.await(name)
	}
	u.run(1, "run", "-n", "job", "--", "true")
	u.touch("finish")
	p.exits(5)
}

func TestNohupReachesTheCommand(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	u.spawn(u.command("nohup", "redlatch", "run", "job", "-c", "kill -HUP $$; exit 5")).exits(5)
}

func TestAfterASignalTheLockOutlastsTheWholeGroup(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	p := u.start("run", "--lease", "10m", "--kill-after", "5m", "job", "-c", stubborn)
	u.read("started")
	p.signal(syscall.SIGTERM)
	u.read("termed")
	u.runBriefly(1, "run", "-w", "1", "job", "--", "true")
	u.touch("finish")
	p.exits(143)
	u.run(0, "run", "-n", "job", "--", "true")
}

func TestADaemonIsLeftRunning(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	u.run(0, "run", "job", "-c", "sh -c '"+work+"' >/dev/null 2>&1 &")
	u.run(0, "run", "-n", "job", "--", "true")
	if state(u.number("started")) == "" {
		t.Fatal("the daemon was killed")
	}
}

func TestALostLockStopsTheWholeGroup(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	p := u.start("run", "--lease", "18s", "--kill-after", "2s", "job", "-c", stubborn)
	worker := u.number("started")
	must(t, server.Admin().Del(t.Context(), "job").Err())
	deleted := time.Now()
	u.read("termed")
	if took := time.Since(deleted); took > 12*time.Second {
		t.Errorf("TERM came after %v: at the lease's end, and not at the next renewal", took)
	}
	p.exits(75).stderr.has(`lock "job".*lost.*the command was stopped`)
	awaitState(t, worker, "")
}

func TestALossThatOnlyTheUnlockFindsIsReported(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	p := u.hold("--lease", "1h", "job")
	must(t, server.Admin().Del(t.Context(), "job").Err())
	u.touch("finish")
	p.exits(75).stderr.has("exited with status 0")
}

// takeOver waits for the lock, and requires the workers to be dead by then.
func takeOver(t *testing.T, locks *redlatch.Client, workers ...int) {
	t.Helper()
	_, err := locks.Mutex("job").Lock(t.Context(), redlatch.Wait(patience))
	must(t, err)
	for _, worker := range workers {
		if s := state(worker); s != "" {
			t.Fatalf("the lock has a new holder while the old one's process %d is in state %s", worker, s)
		}
	}
}

func TestWithoutRenewalsTheGroupIsDeadBeforeTheLeaseEnds(t *testing.T) {
	t.Parallel()
	u, server, locks := onRedis(t)
	proxy := server.Proxy()
	p := u.start("run", "--redis", proxy.URL(), "--lease", "8s", "--kill-after", "1h", "job", "-c", stubborn)
	worker := u.number("started")
	proxy.Blackhole()
	testbed.Eventually(t, promptly, "a TERM before the KILL", func() bool { return u.exists("termed") })
	// The renewal was due with two thirds of the lease left, and may fail for one of them.
	if left := server.Admin().PTTL(t.Context(), "job").Val(); left > 8*time.Second/3 {
		t.Errorf("TERM came with %v of the lease left", left)
	}
	takeOver(t, locks, worker)
	p.exits(75)
}

func TestAShortOutageGoesUnnoticed(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	proxy := server.Proxy()
	const lease = 9 * time.Second
	p := u.hold("--redis", proxy.URL(), "--lease", lease.String(), "job")
	proxy.Refuse()
	proxy.Cut()
	awaitTTL := func(reached func(time.Duration) bool) {
		testbed.Eventually(t, promptly, "the lease", func() bool { return reached(server.Admin().PTTL(t.Context(), "job").Val()) })
	}
	awaitTTL(func(left time.Duration) bool { return left < lease*6/10 })
	proxy.Heal()
	awaitTTL(func(left time.Duration) bool { return left > lease*7/10 })
	u.touch("finish")
	p.exits(0)
}

func TestAFrozenWrappersCommandIsDeadBeforeTheLeaseEnds(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	p := u.start("run", "--lease", "6s", "job", "-c", stubborn)
	worker := u.number("started")
	p.signal(syscall.SIGSTOP)
	takeOver(t, locks, worker)
	p.signal(syscall.SIGCONT)
	p.exits(75)
}

func TestNothingOutlivesAKilledWrapper(t *testing.T) {
	t.Parallel()
	for _, nesting := range []string{"", "redlatch run job -- ", "redlatch run other -- "} {
		u := onEmbedded(t)
		p := u.start(append(strings.Fields("run --lease 1h job -- "+nesting+"sh -c"), stubborn)...)
		worker := u.number("started")
		p.signal(syscall.SIGKILL)
		awaitState(t, worker, "")
	}
}

func TestNothingOutlivesAWrapperKilledAsTheCommandStarts(t *testing.T) {
	t.Parallel()
	server := onEmbedded(t)
	// The outer shell becomes the wrapper, so $$ is the wrapper's pid.
	const line = `exec redlatch run "$0" -c "sleep 60 & echo \$! > started; kill -KILL $$"`
	for i := range 40 {
		u := &user{t, t.TempDir(), server.env}
		u.spawn(u.command("sh", "-c", line, "job"+strconv.Itoa(i)))
		awaitState(t, u.number("started"), "")
	}
}

func TestTheCommandGetsItsArgumentsAndDescriptorsUnchanged(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	const line = `redlatch run job -- sh -c 'printf "<%s>" "$@" >&3' sh --help '' -- 'a b' 3>&1 >/dev/null`
	u.spawn(u.command("sh", "-c", line)).exits(0).stdout.has("^<--help><><--><a b>$")
}

func TestMaxHoldStopsTheCommandAndFreesTheLock(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	p := u.start("run", "--lease", "1h", "--max-hold", "4", "job", "-c", stubborn)
	worker := u.number("started")
	p.exits(75).stderr.has("--max-hold 4s is over")
	awaitState(t, worker, "")
	u.run(0, "run", "-n", "job", "--", "true")
}
