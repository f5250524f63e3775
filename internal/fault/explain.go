package fault

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file puts the core's failures into words.

// Of returns the error for a failure, or nil if it is none.
func Of(name string, f core.Failure) error {
	switch f.Reason {
	case core.None:
		return nil
	case core.Answered:
		return ofAnswer(name, f)
	case core.TooLate:
		return TooLate(name)
	case core.ClientClosed:
		return Closed(name)
	case core.HoldEnded:
		return New(name, ErrNotHeld, "already unlocked")
	case core.WasLost:
		return Lost(name, f.Loss)
	case core.SiblingInside:
		return New(name, ErrBusy, "another goroutine under the same hold is inside")
	case core.CannotUpgrade:
		return New(name, ErrLost, "lost the right to upgrade: unlock the read, and take it again")
	case core.OutlivedByNested:
		return New(name, ErrInvalid, "its work has left a nested hold locked, and nothing is stored until that is unlocked")
	case core.WriteInsideRead:
		return New(name, ErrDeadlock, "cannot write inside a read: unlock the read first")
	case core.UpgradeableInsideRead:
		return New(name, ErrDeadlock, "cannot be upgradeable inside a plain read: unlock the read first")
	case core.MinHoldInUpgrade:
		return New(name, ErrInvalid, "an upgrade, or a hold inside one, cannot have a MinHold, since it goes back to its read")
	case core.OtherKind:
		return New(name, ErrDeadlock, "the caller holds it as another kind of lock")
	case core.NotFenced:
		return New(name, ErrInvalid, "cannot be Fenced inside a hold that is not")
	case core.NotAlone:
		return New(name, ErrInvalid, "only an outermost hold with no nested holds, and no upgrade, can be transferred")
	}
	return Unavailable(name, f.Err)
}

// ofAnswer is the error for an answer that is not Done.
func ofAnswer(name string, f core.Failure) error {
	switch {
	case errors.Is(f.Err, store.ErrInvalid):
		return New(name, ErrInvalid, "%w", f.Err)
	case f.Outcome == store.Refused && errors.Is(f.Err, store.ErrNotReplicated):
		return New(name, ErrNotReplicated, "%w", f.Err)
	}
	switch f.Outcome {
	case store.Busy:
		return busy(name, f)
	case store.NotHeld:
		return New(name, ErrNotHeld, "not held: it has expired, been released or been resumed already")
	case store.WrongKind:
		return New(name, ErrWrongKind, "%w", f.Err)
	case store.NotReplicated:
		return New(name, ErrNotReplicated, "not replicated: %w", f.Err)
	}
	return Unavailable(name, f.Err)
}

func busy(name string, f core.Failure) error {
	text := "held by another owner"
	if f.Holder != "" {
		text = "held by " + Labelled(f.Holder)
	}
	switch {
	case f.Left >= time.Second:
		text += fmt.Sprint(" for another ", f.Left.Round(time.Second))
	case f.Left > 0:
		text += fmt.Sprint(" for another ", f.Left)
	}
	if f.Err != nil {
		text += " (" + f.Err.Error() + ")"
	}
	refusal := New(name, ErrBusy, "%s", text)
	refusal.Holder, refusal.LeaseLeft = f.Holder, f.Left
	return refusal
}

// Failed is for a caller that finds the kept failure of an owner's run.
func Failed(name, owner, text string) error {
	// The text is given as it was, unless it could do something to a terminal or a log.
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		text = strconv.Quote(text)
	}
	return New(name, ErrFailed, "its work has failed on %s: %s", Labelled(owner), text)
}

// Lost gives a loss's own error only as text, since the loss alone is to match.
func Lost(name string, loss *core.Loss) error {
	const gone = "lost: Redis no longer has it: it was deleted, evicted, or lost in a restart or a failover"
	const notReclaimed = "lost: Redis has restarted without it, and it could not be reclaimed"
	why := fmt.Sprint(loss.Err)
	var detail error
	switch {
	case loss.Cause == core.Closed:
		detail = fmt.Errorf("lost: %w", ErrClosed)
	case loss.Cause == core.LeaseOver:
		detail = errors.New("lost: its lease ran out")
	case loss.Cause == core.MaxHoldOver:
		detail = fmt.Errorf("lost: MaxHold(%v) is over", loss.MaxHold)
	case loss.Cause == core.RenewalsFailed:
		detail = errors.New("lost: its lease ran out while renewals failed: " + why)
	case loss.Cause == core.Unconfirmed:
		detail = errors.New("lost: its lease ran out before a renewal was confirmed: " + why)
	case loss.Cause == core.NotReclaimed && loss.Err == nil:
		detail = errors.New(notReclaimed + " before another owner had it, or could have")
	case loss.Cause == core.NotReclaimed:
		detail = errors.New(notReclaimed + ": " + why)
	case loss.Err == nil:
		detail = errors.New(gone)
	default:
		detail = errors.New(gone + " (" + why + ")")
	}
	return &Fault{Name: name, kind: ErrLost, detail: detail, loss: loss}
}

// Who names an owner in a form that is safe to print on a terminal.
func Who(owner string) string {
	if info := redisstore.ParseOwner(owner); info.PID != 0 {
		return fmt.Sprintf("%s (pid %d)", info.Host, info.PID)
	}
	return fmt.Sprintf("%.100q", owner)
}

// Labelled is Who, with the owner's label if it has one.
func Labelled(owner string) string {
	if label := redisstore.ParseOwner(owner).Label; label != "" {
		return fmt.Sprintf("%s as %q", Who(owner), label)
	}
	return Who(owner)
}
