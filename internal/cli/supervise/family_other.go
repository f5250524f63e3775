//go:build unix && !linux

package supervise

import (
	"os"
	"os/signal"
	"syscall"
)

// These systems give an orphan to init, where nothing tells it from an unrelated process. So a job is only
// the command's process group.

func dieWithParent(*syscall.SysProcAttr) {}

func executable() (string, error) { return os.Executable() }

func adoptOrphans() {}

func setProcessName(string) {}

func descendants(func(process) bool) []process { return nil }

func ignoredSignals() map[syscall.Signal]bool {
	return map[syscall.Signal]bool{syscall.SIGHUP: signal.Ignored(syscall.SIGHUP), syscall.SIGINT: signal.Ignored(syscall.SIGINT)}
}
