//go:build unix

package supervise

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// Shell returns a command that has the user's shell run line.
func Shell(line string) *exec.Cmd {
	return exec.Command(cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", line)
}

// SystemShell is Shell with /bin/sh. The shell of a service's account is often nologin.
func SystemShell(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

// A group is the supervisor's side of a job, which it reaches through the job's keeper.
type group struct {
	id       int // of the command, and of its process group
	events   chan event
	keeper   *child
	requests *gob.Encoder
	mu       sync.Mutex // guards requests
	tty      terminal

	released   chan struct{}
	suspending bool // a TSTP has been passed on
}

// ignoringTTOU is true once this process has started a command in the foreground.
var ignoringTTOU bool

// startInForeground gives the command this process's standard streams and terminal.
func startInForeground(cmd *exec.Cmd, killAt time.Time, signals chan<- os.Signal) (*group, error) {
	notify(signals, syscall.SIGTSTP, syscall.SIGWINCH)
	signal.Notify(signals, syscall.SIGCONT) // It wakes this process even if it is ignored.
	if ignoringTTOU {
		notify(make(chan os.Signal, 1), syscall.SIGTTOU) // The command must not inherit the ignoring below.
	}
	tty := openTerminal()
	g, err := start(cmd, killAt, tty, []uintptr{0, 1, 2})
	// Taking the terminal back needs this. Any earlier, the command would inherit it.
	signal.Ignore(syscall.SIGTTOU)
	ignoringTTOU = true
	if err != nil {
		tty.reclaimFromTheDead()
		tty.close()
	}
	return g, err
}

// startInBackground gives the command only standard error.
func startInBackground(cmd *exec.Cmd, killAt time.Time) (*group, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	return start(cmd, killAt, noTerminal, []uintptr{null.Fd(), null.Fd(), 2})
}

func start(cmd *exec.Cmd, killAt time.Time, tty terminal, streams []uintptr) (*group, error) {
	if cmd.Err != nil {
		return nil, StartError{cmd.Err}
	}
	keeper, err := startKeeper(streams)
	if err != nil {
		return nil, fmt.Errorf("start the keeper process: %w", err)
	}
	g := &group{events: make(chan event), keeper: keeper, requests: gob.NewEncoder(keeper.conn), tty: tty, released: make(chan struct{})}
	reports := gob.NewDecoder(keeper.conn)

	// The command line does not go into the keeper's, where "pkill -f" would find it.
	g.send(launch{Path: cmd.Path, Args: cmd.Args, Env: cmd.Environ(), Foreground: tty.lent, Terminal: tty != noTerminal, Deadline: onSystemClock(killAt)})
	var started launched
	err = reports.Decode(&started)
	g.id = started.PID
	if err == nil && started.Errno != 0 {
		keeper.wait()
		return nil, StartError{&fs.PathError{Op: "exec", Path: cmd.Path, Err: started.Errno}}
	}
	// After an error the keeper is dead. The command may have started all the same, so that is
	// reported as its death and not as a failure to start.
	go g.listen(reports)
	return g, nil
}

// listen passes on the keeper's reports, and does the keeper's work if that is killed.
func (g *group) listen(reports *gob.Decoder) {
	var hasExited, hasEmptied bool
	for {
		var e event
		if err := reports.Decode(&e); err != nil {
			break
		}
		hasExited, hasEmptied = hasExited || e.Kind == exited, hasEmptied || e.Kind == emptied
		g.report(e)
	}
	select {
	case <-g.released:
		return
	case <-g.keeper.reaped:
	}
	if !hasEmptied && !g.isReleased() {
		killOrphans(g.id)
	}
	if !hasExited {
		g.report(event{Kind: exited, Status: 128 + int(syscall.SIGKILL), Killed: true, Last: true})
	}
	g.report(event{Kind: emptied})
}

func (g *group) report(e event) {
	select {
	case g.events <- e:
	case <-g.released:
	}
}

func (g *group) isReleased() bool {
	select {
	case <-g.released:
		return true
	default:
		return false
	}
}

func (g *group) send(message any) {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.requests.Encode(message) // It fails only if the keeper has gone, which listen finds out.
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
	g.send(request{Signal: sig})
}

func (g *group) setDeadline(at time.Time) { g.send(request{Deadline: onSystemClock(at)}) }

// release lets go of any process that is left.
func (g *group) release() {
	g.reclaimTerminal()
	g.tty.reclaimFromTheDead()
	g.tty.close()
	close(g.released)
	g.send(request{Release: true})
	g.keeper.wait()
}

// killOrphans kills what a dead keeper has left, and returns when all of that has ended.
func killOrphans(group int) {
	// A process that changes its parent during a scan can be missed, so two must agree.
	for emptyScans, pause := 0, time.Millisecond; emptyScans < 2; pause = longerPause(pause) {
		found := group > 1 && !errors.Is(syscall.Kill(-group, syscall.SIGKILL), syscall.ESRCH)
		for _, p := range descendants(isUnrelated) {
			found = true
			p.kill()
		}
		if found {
			emptyScans = 0
			time.Sleep(pause)
		} else {
			emptyScans++
		}
	}
}
