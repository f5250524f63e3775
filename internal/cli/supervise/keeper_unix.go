//go:build unix

package supervise

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A keeper is a second process, which kills the group when the supervisor
// cannot: because it has been killed, or is frozen past the deadline. The
// parent-death signal alone would reach neither the command's own children nor
// a frozen supervisor's command.
//
// It reads orders from a pipe, one a line: a process group and its deadline.
type keeper struct {
	process *exec.Cmd
	orders  io.WriteCloser
}

func startKeeper() (*keeper, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	process := &exec.Cmd{
		Path: path,
		Args: []string{os.Args[0], KeeperArg},
		// Out of reach of whatever is sent to our group or terminal.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	orders, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &keeper{process, orders}, process.Start()
}

func (k *keeper) watch(group int, deadline time.Time) {
	// The clock is read first, so that a pause here makes the deadline earlier.
	fmt.Fprintf(k.orders, "%d %d\n", group, systemClock()+time.Until(deadline))
}

func (k *keeper) dismiss() {
	_ = k.process.Process.Kill()
	_ = k.process.Wait()
}

// Keep does a keeper's work. It returns once it has killed the group.
func Keep() {
	type order struct {
		group    int
		deadline time.Duration
	}
	orders := make(chan order)
	go func() {
		defer close(orders)
		for in := bufio.NewReader(os.Stdin); ; {
			var o order
			if _, err := fmt.Fscanln(in, &o.group, &o.deadline); err != nil || o.group <= 1 {
				return
			}
			orders <- o
		}
	}()

	last, open := <-orders
	if !open {
		return
	}
	defer syscall.Kill(-last.group, syscall.SIGKILL) //nolint:errcheck // nobody is left to tell
	for open {
		select {
		case last, open = <-orders:
		case <-time.After(last.deadline - systemClock()):
			return
		}
	}
}

// systemClock is monotonic and, unlike time.Time, means the same to two processes.
func systemClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
