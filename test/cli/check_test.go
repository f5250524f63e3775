//go:build unix

package cli_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// candidate starts an elect that is healthy while the file with its name is there.
func (u *user) candidate(name, line string) *process {
	return u.with("SHELL=/bin/false").start("elect", "--check", "echo noise; test -e "+name, "--check-interval", "0.2", "--check-timeout", "1m", "--lease", "1h", "--kill-after", "0.5",
		"job", "sh", "-c", line)
}

func (u *user) remove(name string) { must(u.t, os.Remove(filepath.Join(u.dir, name))) }

func TestASickLeaderMakesWayAndComesBack(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	first := u.candidate("first", `trap 'cat "$REDLATCH_REASON_FILE"' TERM; echo inside; `+work)
	first.stderr.await("the check failed with status 1; campaigning once it passes")
	u.run(1, "leader", "job")
	u.touch("first")
	first.stdout.await("inside")
	worker := u.number("started")

	u.touch("second")
	second := u.candidate("second", "echo inside; exec sleep 600")
	awaitWaiters(t, locks, "job", 1)
	u.remove("first")
	second.stdout.await("inside")
	if state(worker) != "" {
		t.Fatal("the sick leader's job runs beside the next one's")
	}
	first.stderr.await("the command was stopped; campaigning again once the check passes")
	first.stdout.has("^inside\nthe check failed with status 1\n$")

	// A waiter that falls sick leaves the queue.
	u.touch("first")
	awaitWaiters(t, locks, "job", 1)
	u.remove("first")
	awaitWaiters(t, locks, "job", 0)
	second.signal(syscall.SIGTERM)
	second.exits(143)
	u.run(1, "leader", "job")

	u.touch("first")
	first.stdout.await("inside")
	u.touch("finish")
	first.exits(0)
}

func TestACheckThatHangsFailsAndIsKilled(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	p := u.start("elect", "--check", `test -e hang || exit 0; sh -c 'trap "" TERM; echo $$ >> checks; sleep 600'; exit 0`,
		"--check-interval", "0.1", "--check-timeout", "2", "job", "-c", "echo inside; "+work)
	p.stdout.await("inside")
	u.touch("hang")
	check := u.number("checks")
	p.stderr.await("took longer than --check-timeout 2s; the command was stopped")
	awaitState(t, check, "")

	// A signal ends the wait for the next check, and that check.
	u.remove("checks")
	check = u.number("checks")
	p.signal(syscall.SIGTERM)
	p.exits(143)
	awaitState(t, check, "")
}
