//go:build interop

// Package interop tests redlatch against real Redisson, which runs in the Java
// program beside these files. Run it with make interop.
package interop

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// A peer is a running Peer.java, which describes the lines exchanged.
type peer struct {
	in     io.Writer
	exited chan struct{}

	mu      sync.Mutex
	answers []chan string // by thread
}

func startPeer(t *testing.T, topology string, servers []*testbed.Server, watchdog time.Duration) *peer {
	t.Helper()
	version := os.Getenv("REDISSON_VERSION")
	if version == "" {
		t.Fatal("REDISSON_VERSION is not set: run make interop")
	}
	var addrs []string
	for _, server := range servers {
		addrs = append(addrs, server.Addr)
	}
	classpath := filepath.Join("target", version, "classes") + string(filepath.ListSeparator) + filepath.Join("target", version, "dependency", "*")
	cmd := exec.Command("java", "-XX:TieredStopAtLevel=1", "-cp", classpath,
		"Peer", topology, strings.Join(addrs, ","), fmt.Sprint(watchdog.Milliseconds()))
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())

	p := &peer{in: in, exited: make(chan struct{})}
	go p.read(out)
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
		_ = cmd.Wait()
	})
	receive(t, p.thread(t, "lock", "started").start("isLocked"), time.Minute)
	return p
}

func (p *peer) read(out io.Reader) {
	defer close(p.exited)
	for lines := bufio.NewScanner(out); lines.Scan(); {
		id, answer, _ := strings.Cut(lines.Text(), " ")
		n, err := strconv.Atoi(id)
		if err != nil {
			fmt.Fprintln(os.Stderr, "java:", lines.Text())
			continue
		}
		p.mu.Lock()
		p.answers[n] <- answer
		p.mu.Unlock()
	}
}

// A thread is one Java thread with one Redisson object. It makes one call at a time.
type thread struct {
	t          *testing.T
	peer       *peer
	id         int
	kind, name string
	answers    chan string
}

func (p *peer) thread(t *testing.T, kind, name string) *thread {
	p.mu.Lock()
	defer p.mu.Unlock()
	th := &thread{t, p, len(p.answers), kind, name, make(chan string, 1)}
	p.answers = append(p.answers, th.answers)
	return th
}

// start begins a call, which may block.
func (th *thread) start(call string, number ...int64) <-chan outcome[string] {
	return async(func() (string, error) {
		if _, err := fmt.Fprintln(th.peer.in, th.id, call, th.kind, th.name, cmp.Or(number...)); err != nil {
			return "", err
		}
		select {
		case answer := <-th.answers:
			if value, ok := strings.CutPrefix(answer, "ok "); ok {
				return value, nil
			}
			return "", fmt.Errorf("%s on Redisson's %s: %s", call, th.kind, answer)
		case <-th.peer.exited:
			return "", fmt.Errorf("%s on Redisson's %s: the JVM has exited", call, th.kind)
		}
	})
}

func (th *thread) do(call string, number ...int64) string {
	th.t.Helper()
	return receive(th.t, th.start(call, number...), promptly)
}

func (th *thread) expect(call string, want any, number ...int64) {
	th.t.Helper()
	if got := th.do(call, number...); got != fmt.Sprint(want) {
		th.t.Fatalf("%s on Redisson's %s = %s, want %v", call, th.kind, got, want)
	}
}

func (th *thread) number(call string) int64 {
	th.t.Helper()
	n, err := strconv.ParseInt(th.do(call), 10, 64)
	must(th.t, err)
	return n
}

// as returns the same Java thread with another kind of object.
func (th *thread) as(kind string) *thread {
	other := *th
	other.kind = kind
	return &other
}
