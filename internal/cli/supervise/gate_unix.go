//go:build unix

package supervise

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
)

// The main goroutine stays on the main thread, the only one that has the
// parent-death signal to hand down through an exec.
func init() { runtime.LockOSThread() }

// startGated starts this program in the command's place, to become the command
// once a byte is written to the returned gate. A group has no id until its
// leader runs, and the command must start nothing before the keeper has that id.
func startGated(cmd *exec.Cmd) (gate *os.File, err error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	// Not by ExtraFiles, which would replace a descriptor 3 meant for the command.
	var pipe [2]int
	if err := syscall.Pipe(pipe[:]); err != nil {
		return nil, fmt.Errorf("create a pipe: %w", err)
	}
	defer syscall.Close(pipe[0])
	syscall.CloseOnExec(pipe[1])
	gate = os.NewFile(uintptr(pipe[1]), "gate")

	cmd.Args = append([]string{os.Args[0], GateArg, strconv.Itoa(pipe[0]), cmd.Path}, cmd.Args...)
	cmd.Path = self
	if err := cmd.Start(); err != nil {
		gate.Close()
		return nil, StartError{err}
	}
	return gate, nil
}

// Gate waits for the supervisor's word and then becomes the command. Its
// arguments are a descriptor, the command's path and the command's arguments.
// It returns only if the command cannot start.
func Gate(args []string) error {
	fd, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	gate := os.NewFile(uintptr(fd), "gate")
	_, err = gate.Read(make([]byte, 1))
	gate.Close()
	if err != nil {
		return fmt.Errorf("wait for the supervisor: %w", err)
	}
	return StartError{&fs.PathError{Op: "exec", Path: args[1], Err: syscall.Exec(args[1], args[2:], os.Environ())}}
}
