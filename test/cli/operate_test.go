//go:build unix

package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// These spell out the published JSON, apart from the code that writes it.
type (
	lockJSON struct {
		Name    string       `json:"name"`
		Locked  bool         `json:"locked"`
		Kind    string       `json:"kind"`
		Holders []holderJSON `json:"holders"`
		Lease   int          `json:"lease_left_ms"`
		Waiters int          `json:"waiters"`
		Limit   int          `json:"limit"`
		Queue   []waiterJSON `json:"queue"`
		Grace   int          `json:"grace_ms"`
		Once    any          `json:"once"`
	}
	waiterJSON struct {
		Host   string `json:"host"`
		PID    int    `json:"pid"`
		Label  string `json:"label"`
		Kind   string `json:"kind"`
		Waited int    `json:"waited_ms"`
	}
	holderJSON struct {
		Owner      string `json:"owner"`
		Host       string `json:"host"`
		PID        int    `json:"pid"`
		Count      int    `json:"count"`
		Lease      int    `json:"lease_left_ms"`
		Label      string `json:"label"`
		State      string `json:"state"`
		Age        *int   `json:"age_ms"`
		RenewedAgo *int   `json:"renewed_ago_ms"`
		Revoked    bool   `json:"revoked"`
		Reason     string `json:"reason"`
	}
)

func decode[T any](p *process) (value T) {
	p.t.Helper()
	in := json.NewDecoder(strings.NewReader(p.stdout.String()))
	in.DisallowUnknownFields()
	must(p.t, in.Decode(&value))
	return value
}

func names(locks []lockJSON) (names []string) {
	for _, l := range locks {
		names = append(names, l.Name)
	}
	return names
}

func TestLsListsLocksOfEveryKindAndNothingElse(t *testing.T) {
	t.Parallel()
	u, server, locks := onRedis(t)
	ctx, rdb := t.Context(), server.Admin()
	const java = "0b5e1c3a-7f52-4c1e-9d0a-3f6b8e2a4c71:17"
	must(t, rdb.HSet(ctx, "java", java, 2).Err())
	must(t, rdb.HSet(ctx, "session", "user", "7").Err())
	must(t, rdb.Set(ctx, "cached", "page", 0).Err())
	for _, key := range []string{"java", "session", "cached"} {
		must(t, rdb.Expire(ctx, key, time.Hour).Err())
	}
	holder := u.hold("--fenced", "mutex")
	u.hold("-s", "read")
	u.hold("-s", "read")
	u.hold("-x", "write")
	u.hold("--limit", "3", "pool")
	u.start("run", "mutex", "--", "true")
	awaitWaiters(t, locks, "mutex", 1)

	u.run(0, "ls").stdout.has(fmt.Sprintf(`^NAME +KIND +COUNT +LEASE +WAITERS +HOLDERS +AGE +STATE +LABEL
java +mutex +2 +\S+ +0 +.*%s.* \? +unknown +-
mutex +mutex +1 +\S+s +1 +\S+ \(pid %d\) +\d+s +running +\S+:sh
pool +semaphore +1/3 .*
read +read +2 .*pid.*
 +\S+ \(pid .*
write +write +1 .*
$`, java, holder.Process.Pid))
	u.run(0, "show", "pool").stdout.has(`(?s)kind: +semaphore.*permits: +1/3.*OWNER\n\S+ \(pid \d+\) +1 `)

	listed := decode[[]lockJSON](u.run(0, "ls", "--json", "m*"))
	if len(listed) != 1 || len(listed[0].Holders) != 1 {
		t.Fatalf("ls m*: %+v", listed)
	}
	host, _ := os.Hostname()
	got, h := listed[0], listed[0].Holders[0]
	want := lockJSON{"mutex", true, "mutex", []holderJSON{{h.Owner, host, holder.Process.Pid, 1, h.Lease, h.Label, "running", h.Age, h.RenewedAgo, false, ""}}, got.Lease, 1, 0, got.Queue, 0, nil}
	if len(got.Queue) != 1 || !reflect.DeepEqual(got, want) || got.Lease < 1000 || got.Lease > 30000 || h.Lease < 1000 || !rdb.HExists(ctx, "mutex", h.Owner).Val() {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestAFreeLockIsNoError(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	u.run(0, "show", "job").stdout.has(`^job is not locked\n$`)
	u.run(0, "show", "--json", "job").stdout.has(`^{"name":"job","locked":false,"kind":"","holders":\[\],"lease_left_ms":0,"waiters":0,"limit":0,"queue":\[\],"grace_ms":0,"once":null}\n$`)
	u.run(0, "unlock", "--force", "job").stdout.has(`^job is not locked\n$`)
	u.run(0, "unlock", "--force", "--json", "job").stdout.has(`^{"name":"job","broken":\[\]}\n$`)
}

func TestNamesAndOwnersCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	const name = "a\x1b[2J\n\tb"
	must(t, server.Admin().HSet(t.Context(), name, "0b5e1c3a-7f52-4c1e-9d0a-3f6b8e2a4c71:\x1b[2J", 1).Err())
	must(t, server.Admin().Expire(t.Context(), name, time.Hour).Err())
	for _, p := range []*process{
		u.run(0, "ls"), u.run(0, "show", name), u.run(0, "top", "--count", "1"),
		u.runBriefly(1, "run", "-w", "0.5", "--verbose", name, "true"), u.run(0, "unlock", "--force", "--reason", name, name), u.run(0, "history"),
	} {
		if out := p.stdout.String() + p.stderr.String(); strings.Contains(out, "\x1b") || !strings.Contains(out, `"a\x1b[2J\n\tb"`) {
			t.Errorf("%q printed %q", p.Args, out)
		}
	}
}

func TestUnlockSaysWhomItBrokeAndWakesTheWaiter(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	holder := u.hold("--lease", "1h", "job")
	waiter := u.start("run", "job", "--", "true")
	awaitWaiters(t, locks, "job", 1)
	u.run(0, "unlock", "--force", "job").stdout.has(fmt.Sprintf(`^took job from \S+ \(pid %d\)\n$`, holder.Process.Pid))
	waiter.exits(0)
}

func TestUnlockWithAnOwnerSparesTheOthers(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	u.hold("-s", "doc")
	u.hold("-s", "doc")
	before := decode[lockJSON](u.run(0, "show", "--json", "doc")).Holders
	u.run(0, "unlock", "--force", "--owner", before[0].Owner, "doc").stdout.has(fmt.Sprintf(`pid %d\)`, before[0].PID))
	u.run(0, "unlock", "--force", "--owner", before[0].Owner, "doc").stdout.has("nothing was broken")
	for _, mistyped := range []string{"", "web-9 (pid 1)", before[1].Owner[:len(before[1].Owner)-1]} {
		u.run(1, "unlock", "--force", "--owner", mistyped, "doc").stderr.has("no such owner, and nothing was broken")
	}
	if after := decode[lockJSON](u.run(0, "show", "--json", "doc")).Holders; len(after) != 1 || after[0].Owner != before[1].Owner {
		t.Fatalf("holders: %+v, want only %+v", after, before[1])
	}
	asInLs := fmt.Sprintf("%s (pid %d)", before[1].Host, before[1].PID)
	u.run(0, "unlock", "--force", "--owner", asInLs, "doc").stdout.has("^took doc from")
}

func TestUnlockLeavesAPlainStringAlone(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	must(t, server.Admin().Set(t.Context(), "old", "value", time.Hour).Err())
	u.run(0, "show", "old").stdout.has("kind: +plain")
	u.run(65, "unlock", "--force", "old")
	u.run(1, "run", "-n", "old", "--", "true")
}

func TestLsShowsProgressOnASlowScan(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	must(t, server.Admin().Eval(t.Context(), `for i = 1, 5000 do redis.call('set', 'k' .. i, i) end return 1`, nil).Err())
	u.hold("job")
	proxy := server.Proxy()
	proxy.SetLatency(100 * time.Millisecond)
	ls := u.inTerminal("redlatch", "ls", "--redis", proxy.URL())
	ls.see(`scanned \d+ keys`)
	ls.see(`\njob +mutex`)
	ls.exits(0)
	if n := proxy.Count(testbed.Command("keys")); n > 0 {
		t.Error("ls blocked the server with KEYS")
	}
}

func TestTopPutsTheMostContendedFirst(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	for name, waiters := range map[string]int{"a": 0, "b": 2, "c": 1} {
		u.hold(name)
		for range waiters {
			u.start("run", name, "--", "true")
		}
		awaitWaiters(t, locks, name, waiters)
	}
	p := u.run(0, "top", "--json", "--count", "2", "--interval", "0.01")
	p.stdout.has(`^\[.*\]\n\[.*\]\n$`)
	if got := names(decode[[]lockJSON](p)); !slices.Equal(got, []string{"b", "c", "a"}) {
		t.Fatalf("order: %v", got)
	}
	u.run(0, "top", "--count", "1").stdout.has(`locks: 3  waiters: 3\nNAME.*\nb `)
}

func TestTopFollowsChangesThroughAnOutageAndRestoresTheTerminal(t *testing.T) {
	t.Parallel()
	u, server, locks := onRedis(t)
	top := u.inTerminal("sh", "-c", `before=$(stty -g); redlatch top --interval 0.1 && [ "$before" = "$(stty -g)" ]`)
	top.see("locks: 0")
	for i := range 20 {
		_, err := locks.Mutex(fmt.Sprintf("job%02d", i)).Lock(t.Context())
		must(t, err)
	}
	if frame := top.stdout.await(`(?s)locks: 20.*?\x1b\[J`); !strings.Contains(frame, "job00") || strings.Count(frame, "\n") >= 10 {
		t.Errorf("the frame does not fit ten rows: %q", frame)
	}
	server.Kill()
	top.see("Trying again")
	must(t, locks.Close()) // Otherwise it would reclaim them.
	server.Restart()
	top.see("locks: 0")
	top.press("q")
	top.see(`\x1b\[\?1049l`)
	top.exits(0)
}

func TestDevServerServesTheCommands(t *testing.T) {
	t.Parallel()
	server := onEmbedded(t).start("dev-server", "--port", "0")
	url := strings.TrimSpace(server.stdout.await(`^redis://127\.0\.0\.1:\d+\n`))
	u := newUser(t, url)
	u.count(3)
	u.run(0, "run", "job", "--", "redlatch", "ls").stdout.has(`\njob +mutex`)
	u.run(0, "doctor")
	u.run(70, "dev-server", "--port", url[strings.LastIndex(url, ":")+1:]).stderr.has("in use.*--port")
	server.signal(syscall.SIGTERM)
	server.exits(0)
}
