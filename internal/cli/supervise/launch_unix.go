//go:build unix

package supervise

import (
	"bytes"
	"errors"
	"os"
	"syscall"
)

// start runs the command as the leader of a new process group.
func (l launch) start() (pid int, err error) {
	attr := &syscall.ProcAttr{Env: l.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if l.Foreground {
		tty := openTerminal()
		defer tty.close()
		attr.Sys.Foreground, attr.Sys.Ctty = true, tty.fd
	}
	dieWithParent(attr.Sys)
	pid, err = syscall.ForkExec(l.Path, l.Args, attr)
	if errors.Is(err, syscall.ENOEXEC) && !isBinary(l.Path) {
		// It is a script with no #! line, which execvp(3) gives to the shell.
		return syscall.ForkExec("/bin/sh", append([]string{"/bin/sh", "--", l.Path}, l.Args[1:]...), attr)
	}
	return pid, err
}

// isBinary reports whether a file is no script, as one for another processor is not.
func isBinary(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	start := make([]byte, 80)
	n, _ := file.Read(start)
	return bytes.IndexByte(start[:n], 0) >= 0
}
