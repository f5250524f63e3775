// No module's version bears on these, so the run on the lowest versions leaves them out.
//go:build !floors

package cli_test

import (
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// fromManual returns what the manual's examples have after a setting's name.
func fromManual(t *testing.T, pattern string) string {
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(textOf(t, "../../docs/command.md"))
	if match == nil {
		t.Fatalf("the manual has no %s", pattern)
	}
	return match[1]
}

// asJob puts a shell line in place of the program in a command line of the manual, and the lock
// "job" in place of its lock.
func asJob(words []string, line string, flags ...string) []string {
	return append(append([]string{words[1]}, flags...), "job", words[3], "sh", "-c", line)
}

func TestSystemdStopsTheManualsUnit(t *testing.T) {
	t.Parallel()
	words := strings.Fields(fromManual(t, `^ExecStart=(.*)`))
	// On a stop, systemd sends TERM and CONT to the main process. With its default KillMode it then
	// sends them to every other process of the unit.
	for _, mode := range []string{fromManual(t, `^KillMode=(.*)`), "control-group"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			u, _, locks := onRedis(t)
			p := u.start(asJob(words, scattered, "--kill-after", "0.5", "--lease", "1h")...)
			steps := u.awaitSteps()
			targets := []int{p.Process.Pid}
			if mode != "mixed" {
				targets = append(targets, below(t, p.Process.Pid, "")...)
			}
			for _, pid := range targets {
				signalAll(syscall.SIGTERM, pid)
				signalAll(syscall.SIGCONT, pid)
			}
			takeOver(t, locks, steps...)
			p.wait()
			if got, want := p.ProcessState.String(), "exit status "+fromManual(t, `^SuccessExitStatus=(.*)`); got != want {
				t.Errorf("%s, and the unit expects %s", got, want)
			}
		})
	}
}

func TestKubernetesStopsTheManualsContainer(t *testing.T) {
	t.Parallel()
	words := strings.Split(fromManual(t, `command: \[(.*)\]`), ", ")
	// Kubernetes sends TERM to the container's first process, and KILL after the grace period.
	for name, c := range map[string]struct{ lease, line string }{
		"in time":  {"1h", scattered},
		"too slow": {"4", "trap : TERM; " + scattered},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u, _, locks := onRedis(t)
			p := u.spawn(u.inContainer(u.command(words[0], asJob(words, c.line, "--kill-after", "1", "--lease", c.lease)...)))
			u.awaitSteps()
			everything := below(t, p.Process.Pid, "")
			p.signal(syscall.SIGTERM)
			for _, step := range scatteredSteps {
				u.read(step + ".termed")
			}
			if name == "in time" {
				defer p.exits(143)
			} else {
				u.run(1, "run", "-n", "job", "--", "true")
				p.signal(syscall.SIGKILL)
			}
			takeOver(t, locks, everything...)
		})
	}
}
