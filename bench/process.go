package main

import (
	"bufio"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// A process runs one contender's jobs. It starts with the first, and is stopped by a signal
// between them, so that no collector, compiler or timer of its own disturbs another contender.
type process struct {
	argv []string
	cmd  *exec.Cmd // nil before the first job, and after close
	in   io.WriteCloser
	out  *bufio.Reader
}

// patience is how long a process may take beyond its job's own time, before it counts as hung.
const patience = time.Minute

func (p *process) start() error {
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Stderr = os.Stderr
	// A stopped process cannot see its input end. If the benchmark is killed, the system
	// hangs up on a stopped process only if that has a process group of its own.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	err = cmd.Start()
	if err != nil {
		return err
	}
	p.cmd, p.in, p.out = cmd, in, bufio.NewReader(out)
	return nil
}

func (p *process) run(j job) (tally, error) {
	if p.cmd == nil {
		err := p.start()
		if err != nil {
			return tally{}, err
		}
	}
	defer p.killAfter(j.warmUp + j.duration + patience).Stop()
	err := errors.Join(p.cmd.Process.Signal(syscall.SIGCONT), writeJob(p.in, j))
	if err != nil {
		return tally{}, err
	}
	t, err := readAnswer(p.out, p.in, j)
	if err != nil {
		return t, err
	}
	return t, p.cmd.Process.Signal(syscall.SIGSTOP)
}

// close lets the process write its profiles and exit.
func (p *process) close() error {
	if p.cmd == nil {
		return nil
	}
	defer p.killAfter(patience).Stop()
	_ = p.in.Close()
	_ = p.cmd.Process.Signal(syscall.SIGCONT) // Wait tells if it has died.
	err := p.cmd.Wait()
	p.cmd = nil
	return err
}

func (p *process) killAfter(d time.Duration) *time.Timer {
	victim := p.cmd.Process
	return time.AfterFunc(d, func() { _ = victim.Kill() })
}
