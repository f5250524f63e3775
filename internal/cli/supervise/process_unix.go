//go:build unix

package supervise

import "syscall"

// A process is a descendant of this one, as a scan has found it.
type process struct {
	pid, group int
	name       string
	// ownSession is true if it has left this process's session. Then its group has only
	// processes of the job, since no process can join a group of another session.
	ownSession bool
}

// kill takes the process's group with it where that is safe. A KILL to a group cannot be escaped
// by forking, as one to a process can.
func (p process) kill() {
	// These fail only for a process that has ended or is another user's.
	_ = syscall.Kill(p.pid, syscall.SIGKILL)
	if p.ownSession && p.group > 1 {
		_ = syscall.Kill(-p.group, syscall.SIGKILL)
	}
}
