//go:build unix

package cli_test

import (
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/redlatch/redlatch/internal/testbed"
)

const ctrlC, ctrlZ, ctrlBackslash = "\x03", "\x1a", "\x1c"

// A terminal has a process at one end, and the test typing at the other.
type terminal struct {
	*process
	keys *os.File
}

func (u *user) inTerminal(name string, args ...string) *terminal {
	keys, tty, err := pty.Open()
	must(u.t, err)
	defer tty.Close()
	u.t.Cleanup(func() { keys.Close() })
	must(u.t, pty.Setsize(keys, &pty.Winsize{Rows: 10, Cols: 200}))
	cmd := u.command(name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr.Setctty = true
	p := u.spawn(cmd)
	go io.Copy(p.stdout, keys) //nolint:errcheck // ends with an error when the terminal closes
	return &terminal{p, keys}
}

// shell starts an interactive shell, whose prompt shows the last exit status.
func (u *user) shell() *terminal {
	sh := u.with("PS1=<$?>", "TERM=dumb", "HISTFILE=/dev/null", "WORK="+work, "ASK="+ask).inTerminal("bash", "--norc", "--noediting", "-ib")
	sh.see("<0>")
	return sh
}

func (t *terminal) press(keys string) {
	_, err := t.keys.WriteString(keys)
	must(t.t, err)
}

func (t *terminal) see(pattern string) {
	t.t.Helper()
	t.stdout.await(pattern)
}

// ask is a shell line that reads two lines from the terminal.
const ask = `echo $$ > started; read a </dev/tty; echo "got:$a"; read b </dev/tty; echo "got:$b"`

// ways are shell lines that run a command as a job, in a pipeline, in a script and nested.
var ways = map[string]string{
	"job":      `redlatch run job -c "$COMMAND"`,
	"pipeline": `set -o pipefail; redlatch run job -c "$COMMAND" | cat`,
	"script":   `sh -c 'redlatch run job -c "$COMMAND"; exit $?'`,
	"nested":   `redlatch run job -- redlatch run job -c "$COMMAND"`,
}

func eachWay(t *testing.T, command string, test func(*testing.T, *user, *terminal)) {
	for name, line := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := onEmbedded(t)
			sh := u.with("COMMAND=" + command).shell()
			sh.press(line + "\n")
			u.read("started")
			test(t, u, sh)
		})
	}
}

func TestTheCommandReadsTheTerminalAcrossCtrlZ(t *testing.T) {
	t.Parallel()
	eachWay(t, ask, func(t *testing.T, u *user, sh *terminal) {
		sh.press("one\n")
		sh.see("got:one")
		sh.press(ctrlZ)
		sh.see(`(?s)Stopped.*<\d+>`)
		sh.press("fg\n")
		awaitState(t, u.number("started"), "S")
		sh.press("two\n")
		sh.see("got:two")
		sh.see("<0>")
	})
}

// idle is a command that starts no more processes: a shell in the middle of vfork cannot be stopped.
const idle = `echo $$ > started; exec sleep 600`

func TestCtrlZStopsACommandThatDoesNotUseTheTerminal(t *testing.T) {
	t.Parallel()
	eachWay(t, idle, func(t *testing.T, u *user, sh *terminal) {
		sh.press(ctrlZ)
		sh.see(`(?s)Stopped.*<\d+>`)
		awaitState(t, u.number("started"), "T")
		sh.press("bg\n")
		awaitState(t, u.number("started"), "S")
		sh.press("kill %1\n")
		u.run(0, "run", "-w", promptly.String(), "job", "--", "true")
	})
}

func TestCtrlCEndsTheCommandAndFreesTheLock(t *testing.T) {
	t.Parallel()
	eachWay(t, idle, func(t *testing.T, u *user, sh *terminal) {
		sh.press(ctrlC)
		sh.see("<130>")
		u.run(0, "run", "-w", promptly.String(), "job", "--", "true")
	})
}

func TestCtrlCEndsTheLoopOrScriptAroundARun(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		`for i in 1; do redlatch run job -c "$IDLE"; touch went-on; done`,
		`bash -c 'redlatch run job -c "$IDLE"; touch went-on'`,
		`bash -c 'redlatch run job -c "stty sane; $IDLE"; touch went-on'`,
	} {
		u := onEmbedded(t)
		sh := u.with("IDLE=" + idle).shell()
		sh.press(line + "\n")
		u.read("started")
		sh.press(ctrlC)
		if status := sh.stdout.await(`<\d+>`); status != "<130>" || u.exists("went-on") {
			t.Errorf("%s: status %s, went on: %v", line, status, u.exists("went-on"))
		}
	}
}

func TestAJobsCommandIsInTheForegroundFromTheStart(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	u.inTerminal("redlatch", "run", "job", "-c", `echo $$ $(ps -o pgid= -o tpgid= -p $$) > groups`).exits(0)
	if ids := strings.Fields(u.read("groups")); len(ids) != 3 || ids[0] != ids[1] || ids[0] != ids[2] {
		t.Fatalf("process, group and foreground group are %v, want all the same", ids)
	}
}

func TestAScriptGetsTheTerminalBack(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t).with("ASK=" + ask)
	sh := u.inTerminal("sh", "-c", `redlatch run job -c "$ASK"; read c; echo "then:$c"`)
	sh.press("one\ntwo\nthree\n")
	sh.see("then:three")
	sh.exits(0)
}

func TestAPagerInThePipelineKeepsTheTerminal(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	sh := u.shell()
	sh.press(`redlatch run job -c "echo; $WORK" | sh -c 'read x; read a </dev/tty; echo "got:$a"; touch finish'` + "\n")
	u.read("started")
	sh.press("one\n")
	sh.see("got:one")
	sh.see("<0>")
}

func TestABackgroundRunStopsForInputUntilFg(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	sh := u.shell()
	sh.press(`redlatch run job -c "$ASK" &` + "\n")
	sh.see("Stopped")
	sh.press("fg\n")
	awaitState(t, u.number("started"), "S")
	sh.press("one\ntwo\n")
	sh.see("got:two")
	sh.see("<0>")
}

func TestCtrlZWithNoShellDoesNotHang(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	run := u.inTerminal("redlatch", "run", "job", "-c", ask)
	run.press("one\n")
	run.see("got:one")
	run.press(ctrlZ)
	run.see(`\^Z`)
	run.press("two\n")
	run.exits(0)
}

func TestACommandSuspendedPastItsLeaseNeverResumes(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	sh := u.shell()
	sh.press(`redlatch run --lease 5 job -c "$ASK"` + "\n")
	worker := u.number("started")
	sh.press(ctrlZ)
	sh.see(`(?s)Stopped.*<\d+>`)
	takeOver(t, locks, worker)
	sh.press("fg\n")
	sh.see("<75>")
}

func TestATerminalIsToldWhomTheRunWaitsFor(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	holder := u.hold("job")
	run := u.inTerminal("redlatch", "run", "job", "--", "true")
	run.see(`waiting for lock "job": held by .*\(pid ` + strconv.Itoa(holder.Process.Pid) + `\)`)
	run.press(ctrlC)
	run.exits(130)
}

func TestAJobThatExitsWithZeroAtAKeyIsNoSuccess(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ key, nesting string }{
		{ctrlC, ""}, {ctrlBackslash, ""}, {ctrlC, "redlatch run job -- redlatch run inner --"}, {"\n", "redlatch run job --"},
	} {
		u := onEmbedded(t)
		const line = "ulimit -c 0; trap 'exit 0' INT QUIT; echo $$ > started; read line"
		run := u.inTerminal("redlatch", append(strings.Fields("run --once-per 520w job -- "+c.nesting), "sh", "-c", line)...)
		group := u.read("started")
		testbed.Eventually(t, promptly, "the witness", func() bool { return exec.Command("pgrep", "-g", group, "-f", "lock-witness").Run() == nil })
		run.press(c.key)
		run.exits(0)
		if c.key == "\n" {
			u.run(1, "run", "--once-per", "520w", "job", "--", "true")
		} else {
			u.run(0, "run", "--once-per", "520w", "job", "--", "true")
		}
	}
}
