//go:build unix

package cli_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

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
	if keys := server.Admin().Keys(t.Context(), "*").Val(); len(keys) > 0 {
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
	u.diagnose(1, "danger eviction: volatile-lru.*noeviction")
	u.run(1, "doctor").stdout.has(server.Addr + `\n(?s).*danger +eviction +volatile-lru[^\n]*\n +Fix: CONFIG SET`)
	set("maxmemory-policy", "noeviction")
	set("maxmemory", "1")
	u.diagnose(1, "warning eviction: .*of maxmemory is used")
}

func TestDoctorNamesRefusedCommands(t *testing.T) {
	t.Parallel()
	server := testbed.StartACL(t, "app", "secret", "~*", "+@scripting", "+@read", "+@write", "+time", "-scan")
	u := newUser(t, server.URL())
	for _, command := range []string{"SUBSCRIBE", "PUBLISH", "INFO", "WAIT", "SCAN"} {
		u.diagnose(0, "warning commands: "+command+" fails")
	}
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
	u.diagnose(1, "ok persistence", "--restart-guard", "1h") // and too young to vote
	newUser(t, urls[0], urls[1], servers[1].Proxy().URL()).diagnose(1, "danger quorum: .*the same server")
	newUser(t, append(urls, testbed.Start(t).URL())...).diagnose(0, "warning quorum")
	servers[2].Kill()
	u.diagnose(1, "danger server: .*refused")
}
