package testbed

import (
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"
)

func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// A sleeper sleeps on a timerfd. The runtime's own timers wait in epoll in
// whole milliseconds, which turns a delay of 1 ms into as much as 2.
type sleeper struct {
	fd   uintptr
	file *os.File
}

func (s *sleeper) sleep(d time.Duration) error {
	if s.file == nil {
		const clockMonotonic = 1
		fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if errno != 0 {
			return os.NewSyscallError("timerfd_create", errno)
		}
		s.fd, s.file = fd, os.NewFile(fd, "timerfd")
	}
	spec := struct{ interval, value syscall.Timespec }{value: syscall.NsecToTimespec(int64(d))}
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, s.fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0); errno != 0 {
		return os.NewSyscallError("timerfd_settime", errno)
	}
	var expirations [8]byte
	_, err := s.file.Read(expirations[:])
	return err
}

func (s *sleeper) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
}
