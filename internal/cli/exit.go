package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redlatch/redlatch"
)

// Exit statuses, after flock(1), sysexits.h and the shell.
const (
	exitNo          = 1 // the lock is busy, or a check has failed
	exitUsage       = 64
	exitWrongKind   = 65
	exitUnavailable = 69
	exitOther       = 70
	exitLost        = 75
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignal      = 128 // plus the signal's number
)

// An exitError ends the program with a status, after printing cause if there is one.
type exitError struct {
	status int
	cause  error
}

func (e *exitError) Error() string { return fmt.Sprintf("exit status %d: %v", e.status, e.cause) }

// An advised error has a line to follow its message. The line is kept apart from the error's text, in
// which the library's words are replaced, since it may have a command to copy.
type advised struct {
	error
	advice string
}

func usage(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// action makes a cobra RunE of fn, giving each of its errors an exit status.
func action(fn func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := fn(cmd, args)
		if err == nil || errors.As(err, new(*exitError)) || errors.Is(err, pflag.ErrHelp) {
			return err
		}
		return &exitError{statusOf(err), err}
	}
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, redlatch.ErrLost):
		return exitLost
	case errors.Is(err, redlatch.ErrInvalid), errors.Is(err, redlatch.ErrDeadlock):
		return exitUsage
	case errors.Is(err, redlatch.ErrWrongKind):
		return exitWrongKind
	case errors.Is(err, redlatch.ErrUnavailable), errors.Is(err, redlatch.ErrNotReplicated):
		return exitUnavailable
	default:
		return exitOther
	}
}
