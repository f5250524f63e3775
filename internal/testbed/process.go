package testbed

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"
	"time"
)

const missing = "neither redis-server nor valkey-server is on PATH (make test installs one)"

// announceSkips writes to the terminal, since go test hides all that a passing
// package prints unless it is given -v.
var announceSkips = sync.OnceFunc(func() {
	notice := fmt.Sprintf("%s skips the tests that need a real server: %s\n", filepath.Base(os.Args[0]), missing)
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		_, _ = terminal.WriteString(notice)
		_ = terminal.Close()
	}
})

func serverBinary(t TB) string {
	t.Helper()
	if name := os.Getenv("REDLATCH_TEST_SERVER"); name != "" {
		path, err := exec.LookPath(name)
		must(t, "REDLATCH_TEST_SERVER", err)
		return path
	}
	redis, _ := exec.LookPath("redis-server")
	valkey, _ := exec.LookPath("valkey-server")
	path := cmp.Or(redis, valkey)
	if path == "" {
		if os.Getenv("REDLATCH_TEST_REQUIRE") == "1" {
			t.Fatalf("REDLATCH_TEST_REQUIRE=1, but %s", missing)
		}
		if _, isTest := t.(*testing.T); isTest {
			announceSkips()
		}
		t.Skipf("skipping a test that needs a real server: %s", missing)
	}
	return path
}

// A process is one run of a server. It is the io.Writer of that run's log.
type process struct {
	cmd    *exec.Cmd
	ready  chan struct{}
	exited chan struct{}

	mu     sync.Mutex
	output []byte
}

var readyLine = regexp.MustCompile(`(?i)ready to accept connections|Sentinel ID is|nutcracker-\S+ built for`)

// startProcess returns once the server listens. It learns that from the log,
// which works whatever TLS or ACL settings the server has.
func startProcess(binary string, args []string) (*process, error) {
	p := &process{cmd: exec.Command(binary, args...), ready: make(chan struct{}), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = p, p
	dieWithParent(p.cmd)

	started := make(chan error)
	go func() {
		// The parent-death signal is sent when the thread that forked ends, so
		// that thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}

	select {
	case <-p.ready:
		return p, nil
	case <-p.exited:
		return nil, fmt.Errorf("%v:\n%s", p.cmd.ProcessState, p.log())
	case <-time.After(patience):
		p.kill()
		return nil, fmt.Errorf("not ready after %v:\n%s", patience, p.log())
	}
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output = append(p.output, b...)
	if !isClosed(p.ready) && readyLine.Match(p.output) {
		close(p.ready)
	}
	return len(b), nil
}

func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return string(p.output)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has already exited
	<-p.exited
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
