//go:build unix

package cli_test

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch/internal/testbed"
)

func TestAJobThatIsToldToStopIsNoSuccessInAnyOrderOfSignals(t *testing.T) {
	t.Parallel()
	for name, tell := range map[string]func(t *testing.T, run, job, parent int){
		"the run":         func(_ *testing.T, run, _, _ int) { signalAll(syscall.SIGTERM, run) },
		"a hangup":        func(_ *testing.T, run, _, _ int) { signalAll(syscall.SIGHUP, run) },
		"its parent":      func(_ *testing.T, _, _, parent int) { signalAll(syscall.SIGTERM, parent) },
		"the run first":   func(_ *testing.T, run, job, _ int) { signalAll(syscall.SIGTERM, run, job) },
		"the job first":   func(_ *testing.T, run, job, _ int) { signalAll(syscall.SIGTERM, job, run) },
		"after its death": func(t *testing.T, run, job, _ int) { signalInTurn(t, syscall.SIGTERM, job, run) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := onEmbedded(t)
			p := u.start("run", "--once-per", "520w", "job", "-c", "trap 'exit 0' TERM HUP; echo $PPID > parent; "+work)
			tell(t, p.Process.Pid, u.number("started"), u.number("parent"))
			p.exits(0).stderr.has("told to stop.*not stored")
			u.run(0, "run", "--once-per", "520w", "job", "--", "true")
		})
	}
}

func TestElectOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	cmd := u.command("redlatch", "elect", "--verbose", "boss", "-c", "exec 2>/dev/null; echo inside; "+work+"; kill -PIPE $$")
	cmd.Stderr = brokenPipe(t)
	p := u.spawn(cmd)
	p.stdout.await("inside")
	u.run(0, "revoke", "boss", "--reason", "test")
	p.stdout.await("inside")
	u.touch("finish")
	p.exits(128 + int(syscall.SIGPIPE)) // The command has not been made to ignore it.
}

func TestARunWaitsForAServerThatIsLoadingOrBusy(t *testing.T) {
	t.Parallel()
	for state, enter := range map[string]func(*testing.T, *testbed.Server) (leave func()){
		"LOADING": func(t *testing.T, server *testbed.Server) func() {
			admin := server.Admin()
			for i := range 2000 {
				must(t, admin.SetRange(t.Context(), strconv.Itoa(i), 1024, "x").Err())
			}
			must(t, admin.Save(t.Context()).Err())
			var restart sync.WaitGroup
			restart.Go(server.RestartFromLastSnapshot)
			leave := sync.OnceFunc(func() {
				must(t, admin.ConfigSet(context.Background(), "key-load-delay", "0").Err())
				restart.Wait()
			})
			t.Cleanup(leave)
			return leave
		},
		"BUSY": func(t *testing.T, server *testbed.Server) func() {
			go server.Admin().Eval(t.Context(), "while true do end", nil)
			return func() { must(t, server.Admin().ScriptKill(t.Context()).Err()) }
		},
	} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			if testbed.Start(t).Major < 7 {
				t.Skip("this server cannot be told to answer often while it loads")
			}
			server := testbed.Start(t, "--lua-time-limit", "10",
				"--key-load-delay", "20000", "--loading-process-events-interval-bytes", "1024", "--rdbcompression", "no")
			u := newUser(t, server.URL())
			leave := enter(t, server)
			testbed.Eventually(t, patience, state, func() bool {
				err := server.Admin().Get(t.Context(), "key").Err()
				return err != nil && strings.HasPrefix(err.Error(), state)
			})
			u.run(69, "run", "-n", "job", "--", "true").stderr.has(state)
			waiters := []*process{u.start("run", "--verbose", "-w", "100", "job", "--", "true"), u.start("elect", "--verbose", "boss", "--", "true")}
			for _, p := range waiters {
				p.stderr.await("waiting for.*" + state)
			}
			leave()
			for _, p := range waiters {
				p.exits(0)
			}
		})
	}
}

func TestARunOnAReplicaDoesNotWaitForEver(t *testing.T) {
	t.Parallel()
	newUser(t, testbed.StartReplicated(t).Replica.URL()).run(69, "run", "job", "--", "true").stderr.has("replica")
}

func TestElectFollowsARotatedPassword(t *testing.T) {
	t.Parallel()
	server := testbed.StartACL(t, "app", "old", "~*", "&*", "+@all")
	u := newUser(t, "redis://app@"+server.Addr)
	u = u.with("REDLATCH_PASSWORD_FILE=" + u.write("password", "old\n"))
	p := u.start("elect", "--lease", "2", "boss", "-c", "echo inside; "+work)
	p.stdout.await("inside")

	// The server changes first, and the file is empty for a while.
	u.write("password")
	must(t, server.Admin().Do(t.Context(), "acl", "setuser", "app", "resetpass", ">new").Err())
	must(t, server.Admin().Do(t.Context(), "client", "kill", "user", "app").Err())
	p.stderr.await(`unavailable.*WRONGPASS.*campaigning again`)
	u.write("password", "new\n")
	p.stdout.await("inside")
	u.touch("finish")
	p.exits(0)
}

func TestAJobOutlivesARestartThatRotatesThePassword(t *testing.T) {
	t.Parallel()
	server := testbed.StartACL(t, "app", "new", "~*", "&*", "+@all")
	must(t, server.Admin().Do(t.Context(), "acl", "setuser", "app", "resetpass", ">old").Err())
	u := newUser(t, "redis://app@"+server.Addr)
	p := u.with("REDLATCH_PASSWORD_FILE="+u.write("password", "old\n")).hold("--verbose", "job")
	server.Restart()
	testbed.Eventually(t, patience, "a refused login", func() bool { return len(server.Admin().ACLLog(t.Context(), 1).Val()) > 0 })
	u.write("password", "new\n")
	p.stderr.await("reclaimed")
	u.touch("finish")
	p.exits(0)
}

func TestElectFollowsRotatedCertificates(t *testing.T) {
	t.Parallel()
	server, next := testbed.StartTLS(t, "--tls-auth-clients", "yes"), testbed.StartTLS(t)
	u := newUser(t, "rediss://"+server.Addr)
	install := func(from *testbed.TLSServer) {
		u.write("ca", textOf(t, from.CAFile))
		u.write("cert", textOf(t, from.CertFile))
		u.write("key", textOf(t, from.KeyFile))
	}
	install(server)
	p := u.start("elect", "--tls-ca", "ca", "--tls-cert", "cert", "--tls-key", "key", "boss", "-c", "echo inside; "+work)
	p.stdout.await("inside")

	install(next)
	for from, to := range map[string]string{next.CAFile: server.CAFile, next.CertFile: server.CertFile, next.KeyFile: server.KeyFile} {
		must(t, os.WriteFile(to, []byte(textOf(t, from)), 0o600))
	}
	must(t, server.Admin().ConfigSet(t.Context(), "tls-session-caching", "no").Err()) // Any such change loads the files again.
	must(t, server.Admin().Do(t.Context(), "client", "kill", "type", "normal").Err())
	u.touch("finish")
	p.exits(0).stderr.has("^$")
}
