//go:build unix

package supervise

import (
	"os"
	"syscall"
)

const witnessName = "lock-witness"

// A witness is an idle process in the command's group. A terminal sends Ctrl-C, Ctrl-\ and its
// hangup to that group alone, and a command that answers with "exit 0" would pass for one that
// has finished. The witness dies of the same signal, which the keeper can see.
//
// A nil witness sees nothing.
type witness struct {
	pid         int      // zero once it has ended
	input       *os.File // It ends when this is closed.
	interrupted bool
}

func beWitness() {
	setProcessName(witnessName)
	_, _ = os.Stdin.Read(make([]byte, 1)) // Any result means the end.
}

// startWitness is called before the command is reaped, since the group lasts at least until then.
func startWitness(group int) *witness {
	unknown := &witness{interrupted: true} // Without a witness, no success can be vouched for.
	self, err := executable()
	if err != nil {
		return unknown
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return unknown
	}
	defer theirs.Close()
	const closed = ^uintptr(0)
	attr := &syscall.ProcAttr{Files: []uintptr{theirs.Fd(), closed, closed}, Sys: &syscall.SysProcAttr{Setpgid: true, Pgid: group}}
	pid, err := syscall.ForkExec(self, []string{witnessName}, attr)
	if err != nil {
		ours.Close()
		return unknown
	}
	return &witness{pid: pid, input: ours}
}

// observe is told of each change in a child of the keeper.
func (w *witness) observe(pid int, status syscall.WaitStatus) {
	if w == nil || pid != w.pid || !status.Exited() && !status.Signaled() {
		return
	}
	w.pid = 0
	const afterQuit = 2 // the status with which the Go runtime answers a QUIT
	// A TERM does not count. Scripts send one to their own group, to clean up after a success.
	sig := status.Signal()
	w.interrupted = sig == syscall.SIGHUP || sig == syscall.SIGINT || sig == syscall.SIGQUIT || status.ExitStatus() == afterQuit
}

// dismiss ends the witness, and reports whether the terminal has interrupted the group. A signal that
// has ended the command has reached the whole group by then, and is taken before the end of the input.
func (w *witness) dismiss() bool {
	if w == nil {
		return false
	}
	w.input.Close()
	for w.pid != 0 {
		_ = syscall.Kill(w.pid, syscall.SIGCONT) // It may have been suspended with the group.
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(w.pid, &status, syscall.WUNTRACED, nil) // With a child, only EINTR can fail it.
		w.observe(pid, status)
	}
	return w.interrupted
}
