//go:build unix

package cli_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/locktest"
	"github.com/redlatch/redlatch/internal/testbed"
)

type findingJSON struct {
	Server string `json:"server"`
	Check  string `json:"check"`
	Level  string `json:"level"`
	Detail string `json:"detail"`
	Fix    string `json:"fix"`
}

// diagnose requires doctor's status, and a finding "level check: detail fix" that matches pattern.
func (u *user) diagnose(status int, pattern string, args ...string) []findingJSON {
	u.t.Helper()
	findings := decode[[]findingJSON](u.run(status, append([]string{"doctor", "--json"}, args...)...))
	var lines []string
	for _, f := range findings {
		if (f.Level == "ok") != (f.Fix == "") {
			u.t.Errorf("level and fix disagree: %+v", f)
		}
		lines = append(lines, f.Level+" "+f.Check+": "+f.Detail+" "+f.Fix)
	}
	if !slices.ContainsFunc(lines, regexp.MustCompile("^"+pattern).MatchString) {
		u.t.Fatalf("no match for %s in:\n%s", pattern, strings.Join(lines, "\n"))
	}
	return findings
}

func TestDoctorPassesASoundServerAndLeavesNothing(t *testing.T) {
	t.Parallel()
	server := testbed.Start(t, "--appendonly", "yes", "--appendfsync", "always")
	for _, f := range newUser(t, server.URL()).diagnose(0, "ok persistence") {
		if f.Level != "ok" {
			t.Errorf("%+v", f)
		}
	}
	if keys := locktest.Keys(t, server); len(keys) > 0 {
		t.Errorf("keys left: %v", keys)
	}
}

func TestDoctorJudgesSettings(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	set := func(name, value string) { must(t, server.Admin().ConfigSet(t.Context(), name, value).Err()) }
	u.diagnose(0, "warning persistence: a restart forgets.*appendonly yes")
	u.diagnose(1, "danger replicas", "--replicas", "1", "--replica-timeout", "0.1")
	set("appendonly", "yes")
	u.diagnose(0, "warning persistence: appendfsync is everysec")
	set("maxmemory-policy", "volatile-lru")
	u.diagnose(0, "warning eviction")
	set("maxmemory", "1gb")
	u.diagnose(1, "danger eviction: volatile-lru.*750ms slower.*cut off.*noeviction")
	u.run(1, "doctor").stdout.has(server.Addr + `\n(?s).*danger +eviction +volatile-lru[^\n]*\n +Fix: CONFIG SET`)
	set("maxmemory-policy", "noeviction")
	set("maxmemory", "1")
	u.diagnose(1, "warning eviction: .*of maxmemory is used")
	u.diagnose(1, "danger locking: .*the server is full.*raise maxmemory")
}

func TestDoctorNamesRefusedCommands(t *testing.T) {
	t.Parallel()
	server := testbed.StartACL(t, "app", "secret", "~*", "+@scripting", "+@read", "+@write", "+time", "-scan")
	u := newUser(t, server.URL())
	for _, command := range []string{"SUBSCRIBE", "PUBLISH", "INFO", "WAIT", "SCAN"} {
		u.diagnose(0, "warning commands: "+command+" fails")
	}
	u.diagnose(0, "warning commands: CLIENT INFO fails")
	must(t, server.Admin().Do(t.Context(), "acl", "setuser", "app", "-@scripting").Err())
	u.diagnose(1, "danger locking: .*NOPERM")
}

func TestDoctorWeighsLatencyAgainstTheLease(t *testing.T) {
	t.Parallel()
	proxy := testbed.Start(t).Proxy()
	proxy.SetLatency(150 * time.Millisecond)
	u := newUser(t, proxy.URL())
	u.diagnose(0, "ok latency", "--lease", "10m")
	u.diagnose(0, "warning latency", "--lease", "4s")
	u.diagnose(1, "danger latency", "--lease", "300ms")
}

func TestDoctorKnowsASentinelSetUp(t *testing.T) {
	t.Parallel()
	sentinel := testbed.StartSentinel(t)
	u := newUser(t, sentinelURL(sentinel))
	u.diagnose(0, "ok replicas: 1 connected")
	u.diagnose(0, "warning replicas: 0 of 1", "--replicas", "0")
	u.diagnose(1, "danger server: this is a replica", "--redis", sentinel.Replica.URL())
	u.diagnose(1, `danger server: .*redis\+sentinel`, "--redis", "redis://"+sentinel.Addrs[0])
}

func TestDoctorVisitsEveryShard(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, 0)
	u := newUser(t, "redis+cluster://"+cluster.Addrs[0])
	findings := u.diagnose(0, "warning replicas: none")
	for _, addr := range cluster.Addrs {
		if !slices.ContainsFunc(findings, func(f findingJSON) bool { return f.Server == addr }) {
			t.Errorf("nothing about %s", addr)
		}
	}
	u.diagnose(1, `danger server: .*redis\+cluster`, "--redis", "redis://"+cluster.Addrs[0])
}

func TestDoctorKnowsAQuorum(t *testing.T) {
	t.Parallel()
	servers, urls := startQuorum(t)
	u := newUser(t, urls...)
	u.diagnose(0, "warning persistence: .*--restart-guard 30s")
	u.diagnose(0, "ok persistence", "--restart-guard", "1h")
	newUser(t, urls[0], urls[1], servers[1].Proxy().URL()).diagnose(1, "danger quorum: .*the same server")
	newUser(t, append(urls, testbed.Start(t).URL())...).diagnose(0, "warning quorum")
	servers[2].Kill()
	u.diagnose(1, "danger server: .*refused")
}

func TestDoctorCallsNothingSafeThatItCouldNotCheck(t *testing.T) {
	t.Parallel()
	pair := testbed.StartReplicated(t)
	for omitted, unknown := range map[string][]string{
		`.*`: {"server", "eviction", "persistence", "replicas"},
		`role|connected_slaves|slave\d|master_\w+`: {"server", "replicas"},
		`maxmemory_policy`:                         {"eviction"},
	} {
		proxy := pair.Primary.Proxy()
		fields := regexp.MustCompile(`(?m)^(` + omitted + `):.*\n`)
		proxy.RewriteInfo(func(info string) string { return fields.ReplaceAllString(info, "") })
		u := newUser(t, proxy.URL())
		for _, check := range unknown {
			u.diagnose(0, "warning "+check+": .*known")
		}
	}

	proxy := pair.Primary.Proxy()
	proxy.Reject(testbed.Command("wait"), "ERR unknown command 'wait'")
	newUser(t, proxy.URL()).diagnose(0, "warning replicas: 1 connected, but WAIT fails")

	servers, urls := startQuorum(t)
	nameless := servers[0].Proxy()
	nameless.Reject(testbed.Command("info"), "ERR unknown command 'info'")
	newUser(t, nameless.URL(), urls[1], urls[2]).diagnose(0, "warning quorum: .*not known to differ")
}

func TestDoctorJudgesOtherServersAsTheManualDoes(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/deployment.md")
	must(t, err)
	server := testbed.Start(t)
	for _, c := range []struct {
		field, row string
		status     int
		finding    string
	}{
		{"kvrocks_version:2.14.0", "Kvrocks.*tested", 0, "ok server: Kvrocks"},
		{"dragonfly_version:df-v1.30", "Dragonfly.*expected.*allow-undeclared-keys", 0, "warning server: Dragonfly.*allow-undeclared-keys"},
		{"garnet_version:1.0", "Garnet.*unsafe.*lua-transaction-mode", 0, "warning server: Garnet.*two holders.*lua-transaction-mode"},
		{"upstash_version:1.13", "Upstash.*unsafe", 0, "warning server: Upstash.*can lose a lock"},
		{"rlec_version:7.4", "Active-Active.*unsafe", 0, "warning server: Redis Enterprise.*Active-Active"},
		{"role:active-replica", "KeyDB.*unsafe", 1, "danger server: .*several servers"},
	} {
		if !regexp.MustCompile(`(?m)^\| .*` + c.row).Match(manual) {
			t.Errorf("the manual has no row that matches %s", c.row)
		}
		proxy := server.Proxy()
		proxy.RewriteInfo(func(info string) string { return c.field + "\r\n" + info })
		newUser(t, proxy.URL()).diagnose(c.status, c.finding)
	}
}

func TestDoctorFindsAProxyWhoseINFOIsAnotherServers(t *testing.T) {
	t.Parallel()
	other := testbed.Start(t).Admin().Info(t.Context()).Val()
	proxy := testbed.Start(t).Proxy()
	proxy.RewriteInfo(func(string) string { return other })
	u := newUser(t, proxy.URL())
	u.diagnose(0, "warning routing: keys are spread")
	u.diagnose(0, "warning replicas: they are unknown")
}

func TestDoctorCountsTheReplicasThatKeepUp(t *testing.T) {
	t.Parallel()
	proxy := testbed.StartReplicated(t).Primary.Proxy()
	proxy.RewriteInfo(func(info string) string {
		return strings.Replace(info, "connected_slaves:1", "connected_slaves:2\r\nslave1:ip=127.0.0.1,port=1,state=online,offset=0,lag=9", 1)
	})
	newUser(t, proxy.URL()).diagnose(0, "warning replicas: 1 of 2 keep up")
}

func TestDoctorKnowsThatAReplicaHasLeft(t *testing.T) {
	t.Parallel()
	pair := testbed.StartReplicated(t)
	pair.Replica.Kill()
	u := newUser(t, pair.Primary.URL())
	u.diagnose(1, "danger replicas: one has left.*--replicas 0")
	u.diagnose(0, "warning replicas: one has left", "--replicas", "0")
}

func TestDoctorTriesEveryKindAndItsCureFitsTheCause(t *testing.T) {
	t.Parallel()
	server := testbed.StartACL(t, "app", "secret", "~app:*", "&*", "+@all")
	u := newUser(t, server.URL()).with("REDLATCH_PREFIX=app:")
	u.diagnose(1, `danger locking: a fencing token, an election failed: .* Allow the keys ~redisson_lock_token:\{app:\*`)
	u.diagnose(1, `danger locking: .*a reader.* Allow the keys ~\{app:\*`)

	must(t, server.Admin().ConfigSet(t.Context(), "min-replicas-to-write", "1").Err())
	// Redis 6.2 does not hold scripts to this setting, so its locks go on working.
	if server.Admin().Eval(t.Context(), "return redis.call('set', KEYS[1], 1)", []string{"probe"}).Err() != nil {
		u.diagnose(1, "danger locking: .*lower min-replicas-to-write")
	}
	newUser(t, testbed.StartReplicated(t).Replica.URL()).diagnose(1, "danger locking: .*Connect to the primary")
}
