//go:build unix

package supervise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// Catch diverts to the returned channel the signals that would end this
// process. Those that it was started ignoring, as by nohup, stay ignored, for
// the command too.
func Catch() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM,
	} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	return signals
}

// AwaitEnding returns the first signal that would have ended this process, or zero once ctx
// has ended. It is for the time when no command runs.
func AwaitEnding(ctx context.Context, signals <-chan os.Signal) syscall.Signal {
	for {
		select {
		case <-ctx.Done():
			return 0
		case sig := <-signals:
			// These three are caught from the first command on.
			if sig == syscall.SIGTSTP {
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			} else if sig != syscall.SIGCONT && sig != syscall.SIGWINCH {
				return sig.(syscall.Signal)
			}
		}
	}
}

// Shell returns a command that has the user's shell run line.
func Shell(line string) *exec.Cmd {
	return exec.Command(cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", line)
}

// A group is the process group that the command leads.
type group struct {
	id     int
	events chan event
	keeper *keeper
	tty    terminal

	suspending bool // a TSTP has been passed on
}

// ignoringTTOU is true once this process has started a command.
var ignoringTTOU bool

func start(cmd *exec.Cmd, killAt time.Time, signals chan<- os.Signal) (*group, error) {
	keeper, err := startKeeper()
	if err != nil {
		return nil, fmt.Errorf("start the keeper process: %w", err)
	}
	g := &group{events: make(chan event), keeper: keeper, tty: openTerminal()}
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)

	if ignoringTTOU {
		// A command inherits a signal that is ignored, but not one that is caught.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGTTOU)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: g.tty.lent, Ctty: g.tty.fd}
	dieWithParent(cmd.SysProcAttr)
	gate, err := startGated(cmd)
	// Needed to take the terminal back. Any earlier, the command would inherit it.
	signal.Ignore(syscall.SIGTTOU)
	ignoringTTOU = true
	if err != nil {
		if g.tty.lent {
			g.tty.giveTo(syscall.Getpgrp())
		}
		g.close()
		return nil, err
	}
	g.id = cmd.Process.Pid
	g.setDeadline(killAt)
	_, _ = gate.Write([]byte{0}) // fails only if a signal has ended the process, which wait reports
	go g.wait(gate)
	_ = cmd.Process.Release()
	return g, nil
}

// wait stands in for Cmd.Wait, which does not report a suspension.
func (g *group) wait(gate *os.File) {
	defer gate.Close()
	awaited := g.id
	if isInit() {
		awaited = anyChild
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(awaited, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			panic(fmt.Sprintf("wait for the command: %v", err)) // the keeper ends the group
		case pid != g.id:
		case status.Exited():
			n, _ := gate.Read(make([]byte, 1)) // The other end is closed by now.
			g.events <- event{status: status.ExitStatus(), neverStarted: n > 0}
			return
		case status.Signaled():
			g.events <- event{status: 128 + int(status.Signal()), signalled: true}
			return
		default:
			// On the BSDs, StopSignal answers -1 for a STOP.
			g.events <- event{stoppedBy: status.StopSignal()}
		}
	}
}

func (g *group) signal(sig syscall.Signal) {
	switch sig {
	case syscall.SIGTSTP:
		g.suspending = true
	case syscall.SIGCONT:
		g.suspending = false
		if g.tty.lent && g.tty.ownedBy(syscall.Getpgrp()) {
			g.tty.giveTo(g.id)
		}
	}
	_ = syscall.Kill(-g.id, sig) // fails only if nothing is left that could be signalled
}

const anyChild = -1

// isInit reports whether this is a container's first process, which inherits all orphans.
func isInit() bool { return os.Getpid() == 1 }

// empty is called only after the command has been waited for.
func (g *group) empty() bool {
	for isInit() {
		if pid, _ := syscall.Wait4(anyChild, nil, syscall.WNOHANG, nil); pid <= 0 {
			break
		}
	}
	return syscall.Kill(-g.id, 0) != nil
}

func (g *group) setDeadline(at time.Time) { g.keeper.watch(g.id, at) }

func (g *group) close() {
	g.reclaimTerminal()
	g.keeper.dismiss()
	_ = syscall.Close(g.tty.fd) // fails if there is none
}
