package supervise

import "syscall"

// dieWithParent covers a keeper that is killed together with this process.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// executable works even if the file was replaced while we waited for a lock.
func executable() (string, error) { return "/proc/self/exe", nil }
