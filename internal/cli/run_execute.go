package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/supervise"
	"github.com/redlatch/redlatch/internal/cli/text"
)

// reasonVariable names the file in which a job can read why it is being stopped.
const reasonVariable = "REDLATCH_REASON_FILE"

// execute runs the command under the claim, and gives that up. The end of ctx stops the command, as
// that of the hold does.
func (r *runner) execute(ctx context.Context, held *claim) error {
	hold, granted := held.hold, time.Now()
	running, stop := untilEither(hold.Context(), ctx)
	defer stop()
	if cause := cmp.Or(context.Cause(running), context.Cause(ctx)); cause != nil {
		_ = held.end(neverStarted) // or else it expires
		return &exitError{exitLost, fmt.Errorf("%w; the command was not started", cause)}
	}
	job := supervise.Job{
		Command:   r.child(),
		Deadline:  hold.ValidUntil,
		Lease:     r.lease,
		Stop:      running.Done(),
		KillAfter: r.killAfter,
		Signals:   r.signals,

		StoresSuccess: r.runsOnce(),
		Survived: func() {
			// A reader of standard error that has stalled must not hold up the supervisor.
			go say("lock %q: KILL has not ended every process of the command, as when one is another user's; waiting for them", r.name)
		},
	}
	reasonFile := filepath.Join(os.TempDir(), "redlatch-"+rand.Text())
	job.Command.Env = append(os.Environ(), holdsVariable+"="+held.holdsValue(), reasonVariable+"="+reasonFile)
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
	job.Final = capped
	if r.maxHold > 0 {
		job.Lease = min(r.lease, r.maxHold)
		job.Deadline = func() time.Time {
			if capped() {
				return granted.Add(r.maxHold)
			}
			return hold.ValidUntil()
		}
	}
	whyStopped := func() error {
		switch lost, cause := hold.Err(), context.Cause(running); {
		case cause != nil || lost != nil:
			return cmp.Or(cause, lost)
		case capped():
			return fmt.Errorf("lock %q: --max-hold %v is over", r.name, r.maxHold)
		}
		return fmt.Errorf("lock %q: not renewed in time", r.name)
	}
	job.BeforeStop = func() { leaveReason(reasonFile, whyStopped()) }
	defer os.Remove(reasonFile)

	var err error
	r.result, err = supervise.Run(job)
	r.shareInterruption(reasonFile)
	why, outcome := whyStopped(), failed
	if err != nil {
		outcome = neverStarted
	} else if r.result.Succeeded() {
		outcome = succeeded
	}
	endErr := held.end(outcome)
	if lastTurn != nil {
		_ = lastTurn.Unlock() // or else it expires
	}

	switch {
	case err != nil:
		return startFailure(job.Command.Args[0], err)
	case r.result.Expired:
		return &exitError{exitLost, fmt.Errorf("%w; the command was stopped", why)}
	case errors.Is(endErr, redlatch.ErrLost):
		return &exitError{exitLost, fmt.Errorf("%w; the command exited with status %d", endErr, r.result.Status)}
	case endErr != nil && r.runsOnce() && outcome == succeeded:
		return &exitError{r.result.Status, fmt.Errorf("%w; the success may not be stored, so the command may run again", endErr)}
	case endErr != nil:
		return &exitError{r.result.Status, fmt.Errorf("%w; it will expire", endErr)}
	case r.runsOnce() && r.result.Status == 0 && outcome != succeeded:
		return &exitError{0, fmt.Errorf("lock %q: the command was told to stop, so its status of 0 is not stored as a success", r.name)}
	}
	return &exitError{status: r.result.Status}
}

// shareInterruption keeps a Ctrl-C from being hidden by nesting. Only the innermost job has the
// terminal, so its run leaves a reason for the run around it, which does the same in turn.
func (r *runner) shareInterruption(ownFile string) {
	_, err := os.Stat(ownFile)
	fromInside := err == nil && !r.result.Expired
	if fromInside {
		r.result.Told = true
	}
	if outerFile := os.Getenv(reasonVariable); outerFile != "" && (fromInside || r.result.FromTerminal) {
		leaveReason(outerFile, fmt.Errorf("lock %q: its command was interrupted from the terminal", r.name))
	}
}

// leaveReason makes a new file. A failure must not keep the command from being stopped,
// and the reason goes to standard error too.
func leaveReason(path string, reason error) {
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		fmt.Fprintln(file, text.Cause(reason))
		file.Close()
	}
}

// untilEither returns a context that ends when a or b does, with that one's cause.
func untilEither(a, b context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(a)
	detach := context.AfterFunc(b, func() { cancel(context.Cause(b)) })
	return ctx, func() {
		detach()
		cancel(nil)
	}
}

func startFailure(program string, err error) error {
	if !errors.As(err, new(supervise.StartError)) {
		return err
	}
	// The outer errors repeat the whole word.
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	name := programName(program)
	err = fmt.Errorf("cannot run %q: %w", name, err)
	if name != program {
		err = fmt.Errorf("%w; a shell line goes after -c", err)
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exitError{exitNotFound, err}
	}
	return &exitError{exitCannotRun, err}
}
