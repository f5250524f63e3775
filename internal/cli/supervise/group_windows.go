package supervise

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Catch diverts Ctrl-C and the closing of the console to the returned channel.
func Catch() chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	return signals
}

// AwaitEnding returns the first signal, or zero once ctx has ended.
func AwaitEnding(ctx context.Context, signals <-chan os.Signal) syscall.Signal {
	select {
	case <-ctx.Done():
		return 0
	case sig := <-signals:
		return sig.(syscall.Signal)
	}
}

// Shell returns a command that has the command interpreter run line.
func Shell(line string) *exec.Cmd {
	shell := cmp.Or(os.Getenv("ComSpec"), "cmd.exe")
	cmd := exec.Command(shell)
	// cmd.exe does not undo the quoting that Go would apply.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: syscall.EscapeArg(shell) + ` /s /c "` + line + `"`}
	return cmd
}

// SystemShell is Shell, since Windows has no shell for each user.
func SystemShell(line string) *exec.Cmd { return Shell(line) }

// Raise does nothing: the console has told every process of the Ctrl-C.
func (*Interrupt) Raise() {}

// A group is a job object with the command in it.
type group struct {
	job      windows.Handle
	events   chan event
	released chan struct{}
	mu       sync.Mutex // keeps job from being used once it is closed
}

func startInForeground(cmd *exec.Cmd, _ time.Time, _ chan<- os.Signal) (*group, error) {
	cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
	return startInBackground(cmd, time.Time{})
}

func startInBackground(cmd *exec.Cmd, _ time.Time) (*group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("create a job object: %w", err)
	}
	g := &group{job: job, events: make(chan event, 2), released: make(chan struct{})}
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		g.release()
		return nil, StartError{err}
	}
	if err := g.adopt(cmd.Process); err != nil {
		_ = cmd.Process.Kill()
		g.release()
		return nil, fmt.Errorf("put the command in a job object: %w", err)
	}
	go g.wait(cmd)
	return g, nil
}

func (g *group) wait(cmd *exec.Cmd) {
	_ = cmd.Wait() // the status tells
	g.events <- event{Kind: exited, Status: cmd.ProcessState.ExitCode(), Last: g.empty()}
	// Windows does not promise to deliver its message that a job object is empty.
	for !g.empty() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-g.released:
			return
		}
	}
	g.events <- event{Kind: emptied}
}

func (g *group) adopt(process *os.Process) error {
	if err := g.limit(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE); err != nil {
		return err
	}
	// The process cannot be replaced by another with its id, since process has a handle on it.
	handle, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(process.Pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(handle)
	return windows.AssignProcessToJobObject(g.job, handle)
}

func (g *group) limit(flags uint32) error {
	var info windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	info.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
	return err
}

// signal ends the job for TERM as for KILL, as Windows has no gentler way.
// Ctrl-C reaches the command through the console.
func (g *group) signal(sig syscall.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if sig == syscall.SIGTERM || sig == syscall.SIGKILL {
		_ = windows.TerminateJobObject(g.job, 128+uint32(sig))
	}
}

func (g *group) empty() bool {
	const basicAccounting = 1 // JobObjectBasicAccountingInformation
	var info struct {         // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_      [2]uint32
		active uint32
		_      uint32
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	err := windows.QueryInformationJobObject(g.job, basicAccounting,
		uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)), nil)
	return err == nil && info.active == 0
}

func (g *group) hasTerminal() bool { return false }

func (g *group) stopped(syscall.Signal) {}

func (g *group) setDeadline(time.Time) {}

func (g *group) release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.released)
	_ = g.limit(0) // What the command has left behind may live on.
	_ = windows.CloseHandle(g.job)
	g.job = 0
}
