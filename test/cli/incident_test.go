//go:build unix

package cli_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redlatch/redlatch/internal/testbed"
)

// awaitOutput runs a command again and again until its output matches.
func (u *user) awaitOutput(pattern string, args ...string) {
	u.t.Helper()
	testbed.Eventually(u.t, patience, fmt.Sprintf("%s from %q", pattern, args), func() bool {
		p := u.start(args...)
		p.wait()
		return regexp.MustCompile(pattern).MatchString(p.stdout.String())
	})
}

// This follows the runbook in docs/operating.md.
func TestRunbookTellsAHungJobFromACrashedAndAFinishedOne(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	hung := u.hold("--min-hold", "1h", "--lease", "9s", "hung")
	crashed := u.hold("--min-hold", "1h", "--lease", "3s", "crashed")
	u.run(0, "run", "--min-hold", "1h", "finished", "--", "true")
	crashed.signal(syscall.SIGKILL)
	u.awaitOutput(`crashed .* not-renewing .*\nfinished .* kept .*\nhung .* running `, "ls", "--older-than", "1s")
	u.run(0, "ls", "--older-than", "10m").stdout.has(`LABEL\n$`)

	u.run(0, "revoke", "hung", "--reason", "it is stuck", "--wait", "1m").stdout.has(`asked .* to stop\nall .* let go of hung`)
	hung.exits(75).stderr.has(`revoked: "it is stuck"; the command was stopped`)
	u.run(1, "revoke", "crashed", "--reason", "is it there?", "--wait", "0.2").stderr.has("still holds it.*not-renewing")
	u.run(0, "revoke", "finished", "--reason", "run it again").stdout.has("has finished.*unlock --force")
	for _, name := range []string{"crashed", "finished", "hung"} {
		u.run(0, "unlock", "--force", "--reason", "it is over", name)
		u.run(0, "run", "-n", name, "--", "true")
	}
	u.run(0, "history", "crashed").stdout.has(fmt.Sprintf(
		`REASON\n\S+ +revoke +crashed +\S+ \(pid %d\) +\S+:sh +\S+s +\S+ on \S+ \(pid \d+\) +"is it there\?"\n\S+ +break .*"it is over"\n$`, crashed.Process.Pid))
	u.run(0, "history").stdout.has(`^TIME.*\n(.*\n){5}$`)
}

func TestShowListsWaitersInOrderAndLabelsHaveNoArguments(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	u.hold("--label", "release 2.4", "job")
	for i, args := range [][]string{{"--label", "first", "job", "true"}, {"job", "/bin/echo", "SECRET"}, {"job", "-c", "KEY=SECRET true"}} {
		u.start(append([]string{"run"}, args...)...)
		awaitWaiters(t, locks, "job", i+1)
	}
	u.run(0, "show", "job").stdout.has(`running +\d+s ago +"release 2.4" .*\n\nPLACE.*\n1 .* mutex +\d+s +first\n2 .*:echo\n3 .*:sh\n$`)
	if queue := decode[lockJSON](u.run(0, "show", "--json", "job")).Queue; len(queue) != 3 || queue[0].Label != "first" || queue[0].Waited <= queue[2].Waited {
		t.Errorf("the queue is %+v", queue)
	}
}

func TestRevokedJobIsToldWhyAndKeepsTheLockUntilItIsDead(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	job := u.start("run", "--lease", "1h", "--kill-after", "1h", "job", "-c", `trap 'cat "$REDLATCH_REASON_FILE"; echo "$REDLATCH_REASON_FILE" > path' TERM; echo inside; `+work)
	job.stdout.await("inside")
	next := u.start("run", "job", "--", "true")
	awaitWaiters(t, locks, "job", 1)

	u.run(64, "revoke", "job").stderr.has("--reason")
	u.run(1, "revoke", "job", "--reason", "$(touch spliced)", "--wait", "0.1", "--json").stdout.has(`"asked":\[{.*"stopped":false`)
	job.stdout.await(`revoked: "\$\(touch spliced\)"`)
	u.run(0, "show", "job").stdout.has(`(?s)waiters: +1\nrevoked: +\$\(touch spliced\).*running,revoked`)
	reasonFile := u.read("path")
	u.touch("finish")
	job.exits(75)
	next.exits(0)
	if _, err := os.Stat(reasonFile); err == nil || u.exists("spliced") {
		t.Error("the reason has been left behind, or run")
	}
}

func TestRevokeFailsForAHolderThatCannotHear(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	must(t, server.Admin().HSet(t.Context(), "java", "0b5e1c3a-7f52-4c1e-9d0a-3f6b8e2a4c71:17", 1).Err())
	must(t, server.Admin().Expire(t.Context(), "java", time.Hour).Err())
	u.run(1, "revoke", "java", "--reason", "stop").stderr.has("cannot be asked")
	u.run(0, "ls", "--older-than", "1").stderr.has("1 left out whose age is unknown")
	u.run(0, "revoke", "free", "--reason", "stop").stdout.has("^free is not locked")
}

func TestTicketServesFromStepToStep(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	u.run(64, "acquire", "deploy").stderr.has("--lease")
	for _, kind := range [][]string{{}, {"-x", "--fenced"}, {"-s"}, {"--limit", "1"}} {
		p := u.run(0, append([]string{"acquire", "deploy", "--lease", "10min", "--history", "--label", "v2"}, kind...)...)
		p.stdout.has(`^redlatch1\.\S+\n$`)
		p.stderr.has(`^$`)
		ticket := p.stdout.String()
		u.run(7, "acquire", "deploy", "--lease", "1", "-n", "-E", "7").stdout.has(`^$`)
		u.run(0, "renew", ticket)
		u.run(0, "ls").stdout.has(`deploy .* (10m0s|9m5\S+) .* leased +v2`)
		u.run(0, "renew", ticket, "--lease", "2h")
		u.run(0, "ls").stdout.has(`deploy .* (2h0m0s|1h59m)`)
		u.run(0, "release", ticket)
		u.run(75, "renew", ticket)
	}
	u.run(0, "history", "deploy").stdout.has(`REASON\n(\S+ +grant .* v2 .*\n\S+ +transfer .*\n\S+ +release .* v2 .*\n){4}$`)
	u.run(64, "release", "deploy").stderr.has("not a ticket")
}

func TestTicketHearsOfARevocationAndNeverFreesALaterHolder(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	ticket := u.run(0, "acquire", "deploy", "--lease", "1h").stdout.String()
	u.run(0, "revoke", "deploy", "--reason", "a hotfix goes first")
	u.run(75, "renew", ticket).stderr.has("a hotfix goes first")
	u.run(1, "run", "-n", "deploy", "--", "true")
	u.run(0, "unlock", "--force", "deploy")
	u.run(0, "acquire", "deploy", "--lease", "1h", "--fenced", "--json").stdout.has(`"token":[1-9]`)
	u.run(75, "release", ticket)
	u.run(1, "run", "-n", "deploy", "--", "true")
}

func TestAcquireKeepsNothingIfItsTicketIsLost(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	cmd := u.command("redlatch", "acquire", "deploy", "--lease", "1h", "--min-hold", "1h")
	cmd.Stdout = brokenPipe(t)
	u.spawn(cmd).exits(70)
	u.run(64, "run", "-n", "deploy", "--", "redlatch", "acquire", "deploy", "--lease", "1h").stderr.has("wait for itself")
}

func TestRunsOfOnePeriodWaitForTheFirstAndSkipAfterItsSuccess(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	stopped := u.hold("--once-per", "520w", "job")
	second := u.start("run", "--once-per", "520w", "job", "-c", "echo inside; "+work)
	awaitWaiters(t, locks, "job", 1)
	u.run(0, "revoke", "job", "--reason", "stop")
	stopped.exits(75)
	second.stdout.await("inside")
	third := u.start("run", "--once-per", "520w", "job", "--", "echo", "ran")
	awaitWaiters(t, locks, "job", 1)
	u.touch("finish")
	second.exits(0)
	third.exits(1).stdout.has(`^$`)
}

func TestElectCampaignsAgainAfterALossARevocationAndAnOutage(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	u.run(1, "leader", "boss").stdout.has("^boss has no leader")
	p := u.start("elect", "--lease", "3s", "--value", "web-1:80", "boss", "-c", `echo "term $REDLATCH_TOKEN $(trap)."; `+work)
	last := ""
	for _, unseat := range []func(){
		func() { u.run(0, "unlock", "--force", "boss") },
		func() { u.run(0, "revoke", "boss", "--reason", "step down") },
		func() { server.Kill(); p.stderr.await(`(?s)unavailable.*campaigning again`); server.Restart() },
		func() { u.touch("finish") },
	} {
		token := strings.Fields(p.stdout.await(`term \d+ \.`))[1]
		if token <= last {
			t.Errorf("token %s follows %s", token, last)
		}
		u.run(0, "leader", "boss").stdout.has(fmt.Sprintf(`(?s)value: +web-1:80\nleader: .*pid %d.*token: +%s\n`, p.Process.Pid, token))
		p.signal(syscall.SIGWINCH)
		last = token
		unseat()
	}
	p.exits(0)
	u.run(1, "leader", "--json", "boss").stdout.has(`"elected":false.*"holder":null`)
}

func TestElectPassesTheLeadOnWhenItIsToldToEnd(t *testing.T) {
	t.Parallel()
	u, _, locks := onRedis(t)
	first := u.start("elect", "boss", "-c", "echo inside; "+work)
	first.stdout.await("inside")
	second := u.start("elect", "boss", "-c", "exit 75")
	awaitWaiters(t, locks, "boss", 1)
	first.signal(syscall.SIGTERM)
	first.exits(128 + int(syscall.SIGTERM))
	second.exits(75)
}

func TestRunAddsToTheHistoryOnlyIfAsked(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	u.run(0, "run", "job", "--", "true")
	u.run(0, "history", "--json").stdout.has(`^\[\]\n$`)
	u.run(0, "run", "--history", "job", "--", "true")
	lost := u.hold("--history", "job")
	u.run(0, "unlock", "--force", "job")
	lost.exits(75)
	u.run(0, "history", "--json", "--since", "1h", "job").stdout.has(`"grant".*"release".*"grant".*"break".*"loss".*no longer has it`)
}

func TestTopWithoutATerminalRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	u, server, _ := onRedis(t)
	top := u.start("top", "--json", "--interval", "0.1")
	top.stdout.await(`\[\]`)
	server.Kill()
	top.stderr.await("trying again")
	server.Restart()
	u.hold("job")
	top.stdout.await(`"name":"job"`)
}

func TestRevokeDoesNotTakeALapseOrABreakForAStop(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	u.run(0, "acquire", "lapses", "--lease", "5s")
	lapse := u.start("revoke", "lapses", "--reason", "stop", "--wait", "1m")
	u.run(0, "acquire", "broken", "--lease", "1h")
	broken := u.start("revoke", "broken", "--reason", "stop", "--wait", "1m")
	broken.stdout.await("asked")
	u.run(0, "unlock", "--force", "broken")
	broken.exits(1).stderr.has("was taken from")
	lapse.exits(1).stderr.has("ran out")
}

func TestRevokedJobHasItsTimeToStopBeyondOneLease(t *testing.T) {
	t.Parallel()
	u, _, _ := onRedis(t)
	job := u.start("run", "--lease", "3s", "--kill-after", "1h", "job", "-c", `trap 'sleep 4; echo tidied; exit' TERM; echo inside; `+work)
	job.stdout.await("inside")
	u.run(0, "revoke", "job", "--reason", "stop")
	job.exits(75).stdout.has("tidied")
}

func TestQuorumsTicketIsRefusedOnOneOfItsServers(t *testing.T) {
	t.Parallel()
	_, urls := startQuorum(t)
	u := newUser(t, urls...)
	ticket := u.run(0, "acquire", "deploy", "--lease", "1h").stdout.String()
	newUser(t, urls[0]).run(64, "renew", ticket).stderr.has("on 3 servers")
	u.run(0, "renew", ticket)
	u.run(0, "release", ticket)
}
