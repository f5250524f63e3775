package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/cli/text"
	"github.com/redlatch/redlatch/internal/driver"
)

// This file decides what run, acquire and elect wait for, and for how long.

// firstAnswer is the least time that Redis gets to answer at all, however short -w is.
const firstAnswer = time.Second

var errNoFirstAnswer = errors.New("no answer to the first attempt")

// take returns a hold with most of its lease ahead of it.
func (r *runner) take(ctx context.Context, try attempt, opts ...redlatch.Option) (grant, error) {
	// A wait rides out an outage, so it would sit on a mistyped address for
	// ever. It begins only once Redis has answered.
	g, err := r.tryFirst(ctx, try, opts)
	waitable := isPassingRefusal(err)
	r.answered = r.answered || waitable || err == nil

	left := r.wait - time.Since(r.began)
	if waitable && (r.forever || r.wait > 0 && left > 0) {
		r.sayWaiting(err)
		if !r.forever {
			opts = append(opts, redlatch.Wait(left))
		}
		refusal := err
		g, err = try(append(opts, redlatch.WaitContext(ctx))...)
		if !r.forever && left < firstAnswer && errors.Is(err, redlatch.ErrUnavailable) && !isPassingRefusal(err) {
			err = refusal // so short a wait can end before a second answer
		}
	}

	// A grant from the queue is short, and would look like failing renewals.
	if err == nil && time.Until(g.hold.ValidUntil()) < r.lease*2/3 {
		err = g.hold.Extend(ctx, r.lease)
		if err != nil {
			_ = g.end(neverStarted) // or else it expires
		}
	}
	return g, err
}

// tryFirst makes one attempt. The library lets even that sit out a short grace period or a
// lock-delay, and such a pause is not counted against -w.
func (r *runner) tryFirst(ctx context.Context, try attempt, opts []redlatch.Option) (grant, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopTimer := func() bool { return false }
	if r.wait > 0 {
		stopTimer = time.AfterFunc(max(r.wait, firstAnswer), func() { cancel(errNoFirstAnswer) }).Stop
	}
	defer stopTimer()

	// The call comes from within try, so pausedAt is settled when that returns.
	var pausedAt time.Time
	onPause := func(why error) {
		stopTimer() // Redis has answered, and the library bounds the pause.
		if pausedAt.IsZero() {
			pausedAt = time.Now()
			r.sayWaiting(why)
		}
	}
	r.onPause.Store(&onPause)
	g, err := try(append(opts, redlatch.Wait(0), redlatch.WaitContext(ctx))...)
	r.onPause.Store(nil)
	if !pausedAt.IsZero() {
		r.began, r.answered = r.began.Add(time.Since(pausedAt)), true
	}
	if errors.Is(err, errNoFirstAnswer) {
		return g, &exitError{exitUnavailable, fmt.Errorf("lock %q: Redis is unavailable: %w, from the server or from a replica that must acknowledge it",
			r.name, errNoFirstAnswer)}
	}
	return g, err
}

// isPassingRefusal reports whether Redis has answered with a refusal that waiting may cure.
func isPassingRefusal(err error) bool {
	switch {
	case errors.Is(err, redlatch.ErrBusy), text.SaysDataWasLost(err):
		return true
	case driver.ReadOnly(err):
		return false // The address is most likely a replica's, which no wait would change.
	}
	return (errors.Is(err, redlatch.ErrNotReplicated) || driver.Passing(err)) && !driver.Permanent(err)
}

func (r *runner) sayWaiting(why error) {
	if r.talk {
		say("waiting for %s", text.Cause(why))
	}
}
