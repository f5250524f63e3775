//go:build unix

package cli_test

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli"
	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/redlatchtest"
)

const (
	// patience is reached only when something is broken.
	patience = 2 * time.Minute
	// promptly is below the default lease, so that expiry cannot pass for a release.
	promptly = 20 * time.Second

	// quickExit spares each process the race detector's second of sleep.
	quickExit = "GORACE=atexit_sleep_ms=0"

	// work is a shell line that says when it has begun, and goes on until it is
	// told to end or the test's directory is gone.
	work = `echo $$ > started; until [ -e finish ] || [ ! -e started ]; do sleep 0.05; done`
)

// TestMain puts this binary on PATH as redlatch.
func TestMain(m *testing.M) {
	testscript.Main(suite{m}, map[string]func(){"redlatch": func() { os.Exit(cli.Main()) }})
}

// A suite is this binary when it runs as the tests, and not as redlatch.
type suite struct{ *testing.M }

func (s suite) Run() int {
	// Linux shares the CPU between sessions, and each command has its own. With
	// more tests at once, the commands starve the servers, which share ours.
	const most = 4
	flag.Parse()
	if parallel := flag.Lookup("test.parallel").Value.(flag.Getter); parallel.Get().(int) > most {
		_ = parallel.Set(strconv.Itoa(most))
	}

	// Signals that nohup or a background job ignores must not be ignored by the
	// tests' children too: exec resets a signal that is caught.
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	return s.M.Run()
}

// A user runs commands in a directory and an environment of the test's own.
type user struct {
	t   *testing.T
	dir string
	env []string
}

// newUser always sets the server, so that no test can reach the default one.
func newUser(t *testing.T, urls ...string) *user {
	return &user{t, t.TempDir(), []string{"PATH=" + os.Getenv("PATH"), quickExit, "REDLATCH_REDIS=" + strings.Join(urls, " ")}}
}

// onEmbedded is for tests of processes and terminals, which need nothing of Redis in particular.
func onEmbedded(t *testing.T) *user {
	server, err := redlatchtest.StartServer(0)
	must(t, err)
	t.Cleanup(server.Close)
	return newUser(t, "redis://"+server.Addr())
}

// onRedis returns a user and a library client of one real server.
func onRedis(t *testing.T) (*user, *testbed.Server, *redlatch.Client) {
	server := testbed.Start(t)
	locks, err := redlatch.New(server.Client())
	must(t, err)
	t.Cleanup(func() { locks.Close() })
	return newUser(t, server.URL()), server, locks
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (u *user) with(env ...string) *user { return &user{u.t, u.dir, slices.Concat(u.env, env)} }

func (u *user) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = u.dir, u.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the developer's terminal
	cmd.WaitDelay = time.Second
	return cmd
}

func (u *user) start(args ...string) *process { return u.spawn(u.command("redlatch", args...)) }

// run runs redlatch to its end, and requires that status of it.
func (u *user) run(status int, args ...string) *process {
	u.t.Helper()
	return u.start(args...).exits(status)
}

// runBriefly is run for a command line with a short -w.
func (u *user) runBriefly(status int, args ...string) (p *process) {
	u.t.Helper()
	testbed.Eventually(u.t, patience, "a first answer in time", func() bool {
		p = u.start(args...)
		return !p.starved()
	})
	return p.exits(status)
}

// hold starts a run with these arguments, and returns once its command is at work.
func (u *user) hold(args ...string) *process {
	u.t.Helper()
	p := u.start(slices.Concat([]string{"run"}, args, []string{"-c", "echo inside; " + work})...)
	p.stdout.await("inside")
	return p
}

func (u *user) touch(name string) { must(u.t, os.WriteFile(filepath.Join(u.dir, name), nil, 0o644)) }

func (u *user) exists(name string) bool {
	_, err := os.Stat(filepath.Join(u.dir, name))
	return err == nil
}

// read waits for a file to hold whole lines, and returns them trimmed.
func (u *user) read(name string) string {
	u.t.Helper()
	var text []byte
	testbed.Eventually(u.t, patience, "the file "+name, func() bool {
		text, _ = os.ReadFile(filepath.Join(u.dir, name))
		return bytes.HasSuffix(text, []byte("\n"))
	})
	return strings.TrimSpace(string(text))
}

func (u *user) number(name string) int {
	u.t.Helper()
	n, err := strconv.Atoi(u.read(name))
	must(u.t, err)
	return n
}

// state is a process's state as ps spells it, or "" if it is dead.
func state(pid int) string {
	out, _ := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output() // fails if there is none
	if text := strings.TrimSpace(string(out)); text != "" && text[0] != 'Z' {
		return text[:1]
	}
	return ""
}

func awaitState(t *testing.T, pid int, want string) {
	t.Helper()
	testbed.Eventually(t, promptly, "process state "+strconv.Quote(want), func() bool { return state(pid) == want })
}

func awaitWaiters(t *testing.T, locks *redlatch.Client, name string, n int) {
	t.Helper()
	testbed.Eventually(t, patience, strconv.Itoa(n)+" waiters", func() bool {
		status, err := locks.Inspect(t.Context(), name)
		return err == nil && status.Waiters == n
	})
}

type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr *output
	done           chan struct{}
}

func (u *user) spawn(cmd *exec.Cmd) *process {
	u.t.Helper()
	p := &process{cmd, u.t, &output{t: u.t}, &output{t: u.t}, make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p.stderr
	}
	must(u.t, cmd.Start())
	go func() {
		defer close(p.done)
		_ = cmd.Wait() // exits looks at the status
	}()
	u.t.Cleanup(func() {
		p.signal(syscall.SIGKILL)
		<-p.done
		if u.t.Failed() {
			u.t.Logf("%q: %v\nstdout: %s\nstderr: %s", cmd.Args, cmd.ProcessState, p.stdout, p.stderr)
		}
	})
	return p
}

func (p *process) signal(sig syscall.Signal) {
	if err := p.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Error(err)
	}
}

// brokenPipe returns a pipe whose reader has gone.
func brokenPipe(t *testing.T) *os.File {
	reader, writer, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { writer.Close() })
	reader.Close()
	return writer
}

func signalAll(sig syscall.Signal, pids ...int) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig) // An earlier signal may have ended it.
	}
}

// signalInTurn signals the second process as soon as the first has ended, which is the worst order
// that a signal to both can have.
func signalInTurn(t *testing.T, sig syscall.Signal, first, second int) {
	t.Helper()
	must(t, syscall.Kill(first, sig))
	for giveUp := time.Now().Add(promptly); syscall.Kill(first, 0) == nil; time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("process %d has outlived %v", first, sig)
		}
	}
	signalAll(sig, second)
}

func (p *process) wait() {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("%q has not exited", p.Args)
	}
}

// starved reports whether a run never began its wait. A short -w leaves a second
// for the first answer, which a loaded machine can miss.
func (p *process) starved() bool {
	p.t.Helper()
	p.wait()
	return strings.Contains(p.stderr.String(), "no answer to the first attempt")
}

func (p *process) exits(status int) *process {
	p.t.Helper()
	p.wait()
	if got := p.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%q: status %d, want %d", p.Args, got, status)
	}
	return p
}

// An output is what a process has written so far.
type output struct {
	t    *testing.T
	mu   sync.Mutex
	text strings.Builder
	seen int
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// await waits for a match after the last one awaited, and returns it.
func (o *output) await(pattern string) (match string) {
	o.t.Helper()
	re := regexp.MustCompile(pattern)
	testbed.Eventually(o.t, patience, "the output "+pattern, func() bool {
		text := o.String()[o.seen:]
		at := re.FindStringIndex(text)
		if at != nil {
			match, o.seen = text[at[0]:at[1]], o.seen+at[1]
		}
		return at != nil
	})
	return match
}

// has requires a match in the output of a process that has exited.
func (o *output) has(pattern string) {
	o.t.Helper()
	if !regexp.MustCompile(pattern).MatchString(o.String()) {
		o.t.Fatalf("no match for %s in:\n%s", pattern, o)
	}
}
