package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/redlatch/redlatch/internal/cli/supervise"
)

// A healthCheck is elect's --check. One whose line is empty always passes.
type healthCheck struct {
	line              string
	interval, timeout time.Duration

	// lastGone is closed once every process of the last check has ended. It is nil before the first.
	lastGone <-chan struct{}
	failing  bool // the last check has failed
}

// A checkFailure is why a check has not passed. It leaves out the check's line, which may have a password.
type checkFailure struct{ error }

func (c *healthCheck) addFlags(set *pflag.FlagSet) {
	set.StringVar(&c.line, "check", "", "campaign and lead only while /bin/sh runs this `line` with status 0")
	durationVar(set, &c.interval, "check-interval", "", 5*time.Second, "the pause between checks")
	durationVar(set, &c.timeout, "check-timeout", "", 5*time.Second, "a check that takes longer is killed, and fails")
}

func (c *healthCheck) validate(set *pflag.FlagSet) error {
	const shortest = 100 * time.Millisecond
	switch {
	case set.Changed("check") && strings.TrimSpace(c.line) == "":
		return usage("--check is empty, as happens when a variable is not set")
	case c.line == "" && (set.Changed("check-interval") || set.Changed("check-timeout")):
		return usage("--check-interval and --check-timeout need --check")
	case min(c.interval, c.timeout) < shortest:
		return usage("--check-interval and --check-timeout must be at least %v", shortest)
	}
	return nil
}

// awaitPass returns once a check has passed, or ctx has ended.
func (c *healthCheck) awaitPass(ctx context.Context) error {
	for c.line != "" {
		wasFailing := c.failing
		err := c.run(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == nil && wasFailing:
			say("the check passes; campaigning")
			return nil
		case err == nil:
			return nil
		case !wasFailing:
			say("%v; campaigning once it passes", err)
		}
		sleep(ctx, c.interval)
	}
	return nil
}

// watch goes on checking, and calls onFailure at the first check that fails. It ends then, or when
// stop is called.
func (c *healthCheck) watch(onFailure func(error)) (stop func()) {
	if c.line == "" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for sleep(ctx, c.interval) {
			err := c.run(ctx)
			if err != nil && ctx.Err() == nil {
				onFailure(checkFailure{err})
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func (c *healthCheck) run(ctx context.Context) error {
	err := c.probe(ctx)
	if ctx.Err() == nil {
		c.failing = err != nil
	}
	return err
}

func (c *healthCheck) probe(ctx context.Context) error {
	// Checks that hang on a dead disk cannot be killed, and must not pile up.
	if c.lastGone != nil {
		select {
		case <-c.lastGone:
		case <-time.After(c.timeout):
			return errors.New("the last check cannot be killed")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	status, gone, err := supervise.Probe(ctx, supervise.SystemShell(c.line), c.timeout)
	c.lastGone = gone
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the check took longer than --check-timeout %v", c.timeout)
	case err != nil:
		return fmt.Errorf("the check cannot be run: %w", err)
	case status != 0:
		return fmt.Errorf("the check failed with status %d", status)
	}
	return nil
}

// sleep reports whether d has passed before ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
