// No module's version bears on these, so the run on the lowest versions leaves them out.
//go:build !floors

package cli_test

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch/internal/testbed"
)

// scattered is a shell line that starts a step in each way that leaves the command's group. Each
// step notes a TERM and works on, so that only a KILL ends it.
const scattered = `step='trap "echo > $0.termed" TERM; echo $$ > $0; while [ -e $0 ]; do sleep 0.1; done'
setsid sh -c "$step" session &
(setsid sh -c "$step" daemon >/dev/null 2>&1 &)
timeout 600 sh -c "$step" group; echo next`

var scatteredSteps = []string{"session", "daemon", "group"}

// awaitSteps returns the process ids of scattered's steps.
func (u *user) awaitSteps() (pids []int) {
	for _, step := range scatteredSteps {
		pids = append(pids, u.number(step))
	}
	return pids
}

// below returns the descendants of a process whose name or command line has the given text.
func below(t *testing.T, pid int, text string) (found []int) {
	out, _ := exec.Command("ps", "-o", "pid=", "-o", "comm=", "-o", "args=", "--ppid", strconv.Itoa(pid)).Output() // It fails if there are none.
	for line := range strings.Lines(string(out)) {
		child, err := strconv.Atoi(strings.Fields(line)[0])
		must(t, err)
		if strings.Contains(line, text) {
			found = append(found, child)
		}
		found = append(found, below(t, child, text)...)
	}
	return found
}

func TestEveryProcessOfAStoppedJobIsDeadBeforeTheLockIsFree(t *testing.T) {
	t.Parallel()
	type scene struct {
		*user
		run *process
	}
	for name, c := range map[string]struct {
		flags  string
		stop   func(scene)
		status int  // of redlatch, or -1 if it is killed
		termed bool // the steps get a TERM first
	}{
		"TERM":     {"", func(s scene) { s.run.signal(syscall.SIGTERM) }, 143, true},
		"HUP":      {"", func(s scene) { s.run.signal(syscall.SIGHUP) }, 129, true},
		"revoked":  {"", func(s scene) { s.start("revoke", "job", "--reason", "test") }, 75, true},
		"max-hold": {"--max-hold 6", func(scene) {}, 75, true},
		"frozen":   {"--lease 4", func(s scene) { s.run.signal(syscall.SIGSTOP) }, -1, false},
		"its group killed": {"--lease 4", func(s scene) {
			signalAll(syscall.SIGKILL, -s.run.Process.Pid)
		}, -1, false},
		"killed by name": {"--lease 4", func(s scene) {
			signalAll(syscall.SIGKILL, append(below(s.t, s.run.Process.Pid, "redlatch"), s.run.Process.Pid)...)
		}, -1, false},
		"keeper killed": {"", func(s scene) {
			signalAll(syscall.SIGKILL, below(s.t, s.run.Process.Pid, "lock-keeper")...)
		}, 137, false},
		"keeper frozen": {"", func(s scene) {
			signalAll(syscall.SIGSTOP, below(s.t, s.run.Process.Pid, "lock-keeper")...)
			s.run.signal(syscall.SIGTERM)
		}, 143, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, _, locks := onRedis(t)
			p := u.start(append(strings.Fields("run --kill-after 1.5 "+c.flags), "job", "-c", scattered)...)
			steps := u.awaitSteps()
			c.stop(scene{u, p})
			takeOver(t, locks, steps...)
			if c.status >= 0 {
				p.exits(c.status)
			}
			for _, step := range scatteredSteps {
				if got := u.exists(step + ".termed"); got != c.termed {
					t.Errorf("the step %q has had a TERM: %v", step, got)
				}
			}
		})
	}
}

func TestEveryProcessOfAJobThatIsCutOffIsDeadBeforeTheLeaseEnds(t *testing.T) {
	t.Parallel()
	u, server, locks := onRedis(t)
	proxy := server.Proxy()
	p := u.start("run", "--redis", proxy.URL(), "--lease", "4", "job", "-c", scattered)
	steps := u.awaitSteps()
	proxy.Blackhole()
	takeOver(t, locks, steps...)
	p.exits(75)
}

func TestAJobCannotOutrunItsKillByForking(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	// Each process starts the next and exits. They all hold the lock on the file "alive".
	u = u.with(`HOP=trap '' TERM; [ -e hopping ] && sh -c "$HOP" &`)
	p := u.start("run", "--kill-after", "0.2", "job", "-c", `exec 9> alive; flock 9; echo > hopping; setsid sh -c "$HOP"; `+work)
	u.read("started")
	p.signal(syscall.SIGTERM)
	p.exits(143)
	u.spawn(u.command("flock", "-n", "alive", "true")).exits(0)
}

func TestTheLockOutlastsAProcessThatCannotBeKilled(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	// Without CAP_KILL, root cannot signal another user's process.
	const asAnother = "setpriv --reuid 65534"
	if u.command("sh", "-c", "setpriv --bounding-set -kill "+asAnother+" true").Run() != nil {
		t.Skip("only root can start another user's process")
	}
	cmd := u.command("setpriv", "--bounding-set", "-kill", "redlatch", "run", "--kill-after", "0.1", "job", "-c",
		asAnother+` sh -c 'echo inside; read line'; echo next`)
	input, err := cmd.StdinPipe()
	must(t, err)
	p := u.spawn(cmd)
	p.stdout.await("inside")
	p.signal(syscall.SIGTERM)
	p.stderr.await("KILL has not ended every process")
	u.run(1, "run", "-n", "job", "--", "true")
	input.Close()
	p.exits(143)
	u.run(0, "run", "-n", "job", "--", "true")
}

func TestAChildFromBeforeTheRunIsNoPartOfTheJob(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t).with("WORK=" + work)
	p := u.spawn(u.command("sh", "-c", `sh -c 'echo $$ > logger; while [ -e logger ]; do sleep 0.1; done' >/dev/null 2>&1 & exec redlatch run job -c "$WORK"`))
	logger := u.number("logger")
	u.read("started")
	signalAll(syscall.SIGKILL, below(t, p.Process.Pid, "lock-keeper")...)
	p.exits(137)
	if state(logger) == "" {
		t.Fatal("the log reader was killed with the job")
	}
}

func TestANestedJobGetsOneTERM(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	p := u.start("run", "outer", "--", "redlatch", "run", "inner", "-c", `trap 'echo term' TERM; trap 'echo usr1' USR1; `+work)
	u.read("started")
	// With the inner run frozen, only the outer one could send a TERM before the USR1.
	inner := below(t, p.Process.Pid, "run inner")[0]
	signalAll(syscall.SIGSTOP, inner)
	awaitState(t, inner, "T")
	p.signal(syscall.SIGTERM)
	testbed.Eventually(t, promptly, "a TERM for the inner run", func() bool {
		return signalsOf(t, inner, "ShdPnd")&(1<<(syscall.SIGTERM-1)) != 0
	})
	signalAll(syscall.SIGUSR1, u.number("started"))
	p.stdout.await("usr1")
	signalAll(syscall.SIGCONT, inner)
	p.stdout.await("term")
	u.touch("finish")
	p.exits(0).stdout.has("^usr1\nterm\n$")
}

// signalsOf returns a set of signals from a process's status.
func signalsOf(t *testing.T, pid int, field string) uint64 {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	must(t, err)
	words := strings.Fields(string(status))
	set, err := strconv.ParseUint(words[slices.Index(words, field+":")+1], 16, 64)
	must(t, err)
	return set
}

func TestEachTermOfAnElectionIgnoresWhatItsCallerDoes(t *testing.T) {
	t.Parallel()
	for _, trap := range []string{"trap '' HUP INT TSTP TTIN TTOU", "true"} {
		u := onEmbedded(t)
		p := u.spawn(u.command("sh", "-c", trap+`; grep SigIgn /proc/self/status; exec redlatch elect boss -- sh -c 'grep SigIgn /proc/self/status; exec sleep 600'`))
		next := func() uint64 {
			set, err := strconv.ParseUint(strings.Fields(p.stdout.await(`SigIgn:\s+\w+\n`))[1], 16, 64)
			must(t, err)
			return set
		}
		caller, first := next(), next()
		u.run(0, "revoke", "boss", "--reason", "test")
		if second := next(); first != caller || second != caller {
			t.Errorf("the caller ignores %x, and the commands %x and %x", caller, first, second)
		}
	}
}

// inContainer makes a command the first process of a PID namespace.
func (u *user) inContainer(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID
	cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	probe := u.command("true")
	probe.SysProcAttr = cmd.SysProcAttr
	if probe.Run() != nil {
		u.t.Skip("this user may not make a PID namespace")
	}
	return cmd
}

func TestOrphansAreReapedInAContainer(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	p := u.spawn(u.inContainer(u.command("redlatch", "run", "job", "-c", "for i in 1 2 3; do (true &); done; echo inside; exec sleep 600")))
	p.stdout.await("inside")
	testbed.Eventually(t, promptly, "only the keeper and the command", func() bool { return len(below(t, p.Process.Pid, "")) == 2 })
}

func TestAStepThatOutlivesASignalToItsShellIsStoppedWhicheverHearsFirst(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	// The shell hears first and exits, as if by itself. The run hears a moment later.
	p := u.start("run", "--kill-after", "0.1", "job", "-c",
		`trap 'exit 1' TERM; echo $$ > shell; setsid sh -c '`+work+`' & wait`)
	step := u.number("started")
	signalInTurn(t, syscall.SIGTERM, u.number("shell"), p.Process.Pid)
	takeOver(t, locks, step)
}
