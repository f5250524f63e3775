//go:build unix && !linux

package supervise

import (
	"os"
	"syscall"
)

func dieWithParent(*syscall.SysProcAttr) {}

func executable() (string, error) { return os.Executable() }
