//go:build unix

package supervise

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The supervisor sends a launch and then requests. The keeper answers with a launched and then events.
type (
	launch struct {
		Path       string
		Args, Env  []string
		Terminal   bool          // there is a controlling terminal that the command may come to use
		Foreground bool          // the command has it from the start
		Deadline   time.Duration // on the system's clock
	}
	launched struct {
		PID   int
		Errno syscall.Errno
	}
	// A request has one of its fields set.
	request struct {
		Signal   syscall.Signal
		Deadline time.Duration
		Release  bool
	}
)

// onSystemClock reads that clock first, so that a pause here makes the result earlier.
func onSystemClock(t time.Time) time.Duration { return systemClock() + time.Until(t) }

// systemClock is monotonic and, unlike time.Time, means the same to two processes.
func systemClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
