package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/supervise"
)

const minLease = 100 * time.Millisecond

// A runner is one invocation of run.
type runner struct {
	runFlags
	locks   *redlatch.Client
	began   time.Time
	talk    bool // say whom we wait for
	signals chan os.Signal

	interrupt *supervise.Interrupt
}

func run(server *serverFlags, f runFlags) error {
	opts := []redlatch.ClientOption{redlatch.WithWatchdogLease(f.lease)}
	if f.verbose {
		opts = append(opts, redlatch.WithLogger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	}
	conn, err := server.open(opts...)
	if err != nil {
		return err
	}

	r := &runner{
		runFlags: f,
		locks:    conn.Locks,
		began:    time.Now(),
		talk:     f.verbose || term.IsTerminal(int(os.Stderr.Fd())),
		signals:  supervise.Catch(),
	}
	err = r.lockAndExecute()
	conn.Close()
	if r.interrupt != nil {
		r.interrupt.Raise()
	}
	return err
}

func (r *runner) lockAndExecute() error {
	held, err := r.acquireUnlessSignalled()
	if errors.Is(err, redlatch.ErrBusy) {
		if !r.talk {
			err = nil // or cron would mail it from every host but one
		}
		return &exitError{r.busyStatus, err}
	}
	if err != nil {
		return err
	}
	return r.execute(held)
}

func (r *runner) acquireUnlessSignalled() (*claim, error) {
	ctx, cancel := context.WithCancel(context.Background())
	caught := make(chan os.Signal, 1)
	go func() {
		defer close(caught)
		select {
		case sig := <-r.signals:
			caught <- sig
			cancel()
		case <-ctx.Done():
		}
	}()
	held, err := r.acquire(ctx)
	cancel() // a hold outlives its context

	sig, ok := (<-caught).(syscall.Signal)
	if !ok {
		return held, err
	}
	if err == nil {
		_ = held.hold.Unlock() // or else it expires
	}
	if sig == syscall.SIGINT {
		r.interrupt = new(supervise.Interrupt)
	}
	return nil, &exitError{status: exitSignal + int(sig)}
}

// execute runs the command under the claim, and gives that up.
func (r *runner) execute(held *claim) error {
	hold, granted := held.hold, time.Now()
	job := supervise.Job{
		Command:   r.child(),
		Deadline:  hold.ValidUntil,
		Lease:     r.lease,
		Lost:      hold.Done(),
		KillAfter: r.killAfter,
		Signals:   r.signals,
	}
	job.Command.Env = append(os.Environ(), holdsVariable+"="+held.lineage())
	if r.fenced {
		job.Command.Env = append(job.Command.Env, "REDLATCH_TOKEN="+strconv.FormatInt(held.Token, 10))
	}
	// Nested runs left in the background rely on this hold. Once we have the
	// turn ourselves, none of them is inside, and none gets in before the Unlock.
	var lastTurn *redlatch.Hold
	job.Linger = func(ctx context.Context) {
		if r.limit == 0 {
			lastTurn, _ = r.turns(held.inherited).Writer().Lock(ctx)
		}
	}
	capped := func() bool { return r.maxHold > 0 && granted.Add(r.maxHold).Before(hold.ValidUntil()) }
	if r.maxHold > 0 {
		job.Lease = min(r.lease, r.maxHold)
		job.Deadline = func() time.Time {
			if capped() {
				return granted.Add(r.maxHold)
			}
			return hold.ValidUntil()
		}
	}

	result, err := supervise.Run(job)
	r.interrupt = result.Interrupt
	lost, overstayed := hold.Err(), capped()
	unlockErr := hold.Unlock()
	if lastTurn != nil {
		_ = lastTurn.Unlock() // or else it expires
	}

	switch {
	case err != nil:
		return startFailure(err)
	case result.Expired && lost != nil:
		return &exitError{exitLost, fmt.Errorf("%w; the command was stopped", lost)}
	case result.Expired && overstayed:
		return &exitError{exitLost, fmt.Errorf("lock %q: --max-hold %v is over; the command was stopped", r.name, r.maxHold)}
	case result.Expired:
		return &exitError{exitLost, fmt.Errorf("lock %q: not renewed in time; the command was stopped", r.name)}
	case errors.Is(unlockErr, redlatch.ErrLost):
		return &exitError{exitLost, fmt.Errorf("%w; the command exited with status %d", unlockErr, result.Status)}
	case unlockErr != nil:
		return &exitError{result.Status, fmt.Errorf("%w; it will expire", unlockErr)}
	}
	return &exitError{status: result.Status}
}

func startFailure(err error) error {
	switch {
	case !errors.As(err, new(supervise.StartError)):
		return err
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return &exitError{exitNotFound, err}
	default:
		return &exitError{exitCannotRun, err}
	}
}
