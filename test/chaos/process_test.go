//go:build chaos && linux

package chaos

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/redlatch/redlatch/internal/testbed"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

// A worker is a place for one process after another, all with the same journal.
type worker struct {
	binary   string
	released bool // its binary is of a released version
	plan     plan.Plan
	journal  *history.Journal
	proxies  []*testbed.Proxy // one for each address that it uses, or none
	*process
}

type process struct {
	cmd     *exec.Cmd
	stdin   io.Writer
	drained atomic.Bool
	exited  chan struct{}
	stderr  bytes.Buffer
}

func (s *site) newWorker(binary string, p plan.Plan, proxied bool) *worker {
	p.Journal, p.Proxies = filepath.Join(s.t.TempDir(), "journal"), map[string]string{}
	journal, err := history.Open(p.Journal)
	must(s.t, err)
	w := &worker{binary: binary, plan: p, journal: journal}
	through := func(server *testbed.Server, proxy *testbed.Proxy) {
		proxy.Forget()
		w.proxies, p.Proxies[server.Addr] = append(w.proxies, proxy), proxy.Addr
	}
	switch {
	case s.pair != nil && proxied:
		through(s.pair.Primary, s.pair.Primary.Proxy())
	case s.pair != nil:
		through(s.pair.Primary, s.pair.Primary.Relay())
	case proxied:
		for _, server := range s.servers {
			through(server, server.Proxy())
		}
	}
	s.t.Cleanup(func() { s.kill(w) })
	return w
}

func (s *site) spawn(w *worker) {
	w.plan.Seed = s.Uint64()
	text, err := json.Marshal(w.plan)
	must(s.t, err)
	p := &process{cmd: exec.Command(w.binary, string(text)), exited: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), "GORACE=halt_on_error=1")
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.cmd.Stderr = &p.stderr
	p.stdin, err = p.cmd.StdinPipe()
	must(s.t, err)
	stdout, err := p.cmd.StdoutPipe()
	must(s.t, err)
	must(s.t, p.cmd.Start())
	go func() {
		defer close(p.exited)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			p.drained.Store(lines.Text() == "drained")
		}
		_ = p.cmd.Wait()
	}()
	w.process = p
}

// kill ends the worker's process, and fails the test if it had ended by itself.
func (s *site) kill(w *worker) {
	if w.process == nil {
		return
	}
	_ = w.cmd.Process.Kill() // fails only if it has exited
	<-w.exited
	if w.cmd.ProcessState.Exited() {
		s.t.Errorf("worker %d: %v\n%s", w.cmd.Process.Pid, w.cmd.ProcessState, &w.stderr)
	}
	w.process = nil
}

// await waits until cond is true of every worker, none of which may exit.
func (s *site) await(what string, cond func(*worker) bool) {
	s.t.Helper()
	for _, w := range s.workers {
		testbed.Eventually(s.t, 3*plan.Patience, fmt.Sprintf("worker %d %s", w.cmd.Process.Pid, what), func() bool {
			select {
			case <-w.exited:
				s.t.Fatalf("a worker exited while waiting for it %s", what)
			default:
			}
			return cond(w)
		})
	}
}
