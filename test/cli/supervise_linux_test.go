package cli_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch/internal/cli/supervise"
	"github.com/redlatch/redlatch/internal/testbed"
)

func TestTheCommandDiesWithAWrapperWhoseKeeperWasKilledFirst(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	p := u.hold("--lease", "1h", "job")
	out, err := exec.Command("pgrep", "-P", strconv.Itoa(p.Process.Pid), "-f", supervise.KeeperArg).Output()
	must(t, err)
	keeper, err := strconv.Atoi(strings.TrimSpace(string(out)))
	must(t, err)
	command := u.number("started")

	must(t, syscall.Kill(keeper, syscall.SIGKILL))
	awaitState(t, keeper, "")
	p.signal(syscall.SIGKILL)
	awaitState(t, command, "")
}

func TestOrphansAreReapedByAContainersFirstProcess(t *testing.T) {
	t.Parallel()
	u := onEmbedded(t)
	cmd := u.command("redlatch", "run", "job", "-c", "for i in 1 2 3; do (sleep 0 &); done; echo inside; "+work)
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID
	cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	probe := u.command("true")
	if probe.SysProcAttr = cmd.SysProcAttr; probe.Run() != nil {
		t.Skip("this user may not make a PID namespace")
	}
	p := u.spawn(cmd)
	p.stdout.await("inside")
	testbed.Eventually(t, promptly, "only the keeper and the command as children", func() bool {
		out, _ := exec.Command("ps", "-o", "pid=", "--ppid", strconv.Itoa(p.Process.Pid)).Output()
		return len(strings.Fields(string(out))) == 2
	})
	u.touch("finish")
	p.exits(0)
}
