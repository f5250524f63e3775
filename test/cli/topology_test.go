//go:build unix

package cli_test

import (
	"crypto/tls"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/testbed"
)

func startQuorum(t *testing.T) (servers []*testbed.Server, urls []string) {
	for range 3 {
		server := testbed.Start(t)
		servers, urls = append(servers, server), append(urls, server.URL())
	}
	return servers, urls
}

func sentinelURL(s *testbed.Sentinel) string {
	return "redis+sentinel://" + s.Addrs[0] + "?master_name=" + s.Name + "&addr=" + s.Addrs[1] + "&addr=" + s.Addrs[2]
}

func TestEveryCommandWorksOnEveryTopology(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *user{
		"database": func(t *testing.T) *user { return newUser(t, "redis://"+testbed.Start(t).Addr+"/3") },
		"unix":     func(t *testing.T) *user { return newUser(t, testbed.StartUnix(t).URL()) },
		"sentinel": func(t *testing.T) *user { return newUser(t, sentinelURL(testbed.StartSentinel(t))) },
		"cluster": func(t *testing.T) *user {
			c := testbed.StartCluster(t, 1)
			return newUser(t, "redis+cluster://"+c.Addrs[0]+"?addr="+c.Addrs[1])
		},
		"quorum": func(t *testing.T) *user {
			_, urls := startQuorum(t)
			return newUser(t, urls...)
		},
		"tls": func(t *testing.T) *user {
			s := testbed.StartTLS(t, "--tls-auth-clients", "yes")
			return newUser(t, "rediss://"+s.Addr).with("REDLATCH_TLS_CA="+s.CAFile, "REDLATCH_TLS_CERT="+s.CertFile, "REDLATCH_TLS_KEY="+s.KeyFile)
		},
		"acl": func(t *testing.T) *user {
			s := testbed.StartACL(t, "app", "hunter2", "~app:*", "~{app:*", "~redisson_lock_token:{app:*", "~redisson_lock_queue:{app:*", "&*", "+@all", "-@admin")
			return newUser(t, "redis://"+s.Addr).with("REDLATCH_USER=app", "REDLATCH_PASSWORD=hunter2", "REDLATCH_PREFIX=app:")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := start(t)
			u.count(4, "--fenced")
			u.run(0, "run", "job", "--", "redlatch", "run", "-n", "job", "--", "true")

			// On a cluster, a, b and c are on three shards.
			holder := u.hold("a")
			u.hold("-s", "b")
			u.hold("-x", "c")
			u.run(1, "run", "-n", "a", "--", "true")
			for _, args := range [][]string{{"ls", "--json", "?"}, {"top", "--json", "--count", "1", "?"}} {
				if got := names(decode[[]lockJSON](u.run(0, args...))); !slices.Equal(got, []string{"a", "b", "c"}) {
					t.Errorf("%v: %v", args, got)
				}
			}
			if got := decode[lockJSON](u.run(0, "show", "--json", "a")).Holders; len(got) != 1 || got[0].PID != holder.Process.Pid {
				t.Errorf("holders: %+v", got)
			}
			u.run(0, "unlock", "--force", "a").stdout.has("^took a from")
			u.run(0, "run", "-w", "15", "a", "--", "true")
			u.run(0, "doctor").stdout.has(`ok +locking`)

			if name == "quorum" {
				u.run(64, "forget", "nightly").stderr.has("quorum")
				return
			}
			u.run(0, "run", "--once-cron", "0 0 29 2 *", "nightly", "--", "true")
			u.run(0, "__complete", "forget", "").stdout.has("^nightly\n:")
			u.run(0, "forget", "nightly").stdout.has("^forgot that nightly succeeded")
		})
	}
}

func TestARunComesThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := testbed.StartSentinel(t)
	u := newUser(t, sentinelURL(sentinel))
	p := u.hold("--lease", "5m", "job")
	sentinel.Failover()
	u.run(1, "run", "-n", "job", "--", "true")
	u.touch("finish")
	p.exits(0)
	u.run(0, "run", "-n", "job", "--", "true")
}

func TestAQuorumNeedsAMajority(t *testing.T) {
	t.Parallel()
	servers, urls := startQuorum(t)
	u := newUser(t, urls...)
	u.hold("seen")
	u.run(0, "show", "seen").stdout.has("waiters: +unknown")
	u.run(0, "top", "--count", "1").stdout.has(`(?s)waiters: unknown.*\nseen .*s +unknown `)
	u.run(64, "run", "--limit", "2", "job", "--", "true")
	u.run(64, "run", "--fair", "job", "--", "true")
	u.run(69, "run", "-n", "--restart-guard", "1h", "job", "--", "true")
	servers[0].Kill()
	u.count(4, "--redis", urls[0], "--redis", urls[1], "--redis", urls[2])
	servers[1].Kill()
	u.run(69, "run", "job", "--", "true").stderr.has(servers[1].Addr)
}

func TestReplicasMustAcknowledge(t *testing.T) {
	t.Parallel()
	pair := testbed.StartReplicated(t)
	u := newUser(t, pair.Primary.URL())
	u.run(0, "run", "--replicas", "1", "--replica-timeout", "3", "a", "--", "true")
	pair.Link.Blackhole()
	waiter := u.start("run", "--verbose", "a", "--", "true")
	u.run(69, "run", "-n", "--replicas", "1", "--replica-timeout", "0.1", "b", "--", "true").stderr.has("0 of 1 replicas.*--replicas requires")
	u.run(69, "run", "-n", "c", "--", "true").stderr.has("replica")
	u.run(0, "run", "--replicas", "0", "d", "--", "true")
	waiter.stderr.await("redlatch: waiting for lock .*0 of 1 replicas.*--replicas")
	pair.Link.Heal()
	waiter.exits(0)
}

func TestARefusedCertificateIsNamed(t *testing.T) {
	t.Parallel()
	server := testbed.StartTLS(t)
	u := newUser(t, "rediss://"+server.Addr).trustingNobody()
	u.run(69, "run", "job", "--", "true").stderr.has("certificate")
	u.run(0, "run", "--tls-ca", server.CAFile, "job", "--", "true")
}

func TestARefusedCertificateIsNotTriedOverAndOver(t *testing.T) {
	t.Parallel()
	if _, err := redis.ParseURL("rediss://?dialer_retries=1"); err != nil {
		t.Skip("this version of go-redis has no such option to compare with")
	}
	handshakes := func(query string) int32 {
		var n atomic.Int32
		server := httptest.NewUnstartedServer(nil)
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
			n.Add(1)
			return nil, nil
		}}
		server.StartTLS()
		defer server.Close()
		newUser(t, "rediss://"+server.Listener.Addr().String()+query).trustingNobody().run(69, "run", "job", "--", "true")
		return n.Load()
	}
	if usual, once := handshakes(""), handshakes("?dialer_retries=1"); usual == 0 || usual > once {
		t.Errorf("%d handshakes, and %d with one dial for each connection", usual, once)
	}
}

// trustingNobody spares a command the reading of the system's authorities,
// which counts against its first answer and is slow under the race detector.
func (u *user) trustingNobody() *user {
	return u.with("SSL_CERT_FILE="+os.DevNull, "SSL_CERT_DIR="+u.t.TempDir())
}

func TestARefusedPasswordIsNamedAndNotPrinted(t *testing.T) {
	t.Parallel()
	server := testbed.StartACL(t, "app", "right", "~*", "&*", "+@all")
	u := newUser(t, "redis://app:hunter2@"+server.Addr)
	for _, args := range [][]string{{"run", "--verbose", "job", "true"}, {"ls"}, {"doctor"}} {
		p := u.run(69, args...)
		if out := p.stdout.String() + p.stderr.String(); strings.Contains(out, "hunter2") || !strings.Contains(out, "WRONGPASS") {
			t.Errorf("%v printed %q", args, out)
		}
	}
	u.run(0, "run", "--redis", server.URL(), "job", "--", "true")
}
