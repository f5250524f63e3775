// Package supervise runs a command for no longer than a lease lasts.
//
// The command and all that it starts form a group: a process group on Unix, a
// job object on Windows. A process that leaves the group is out of reach.
package supervise

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// The first arguments with which this program runs itself.
const (
	KeeperArg = "__keeper" // it must call [Keep]
	GateArg   = "__gate"   // it must call [Gate] with the other arguments
)

// A Job is a command and the lease that it runs under.
type Job struct {
	Command *exec.Cmd // gets this process's standard streams

	Deadline  func() time.Time // by when the group must be dead; renewals move it
	Final     func() bool      // whether no renewal can move the deadline any more
	Lease     time.Duration    // the length of a renewal, which puts the deadline nearly that far ahead
	Stop      <-chan struct{}  // closes if the group must stop before the deadline
	KillAfter time.Duration    // between TERM and KILL, where the lease leaves that long

	Signals chan os.Signal // from Catch

	// BeforeStop is called just before the group is stopped because of Stop or the deadline.
	BeforeStop func()

	// Linger is called if the command exits by itself and leaves processes in
	// its group. They stay supervised until it returns, and are then let go.
	Linger func(context.Context)
}

// A Result says how a job ended.
type Result struct {
	Status  int  // the command's exit status, or 128 plus the signal that ended it
	Expired bool // it was stopped because of Stop or the deadline
	Asked   bool // a signal to this process asked it to end
	// NeverStarted is true if the command could not be run after all. Status then says why.
	NeverStarted bool

	Interrupt *Interrupt // if the command died of INT
}

// An Interrupt is an INT that has ended a run.
type Interrupt struct {
	missedByGroup bool // the terminal sent it to the command's group in place of ours
}

// A StartError is the failure to start the command itself.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

// An event is a change in the command's state.
type event struct {
	stoppedBy    syscall.Signal // if not 0, the command is only suspended
	status       int
	signalled    bool
	neverStarted bool
}

// Run runs the job to its end. An error means that the command never ran.
func Run(job Job) (Result, error) {
	// Linux sends the parent-death signal when the starting thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	s := &supervisor{Job: job}
	s.killAt = s.lastMoment()
	job.Command.Stdin, job.Command.Stdout, job.Command.Stderr = os.Stdin, os.Stdout, os.Stderr
	var err error
	if s.group, err = start(job.Command, s.killAt, job.Signals); err != nil {
		return Result{}, err
	}
	defer s.group.close()
	s.awaitCommand()
	if !s.stopping && !s.group.empty() {
		s.linger()
	}
	if s.stopping {
		s.awaitGroup()
	}
	return s.result, nil
}
