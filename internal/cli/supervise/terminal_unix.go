//go:build unix

package supervise

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal is the controlling terminal, which serves one process group at a
// time. The shell knows only our group, so we lend the terminal to the
// command's, and mirror the command's suspension in our own.
type terminal struct {
	fd   int  // -1 if there is none, and then every call on it fails
	lent bool // the command is to have it whenever we would
}

var noTerminal = terminal{fd: -1}

// openTerminal lends the terminal from the start only if this process is a
// job of its own. In a pipeline or a script others in our group need it too,
// if only to hear Ctrl-C, so there the command gets it when it tries to use it.
func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return noTerminal
	}
	t := terminal{fd: fd}
	t.lent = t.ownedBy(os.Getpid()) && term.IsTerminal(syscall.Stdin) && term.IsTerminal(syscall.Stdout)
	return t
}

func (t terminal) ownedBy(group int) bool {
	owner, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && owner == group
}

func (t terminal) giveTo(group int) {
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group) // fails if either is gone
}

// reclaimFromTheDead takes the terminal from a group that has no process left, such as one
// that the command has made for a step of its own.
func (t terminal) reclaimFromTheDead() {
	owner, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	if err != nil || !t.lent {
		return
	}
	err = syscall.Kill(-owner, 0) // Signal 0 only tests whether the group exists.
	if errors.Is(err, syscall.ESRCH) {
		t.giveTo(syscall.Getpgrp())
	}
}

func (t terminal) close() {
	_ = syscall.Close(t.fd) // fails if there is none
}

func (g *group) hasTerminal() bool { return g.tty.ownedBy(g.id) }

func (g *group) reclaimTerminal() {
	if g.hasTerminal() {
		g.tty.giveTo(syscall.Getpgrp())
	}
}

// stopped answers the command's suspension by sig. If that suspends this
// process too, the CONT that wakes it is passed on like any other signal.
func (g *group) stopped(sig syscall.Signal) {
	us := syscall.Getpgrp()
	session, _ := unix.Getsid(0)
	wantsTerminal := sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
	switch {
	case wantsTerminal:
		g.tty.lent = true
		if g.tty.ownedBy(us) {
			g.signal(syscall.SIGCONT)
		} else {
			_ = syscall.Kill(0, syscall.SIGTTIN)
		}
	case !g.suspending && !g.hasTerminal():
		// Someone has stopped just the command. It keeps the lease.
	case session == us:
		// No shell is there to wake us, as under "ssh -t".
		g.signal(syscall.SIGCONT)
	case g.suspending:
		// STOP, because Go cannot restore the default action of a caught TSTP.
		g.reclaimTerminal()
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	default:
		// Ctrl-Z reached only the command's group, and was meant for ours too.
		g.reclaimTerminal()
		_ = syscall.Kill(0, syscall.SIGSTOP)
	}
}

// Raise ends this process by INT if a shell runs it in a terminal's foreground,
// and otherwise returns. The shell reports 130 either way, but only a death by
// INT makes it give up the loop or script that the user meant to end.
func (i *Interrupt) Raise() {
	session, _ := unix.Getsid(0)
	if session == os.Getpid() || !openTerminal().ownedBy(syscall.Getpgrp()) {
		return
	}
	target := os.Getpid()
	if i.missedByGroup {
		target = 0
	}
	signal.Reset(syscall.SIGINT)
	_ = syscall.Kill(target, syscall.SIGINT)
	time.Sleep(time.Second) // another thread may be the one to take it
}
