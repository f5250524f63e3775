//go:build unix

package supervise

import (
	"cmp"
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

func start(cmd *exec.Cmd, killAt time.Time, signals chan<- os.Signal) (*group, error) {
	keeper, err := startKeeper()
	if err != nil {
		return nil, fmt.Errorf("start the keeper process: %w", err)
	}
	g := &group{events: make(chan event), keeper: keeper, tty: openTerminal()}
	signal.Notify(signals, syscall.SIGTSTP, syscall.SIGCONT, syscall.SIGWINCH)

	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: g.tty.lent, Ctty: g.tty.fd}
	dieWithParent(cmd.SysProcAttr)
	gate, err := startGated(cmd)
	// Needed to take the terminal back. Any earlier, the command would inherit it.
	signal.Ignore(syscall.SIGTTOU)
	if err != nil {
		if g.tty.lent {
			g.tty.giveTo(syscall.Getpgrp())
		}
		keeper.dismiss()
		return nil, err
	}
	defer gate.Close()
	g.id = cmd.Process.Pid
	g.setDeadline(killAt)
	_, _ = gate.Write([]byte{0}) // fails only if a signal has ended the process, which wait reports
	go g.wait()
	return g, nil
}

// wait stands in for Cmd.Wait, which does not report a suspension.
func (g *group) wait() {
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(g.id, &status, syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			panic(fmt.Sprintf("wait for the command: %v", err)) // the keeper ends the group
		case status.Exited():
			g.events <- event{status: status.ExitStatus()}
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

func (g *group) empty() bool { return syscall.Kill(-g.id, 0) != nil }

func (g *group) setDeadline(at time.Time) { g.keeper.watch(g.id, at) }

func (g *group) close() {
	g.reclaimTerminal()
	g.keeper.dismiss()
}
