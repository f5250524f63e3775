package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/supervise"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// A runner is one invocation of run, acquire or elect.
type runner struct {
	runFlags
	server   *serverFlags
	locks    *redlatch.Client
	began    time.Time // from when -w counts
	answered bool      // Redis has, so its address is right
	talk     bool      // say whom we wait for
	signals  chan os.Signal
	// onPause is set during a first attempt, and is called if that begins to wait for a server that has lost data.
	onPause atomic.Pointer[func(why error)]

	// result is that of the last command.
	result supervise.Result
}

// withRunner calls work while signals are caught, and then passes on an INT that has ended it.
func withRunner(server *serverFlags, f runFlags, work func(*runner) error) error {
	outliveReaders()
	r := &runner{runFlags: f, server: server, talk: f.verbose || term.IsTerminal(int(os.Stderr.Fd()))}
	opts := []redlatch.ClientOption{redlatch.WithWatchdogLease(f.watchdogLease()), redlatch.WithObserver(r)}
	if f.verbose {
		opts = append(opts, logToStderr())
	}
	if f.history {
		opts = append(opts, redlatch.WithHistory())
	}
	conn, err := server.open(opts...)
	if err != nil {
		return err
	}

	r.locks, r.began, r.signals = conn.Locks, time.Now(), supervise.Catch()
	err = work(r)
	conn.Close()
	if r.result.Interrupt != nil {
		r.result.Interrupt.Raise()
	}
	return err
}

func logToStderr() redlatch.ClientOption {
	withFlags := func(_ []string, a slog.Attr) slog.Attr {
		if err, ok := a.Value.Any().(error); ok {
			return slog.String(a.Key, text.Cause(err))
		}
		if a.Key == slog.MessageKey {
			return slog.String(a.Key, text.WithFlags(a.Value.String()))
		}
		return a
	}
	return redlatch.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: withFlags})))
}

// Observe implements redlatch.Observer.
func (r *runner) Observe(_ context.Context, e redlatch.Event) {
	if e.Type != redlatch.EventWait || e.Err == nil {
		return
	}
	if onPause := r.onPause.Load(); onPause != nil {
		(*onPause)(e.Err)
	}
}

// obtain calls acquire, and ends its wait on a signal. It gives a busy lock its exit status.
func (r *runner) obtain(acquire func(context.Context) (*claim, error)) (*claim, error) {
	ctx, cancel := context.WithCancel(context.Background())
	caught := make(chan syscall.Signal, 1)
	go func() {
		caught <- supervise.AwaitEnding(ctx, r.signals)
		cancel()
	}()
	held, err := acquire(ctx)
	cancel()

	switch sig := <-caught; {
	case sig != 0:
		if err == nil {
			_ = held.end(neverStarted) // or else it expires
		}
		if sig == syscall.SIGINT {
			r.result.Interrupt = new(supervise.Interrupt)
		}
		return nil, &exitError{status: exitSignal + int(sig)}
	case errors.Is(err, redlatch.ErrFailed):
		// Nobody has done the work or is doing it, so neither -E nor silence may pass this off as a busy lock.
		return nil, &exitError{exitLost, advised{err, r.server.howToForget(r.name)}}
	case errors.Is(err, errDoneAlready):
		return nil, r.skipped(advised{err, r.server.howToForget(r.name)})
	case errors.Is(err, redlatch.ErrBusy):
		return nil, r.skipped(err)
	}
	return held, err
}

// skipped is the end of a run that leaves the work to another.
func (r *runner) skipped(why error) error {
	if !r.talk {
		why = nil // or cron would mail it from every host but one
	}
	return &exitError{r.busyStatus, why}
}
