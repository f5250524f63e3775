//go:build unix

package supervise

import (
	"encoding/gob"
	"errors"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// keeperName does not have "redlatch" in it, so that a keeper outlives "pkill -9 redlatch".
const keeperName = "lock-keeper"

// A helper process does its work here and never gets to main. During init the goroutine is bound
// to the main thread, which the parent-death signal and the witness both rely on.
func init() {
	switch {
	case len(os.Args) == 2 && os.Args[0] == keeperName:
		keep(os.Args[1])
	case len(os.Args) == 1 && os.Args[0] == witnessName:
		beWitness()
	default:
		return
	}
	syscall.Exit(0)
}

// A keeper is the command's parent, and on Linux adopts every process of the job whose own parent
// ends. So it can find them all, and the job has ended exactly when the keeper has no child. It
// kills the job when the supervisor cannot ask for that: because the supervisor has been killed,
// or is frozen past the deadline.
type keeper struct {
	command int           // its process id, and that of its group
	empty   chan struct{} // closed when every process of the job has ended

	mu      sync.Mutex
	reports *gob.Encoder
}

func keep(descriptor string) {
	fd, err := strconv.Atoi(descriptor)
	if err != nil {
		return
	}
	syscall.CloseOnExec(fd)
	conn := os.NewFile(uintptr(fd), "supervisor")
	k := &keeper{empty: make(chan struct{}), reports: gob.NewEncoder(conn)}
	signals, requests := Catch(), gob.NewDecoder(conn)
	setProcessName(keeperName)
	adoptOrphans()

	var l launch
	if err := requests.Decode(&l); err != nil {
		return
	}
	k.command, err = l.start()
	if err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		k.report(launched{Errno: errno})
		return
	}
	var w *witness
	if l.Terminal {
		w = startWitness(k.command)
	}
	k.report(launched{PID: k.command})

	// A report blocks if the supervisor is frozen, so the goroutine that kills makes none.
	go k.reap(w)
	go func() {
		for sig := range signals {
			k.report(event{Kind: relayed, Signal: sig.(syscall.Signal)})
		}
	}()
	k.serve(requests, l.Deadline)
}

func (k *keeper) report(message any) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_ = k.reports.Encode(message) // It fails only if the supervisor has gone, which serve finds out.
}

// serve returns when the supervisor releases the job, or has gone and the job is dead.
func (k *keeper) serve(from *gob.Decoder, deadline time.Duration) {
	requests := make(chan request)
	go func() {
		defer close(requests)
		for {
			var r request
			if err := from.Decode(&r); err != nil {
				return
			}
			requests <- r
		}
	}()
	overdue := time.NewTimer(deadline - systemClock())
	for {
		select {
		case <-overdue.C:
			k.kill()
		case r, open := <-requests:
			switch {
			case !open:
				k.kill()
				return
			case r.Release:
				return
			case r.Signal == syscall.SIGKILL:
				k.kill()
			case r.Signal != 0:
				k.signal(r.Signal)
			default:
				overdue.Reset(r.Deadline - systemClock())
			}
		}
	}
}

// signal sends a request to end to the whole job. Any other signal has a meaning that the command
// has given it, and goes only to the command's group.
func (k *keeper) signal(sig syscall.Signal) {
	select {
	case <-k.empty:
		return // The group's id may be another's by now.
	default:
	}
	// The others are listed first. After the signal, a new process may be part of the job's clean-up.
	var others []process
	if asksToEnd(sig) {
		// A nested run passes the signal on to its own job, which is not to get it twice.
		others = descendants(func(p process) bool { return p.name == keeperName })
	}
	_ = syscall.Kill(-k.command, sig) // These fail only for a process that has ended or is another user's.
	for _, p := range others {
		if p.group != k.command {
			_ = syscall.Kill(p.pid, sig)
		}
	}
}

// kill returns when the job has ended. It goes round again for the processes that were started
// between a scan and its signals.
func (k *keeper) kill() {
	for pause := time.Millisecond; ; pause = longerPause(pause) {
		k.signal(syscall.SIGKILL)
		for _, p := range descendants(nil) {
			p.kill()
		}
		select {
		case <-k.empty:
			return
		case <-time.After(pause):
		}
	}
}

// longerPause spares the machine while a process cannot be killed.
func longerPause(pause time.Duration) time.Duration { return min(pause+pause/4, time.Second) }

// reap reports what becomes of the command, and then that the job has ended.
func (k *keeper) reap(w *witness) {
	exit := k.awaitCommand(w)
	exit.Interrupted = w.dismiss()
	exit.Last = !k.reapOthers(syscall.WNOHANG)
	if !exit.Last {
		k.report(exit)
		// Where orphans cannot be adopted, nothing tells of their end.
		for k.reapOthers(0) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	close(k.empty)
	if exit.Last {
		k.report(exit)
	}
	k.report(event{Kind: emptied})
}

func (k *keeper) awaitCommand(w *witness) event {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(anyChild, &status, syscall.WUNTRACED, nil) // With a child, only EINTR can fail it.
		switch {
		case pid != k.command:
			w.observe(pid, status)
		case status.Exited():
			return event{Kind: exited, Status: status.ExitStatus()}
		case status.Signaled():
			return event{Kind: exited, Status: 128 + int(status.Signal()), Killed: true}
		default:
			// On the BSDs, StopSignal answers -1 for a STOP.
			k.report(event{Kind: suspended, Signal: status.StopSignal()})
		}
	}
}

// reapOthers collects the children that have ended, and reports whether any process of the job is left.
func (k *keeper) reapOthers(options int) bool {
	for {
		pid, err := syscall.Wait4(anyChild, nil, options, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return syscall.Kill(-k.command, 0) == nil
		case pid == 0:
			return true
		}
	}
}
