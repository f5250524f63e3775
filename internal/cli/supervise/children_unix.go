//go:build unix

package supervise

import (
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
)

// This file starts and reaps the supervisor's children. Besides its keepers it has the orphans of a
// keeper that is killed and, as a container's first process, every orphan in the container.

const anyChild = -1

// A child is a keeper, or a child that this process had before it became redlatch.
type child struct {
	conn   *os.File // nil unless it is a keeper
	reaped chan struct{}
}

// wait is for a keeper that is about to exit. Nobody may be left to reap it after this process.
func (c *child) wait() {
	<-c.reaped
	c.conn.Close()
}

var children struct {
	// The mutex also keeps one keeper from inheriting the socket of another that is being started.
	sync.Mutex
	known map[int]*child // by process id; it is nil until the reaping begins
}

// isUnrelated reports whether a process below this one is known not to be the orphan of a job.
func isUnrelated(p process) bool {
	children.Lock()
	defer children.Unlock()
	return children.known[p.pid] != nil || p.group == syscall.Getpgrp()
}

func startKeeper(streams []uintptr) (*child, error) {
	children.Lock()
	defer children.Unlock()
	if children.known == nil {
		beginReaping()
	}
	self, err := executable()
	if err != nil {
		return nil, err
	}
	// The keeper inherits its end under the number that it has here. A fixed number could replace a
	// descriptor that is meant for the command.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("create a socket pair: %w", err)
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	keeper := &child{conn: os.NewFile(uintptr(ends[0]), "keeper"), reaped: make(chan struct{})}

	// In a group of its own it outlives a KILL to ours. It stays in the session, for the terminal's sake.
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: streams, Sys: &syscall.SysProcAttr{Setpgid: true}}
	pid, err := syscall.ForkExec(self, []string{keeperName, strconv.Itoa(ends[1])}, attr)
	if err != nil {
		keeper.conn.Close()
		return nil, err
	}
	children.known[pid] = keeper
	return keeper, nil
}

// beginReaping is called with the mutex held.
func beginReaping() {
	children.known = make(map[int]*child)
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGCHLD)
	adoptOrphans()
	// A shell can start a log reader and then become redlatch. Such a child is no part of any job.
	hasChildren := reap()
	if hasChildren {
		for _, p := range descendants(nil) {
			children.known[p.pid] = &child{reaped: make(chan struct{})}
		}
	}
	go func() {
		for range changes {
			children.Lock()
			reap()
			children.Unlock()
		}
	}()
}

// reap collects the children that have ended, and reports whether others are left. It is called
// with the mutex held.
func reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(anyChild, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if pid <= 0 {
			return err == nil
		}
		switch c := children.known[pid]; {
		case c == nil:
		case status.Exited() || status.Signaled():
			delete(children.known, pid)
			close(c.reaped)
		case c.conn != nil:
			_ = syscall.Kill(pid, syscall.SIGCONT) // A frozen keeper could not stop its job.
		}
	}
}
