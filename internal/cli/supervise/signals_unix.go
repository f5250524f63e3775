//go:build unix

package supervise

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// Catch diverts to the returned channel the signals that would end this process.
func Catch() chan os.Signal {
	signals := make(chan os.Signal, 16)
	notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM)
	return signals
}

// notify leaves alone the signals that this process was started ignoring, as by nohup. A command
// inherits a signal that is ignored, but not one that is caught.
func notify(to chan<- os.Signal, signals ...syscall.Signal) {
	for _, sig := range signals {
		if !ignoredAtStart()[sig] {
			signal.Notify(to, sig)
		}
	}
}

// ignoredAtStart can have only HUP, INT and the signals of job control. For any other, the Go
// runtime has installed a handler before this runs, and does not say what was there before.
// Catch makes the first call, before this package changes any signal.
var ignoredAtStart = sync.OnceValue(ignoredSignals)

// AwaitEnding returns the first signal that would have ended this process, or zero once ctx
// has ended. It is for the time when no command runs.
func AwaitEnding(ctx context.Context, signals <-chan os.Signal) syscall.Signal {
	for {
		select {
		case <-ctx.Done():
			return 0
		case sig := <-signals:
			// These three are caught from the first command on.
			if sig == syscall.SIGTSTP {
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			} else if sig != syscall.SIGCONT && sig != syscall.SIGWINCH {
				return sig.(syscall.Signal)
			}
		}
	}
}
