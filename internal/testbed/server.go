package testbed

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Server is one server process. Its exported fields do not change.
type Server struct {
	Addr    string // host:port, or the socket's path for StartUnix
	Version string // such as "7.0.15"
	Major   int    // the first number of Version

	t       TB
	binary  string
	dir     string
	port    int
	args    []string
	options redis.Options // what a client needs to get in
	admin   *redis.Client

	mu        sync.Mutex
	proc      *process
	paused    bool
	replicaOf int // the port it replicates from, or 0
}

// Start starts a server without persistence. args are added to its command
// line, as in Start(t, "--maxmemory", "2mb"). It has a marker, as all have that
// this package starts unless it says otherwise: see Mark.
func Start(t TB, args ...string) *Server {
	t.Helper()
	s := StartNew(t, args...)
	s.Mark("")
	return s
}

// StartNew is Start without the marker, so that the first lock waits for a grace period.
func StartNew(t TB, args ...string) *Server {
	t.Helper()
	s := newServer(t)
	s.args = append(s.args, args...)
	s.launch()
	return s
}

func newServer(t TB) *Server {
	t.Helper()
	s := &Server{t: t, binary: serverBinary(t), dir: t.TempDir(), port: reservePort(t)}
	s.Addr = hostPort(s.port)
	s.options = redis.Options{Network: "tcp", Addr: s.Addr}
	s.args = []string{
		"--bind", loopback, "--port", strconv.Itoa(s.port), "--dir", s.dir,
		"--save", "", "--appendonly", "no",
		// After a diskless sync the primary holds back writes until the replica's
		// next acknowledgement, so WAIT can fail for a second on a link that is up.
		"--repl-diskless-sync", "no",
	}
	return s
}

var versionLine = regexp.MustCompile(`version[= ]((\d+)[\d.]*)`)

func (s *Server) launch() {
	s.t.Helper()
	s.run()
	s.t.Cleanup(s.Kill)
	version := versionLine.FindStringSubmatch(s.Log())
	if version == nil {
		s.t.Fatalf("testbed: no version in the log of %s:\n%s", s.binary, s.Log())
		return
	}
	s.Version = version[1]
	s.Major, _ = strconv.Atoi(version[2])
	s.admin = s.Client(func(o *redis.Options) { o.ReadTimeout = patience })
}

func (s *Server) run(once ...string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	args := slices.Concat(s.args, once)
	if s.replicaOf != 0 {
		args = slices.Concat(args, []string{"--replicaof", loopback, strconv.Itoa(s.replicaOf)})
	}
	proc, err := startProcess(s.binary, args)
	must(s.t, "start "+s.binary, err)
	s.proc, s.paused = proc, false
}

// URL returns the server's address, with credentials if it needs any, in the
// form that redis.ParseURL reads.
func (s *Server) URL() string { return urlOf(s.options) }

func urlOf(o redis.Options) string {
	u := url.URL{Scheme: "redis", Host: o.Addr}
	switch {
	case o.Network == "unix":
		u = url.URL{Scheme: "unix", Path: o.Addr}
	case o.TLSConfig != nil:
		u.Scheme = "rediss"
	}
	if o.Username != "" {
		u.User = url.UserPassword(o.Username, o.Password)
	}
	return u.String()
}

// Client returns a new client with go-redis's default options, as changed by
// tweak. It is closed on cleanup.
func (s *Server) Client(tweak ...func(*redis.Options)) *redis.Client {
	return newClient(s.t, s.options, tweak)
}

func newClient(t TB, o redis.Options, tweak []func(*redis.Options)) *redis.Client {
	o.TLSConfig = o.TLSConfig.Clone()
	for _, f := range tweak {
		f(&o)
	}
	c := redis.NewClient(&o)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// Admin returns the server's one shared client, for looking at and changing
// its state. It has every permission, also after StartACL. Do not close it.
func (s *Server) Admin() *redis.Client { return s.admin }

// PID returns the process id, which changes on Restart.
func (s *Server) PID() int { return s.process().cmd.Process.Pid }

// Log returns what the server has logged since it was last started.
func (s *Server) Log() string { return s.process().log() }

// Kill ends the server as a crash would, and waits until it is gone. Its port
// stays reserved.
func (s *Server) Kill() { s.process().kill() }

// Restart kills the server if it is running, and starts it again, empty, at the
// same address. A replica or a cluster node keeps its role.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	must(s.t, "remove replication's snapshot", os.RemoveAll(filepath.Join(s.dir, "dump.rdb")))
	s.run()
}

// RestartFromSnapshot has the server save an RDB file, kills it after age, and
// starts it from that file. All that it took in between is lost.
func (s *Server) RestartFromSnapshot(age time.Duration) {
	s.t.Helper()
	s.do("save")
	time.Sleep(age)
	s.Kill()
	s.run()
}

// RestartFromLog has the server sync each write to an append-only file, kills it
// after age, and starts it from that file. Nothing that it has answered is lost.
func (s *Server) RestartFromLog(age time.Duration) {
	s.t.Helper()
	s.do("config", "set", "appendfsync", "always")
	s.do("config", "set", "appendonly", "yes")
	Eventually(s.t, patience, "the append-only file of "+s.Addr, func() bool {
		state := s.admin.InfoMap(context.Background(), "persistence").Val()["Persistence"]
		return state["aof_rewrite_in_progress"] == "0" && state["aof_rewrite_scheduled"] == "0"
	})
	time.Sleep(age)
	s.Kill()
	s.run("--appendonly", "yes")
	s.do("config", "set", "appendonly", "no")
}

// Pause freezes the process. Its sockets stay open and its keys go on ageing.
func (s *Server) Pause() {
	s.t.Helper()
	s.signal(pauseSignal, true)
}

// Resume undoes Pause.
func (s *Server) Resume() {
	s.t.Helper()
	s.signal(resumeSignal, false)
}

func (s *Server) signal(sig os.Signal, paused bool) {
	s.t.Helper()
	if sig == nil {
		s.t.Skipf("skipping a test that pauses a server: this system has no SIGSTOP")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	must(s.t, "signal "+s.Addr, s.proc.cmd.Process.Signal(sig))
	s.paused = paused
}

func (s *Server) process() *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.proc
}

// running reports whether the server is neither killed nor paused.
func (s *Server) running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.paused && !isClosed(s.proc.exited)
}

// do runs a command that has to succeed.
func (s *Server) do(args ...any) *redis.Cmd {
	s.t.Helper()
	cmd := s.admin.Do(context.Background(), args...)
	must(s.t, fmt.Sprintf("%v on %s", args[:min(len(args), 5)], s.Addr), cmd.Err())
	return cmd
}

// replication returns a field of INFO replication, or "" if there is none.
func (s *Server) replication(field string) string {
	for line := range strings.Lines(s.admin.Info(context.Background(), "replication").Val()) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// writeFile writes a file in the server's directory and returns its path.
func (s *Server) writeFile(name string, data []byte) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name)
	must(s.t, "write "+name, os.WriteFile(path, data, 0o600))
	return path
}
