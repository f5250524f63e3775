package cli_test

import (
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redlatch/redlatch/internal/cli/supervise"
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
