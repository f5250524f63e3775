package hold

import (
	"context"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/store"
)

// An enclosing is what re-entry needs to know of a hold, on the same lock, that a caller's context descends from.
type enclosing struct {
	hold *Hold
	// over is true once its caller has unlocked or transferred it, whether or not it was lost before.
	over bool
	loss error
}

// Parent returns the hold that a caller with ctx re-enters, or nil if the caller is a new contender.
func Parent(ctx context.Context, id ID, want core.Want, noReentry bool) (*Hold, error) {
	var holds []enclosing
	for outer := From(ctx); outer != nil; outer = outer.outer {
		h := outer.On(id)
		if h == nil {
			continue
		}
		e := enclosing{hold: h, loss: h.check()}
		e.over = h.state.isUnlocked() || e.loss != nil && !isLoss(e.loss)
		holds = append(holds, e)
		if !e.over && want.Mode != store.Semaphore {
			break // Only permits add up.
		}
	}
	return reenter(id.Env.Name(id.Key), holds, want, noReentry)
}

// reenter decides re-entry. holds are innermost first.
func reenter(name string, holds []enclosing, want core.Want, noReentry bool) (*Hold, error) {
	permits := want.Permits
	for _, e := range holds {
		held := e.hold.Core()
		switch refusal := held.Admits(want); {
		case e.over:
			continue
		case e.loss != nil:
			return nil, e.loss
		case noReentry:
			return nil, fault.New(name, fault.ErrDeadlock, "the caller holds it already, and re-entry is off")
		case refusal == core.OtherKind:
			return nil, fault.New(name, fault.ErrDeadlock, "the caller holds it as a %s lock, and asks for it as a %s lock", held.Mode(), want.Mode)
		case refusal != core.None:
			return nil, fault.Of(name, core.Failure{Reason: refusal})
		case want.Mode != store.Semaphore:
			return e.hold, nil
		}
		// A semaphore is never re-entered. The caller takes more permits, if there can be so many.
		permits += held.Owner().Permits
		if permits > want.Limit {
			return nil, fault.New(name, fault.ErrDeadlock, "with those it holds, the caller would need %d of %d permits", permits, want.Limit)
		}
	}
	return nil, nil
}
