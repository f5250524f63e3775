//go:build unix

package supervise

import (
	"bytes"
	"errors"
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
// A byte comes back through the gate if the command cannot be run.
func startGated(cmd *exec.Cmd) (gate *os.File, err error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	// Not by ExtraFiles, which would replace a descriptor 3 meant for the command.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("create a socket pair: %w", err)
	}
	defer syscall.Close(ends[0])
	syscall.CloseOnExec(ends[1])
	gate = os.NewFile(uintptr(ends[1]), "gate")

	cmd.Args = append([]string{os.Args[0], GateArg, strconv.Itoa(ends[0]), cmd.Path}, cmd.Args...)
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
	defer gate.Close()
	if _, err = gate.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("wait for the supervisor: %w", err)
	}
	syscall.CloseOnExec(fd)
	path, argv := args[1], args[2:]
	if err = syscall.Exec(path, argv, os.Environ()); errors.Is(err, syscall.ENOEXEC) && !isBinary(path) {
		// It is a script with no #! line, which execvp(3) gives to the shell.
		err = syscall.Exec("/bin/sh", append([]string{"/bin/sh", "--", path}, argv[1:]...), os.Environ())
	}
	_, _ = gate.Write([]byte{0}) // fails only if the supervisor has gone
	return StartError{&fs.PathError{Op: "exec", Path: path, Err: err}}
}

// isBinary reports whether a file is no script, as one for another processor is not.
func isBinary(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	start := make([]byte, 80)
	n, _ := file.Read(start)
	return bytes.IndexByte(start[:n], 0) >= 0
}
