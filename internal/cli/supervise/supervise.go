// Package supervise runs a command for no longer than a lease lasts.
//
// A job is the command and every process that it starts. On Linux that is all its descendants,
// whatever group or session they move to. On other Unix systems it is the command's process group,
// and on Windows a job object.
//
// On Unix three processes take part:
//
//	supervisor   This process. It holds the lock, and decides when the job gets which signal.
//	  keeper     This program again. It sends the signals, and kills the job if the supervisor dies or freezes.
//	    command  It leads a process group of its own.
package supervise

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A Job is a command and the lease that it runs under.
type Job struct {
	Command *exec.Cmd // gets this process's standard streams

	Deadline  func() time.Time // by when the job must be dead; renewals move it
	Final     func() bool      // whether no renewal can move the deadline any more
	Lease     time.Duration    // the length of a renewal, which puts the deadline nearly that far ahead
	Stop      <-chan struct{}  // closes if the job must stop before the deadline
	KillAfter time.Duration    // between TERM and KILL, where the lease leaves that long

	Signals chan os.Signal // from Catch

	// StoresSuccess is true if a success will keep the job from running again. It is then worth a
	// short wait to see whether the command was told to stop.
	StoresSuccess bool

	// BeforeStop is called just before the job is stopped because of Stop or the deadline.
	BeforeStop func()

	// Survived is called once if KILL has not ended every process. Run goes on waiting for them.
	Survived func()

	// Linger is called if the command exits by itself and leaves processes behind. They stay
	// supervised until it returns, and are then let go.
	Linger func(context.Context)
}

// A Result says how a job ended.
type Result struct {
	Status  int  // the command's exit status, or 128 plus the signal that ended it
	Expired bool // it was stopped because of Stop or the deadline
	Asked   bool // an INT, QUIT or TERM asked this process to end
	// Told is true if the job has had a signal that asks for an end, so that a status of 0 may not
	// mean that its work is done. That includes a HUP, and the keys of its terminal.
	Told bool
	// FromTerminal is true if its terminal has sent such a signal, to the command's group alone.
	FromTerminal bool

	Interrupt *Interrupt // if the command died of INT
}

// Succeeded reports whether the command has done its work.
func (r Result) Succeeded() bool { return r.Status == 0 && !r.Expired && !r.Told }

// An Interrupt is an INT that has ended a run.
type Interrupt struct {
	missedByGroup bool // the terminal sent it to the command's group in place of ours
}

// A StartError is the failure to start the command itself.
type StartError struct{ error }

func (e StartError) Unwrap() error { return e.error }

type eventKind int

const (
	suspended eventKind = iota + 1 // the command has been suspended by Signal
	relayed                        // the keeper has been sent Signal, which was meant for the supervisor
	exited                         // the command has ended
	emptied                        // every process of the job has ended; it follows exited
)

// An event is a change in a job's state. Its fields are exported so that the keeper can send it.
type event struct {
	Kind   eventKind
	Signal syscall.Signal

	Status      int
	Killed      bool // a signal has ended the command
	Interrupted bool // the terminal has sent its group an INT, a QUIT or a HUP
	Last        bool // the command leaves no process behind
}

// Run runs the job to its end. An error means that the command never ran.
func Run(job Job) (Result, error) {
	s := &supervisor{Job: job}
	s.killAt = s.lastMoment()
	var err error
	s.group, err = startInForeground(job.Command, s.killAt, job.Signals)
	if err != nil {
		return Result{}, err
	}
	defer s.group.release()
	s.run()
	return s.result, nil
}

// Probe runs a command that has no input, no terminal and only standard error, and returns its
// status. It returns context.DeadlineExceeded if the command has not ended within limit.
//
// Whatever is left of the job is killed. Probe does not wait for that, since a process that hangs
// on a dead disk cannot be killed. The channel is closed once all of them have ended.
func Probe(ctx context.Context, cmd *exec.Cmd, limit time.Duration) (status int, gone <-chan struct{}, err error) {
	deadline := time.Now().Add(limit)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	g, err := startInBackground(cmd, deadline)
	if err != nil {
		return 0, nil, err
	}
	statuses, ended := make(chan int, 1), make(chan struct{})
	go func() {
		defer close(ended)
		defer g.release()
		for e := <-g.events; e.Kind != emptied; e = <-g.events {
			if e.Kind == exited {
				statuses <- e.Status
			}
		}
	}()
	defer g.signal(syscall.SIGKILL)

	select {
	case status = <-statuses:
		if status != 0 && !time.Now().Before(deadline) {
			return 0, ended, context.DeadlineExceeded // The keeper has been quicker than the timer.
		}
		return status, ended, nil
	case <-ctx.Done():
		return 0, ended, ctx.Err()
	}
}
