package redlatch

import (
	"cmp"
	"context"
	"errors"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// This file decides, from the holds in a request's context, how it is to get its own.

// acquire returns a hold that is not yet announced, and that can still be discarded.
func (r *request) acquire(ctx context.Context) (*Hold, error) {
	r.client.busy.Add(1)
	defer r.client.busy.Add(-1)
	if h, reentered, err := r.reenter(ctx); reentered {
		return h, err
	} else if r.terms.Upgradeable {
		return r.readUpgradeably(ctx)
	}
	return r.contend(ctx)
}

// reenter nests the request in a hold that ctx descends from. It reports false if there is
// none to nest in, so that the request is a new contender.
func (r *request) reenter(ctx context.Context) (h *Hold, reentered bool, err error) {
	permits := r.target.Permits
	for outer, _ := HoldFrom(ctx); outer != nil; outer = outer.outer {
		parent := outer.on(r.id())
		if parent == nil || errors.Is(parent.Err(), ErrNotHeld) {
			continue
		}
		if parent.state.upgradeable && r.target.Mode == store.Write && parent.Held() {
			h, err := r.upgrade(ctx, parent)
			return h, true, err
		}
		if r.terms.Upgradeable && parent.state.core.Mode() == store.Write {
			r.target.Mode, r.terms.Upgradeable = store.Write, false // It has all that it could upgrade to.
		}
		if err := r.mayNest(parent); err != nil {
			return nil, true, err
		}
		if r.target.Mode == store.Semaphore {
			if permits += parent.state.core.Owner().Permits; permits > r.target.Limit {
				return nil, true, failure(r.name, ErrDeadlock, "with those it holds, the caller would need %d of %d permits", permits, r.target.Limit)
			}
		} else if h, err := r.nest(ctx, parent); !errors.Is(err, ErrNotHeld) {
			return h, true, err
		}
	}
	return nil, false, nil
}

func (r *request) mayNest(parent *Hold) error {
	switch reason := parent.state.core.Admits(r.want()); {
	case errors.Is(parent.Err(), ErrLost):
		return parent.Err()
	case r.noReentry:
		return failure(r.name, ErrDeadlock, "the caller holds it already, and re-entry is off")
	case r.terms.Upgradeable && !parent.state.upgradeable && reason == core.None:
		return failure(r.name, ErrDeadlock, "cannot be upgradeable inside a plain read: unlock the read first")
	case reason == core.OtherKind:
		return failure(r.name, ErrDeadlock, "the caller holds it as a %s lock, and asks for it as a %s lock", parent.state.core.Mode(), r.target.Mode)
	default:
		return errorOf(r.name, core.Failure{Reason: reason})
	}
}

// nest makes a hold inside parent. It returns ErrNotHeld if parent is unlocked first.
func (r *request) nest(ctx context.Context, parent *Hold) (*Hold, error) {
	h, call := r.newCall(ctx)
	err := r.stopped(ctx, nil)
	if err == nil {
		err = r.await(ctx, h, call, core.Nest{Waiter: &call.Waiter, Parent: &parent.state.core})
	}
	if err != nil {
		// A loss ends the parent's context too, and is the better reason.
		if lost := parent.Err(); errors.Is(lost, ErrLost) {
			return nil, lost
		}
		return nil, err
	}
	if h.state.downgrades = parent.state.core.Mode() != r.target.Mode; h.state.downgrades {
		h.derive(h.state)
	} else {
		h.derive()
	}
	if lost := h.Err(); lost != nil {
		h.state.discard()
		return nil, lost
	}
	return h, nil
}

// readUpgradeably takes a mutex beside the lock, and then the read. That gate only keeps two
// upgrades from waiting for each other, so its loss ends only the right to upgrade.
func (r *request) readUpgradeably(ctx context.Context) (*Hold, error) {
	atGate := *r
	atGate.internal, atGate.terms = true, core.Terms{Fair: r.terms.Fair, Label: r.terms.Label}
	atGate.target = store.Lock{Key: redisstore.GateOf(r.target.Key), Mode: store.Mutex}
	gate, err := atGate.contend(ctx)
	r.waited, r.obstacle, r.limit, r.excused = atGate.waited, atGate.obstacle, atGate.limit, atGate.excused
	if err != nil {
		return nil, err
	}
	h, err := r.contend(ctx)
	if err != nil {
		gate.state.discard()
		return nil, err
	}
	h.state.keepGate(gate.state)
	return h, nil
}

// upgrade writes inside an upgradeable read. It first takes the only turn under that read,
// as a nested write does, so that no other goroutine reads there meanwhile.
func (r *request) upgrade(ctx context.Context, read *Hold) (*Hold, error) {
	if r.terms.MinHold > 0 {
		return nil, failure(r.name, ErrInvalid, "an upgrade cannot have a MinHold, since it goes back to its read")
	}
	forTurn := *r
	forTurn.internal, forTurn.target.Mode, forTurn.terms = true, store.Read, core.Terms{Upgradeable: true, Lease: r.terms.Lease, MaxHold: r.terms.MaxHold}
	turn, err := forTurn.nest(ctx, read)
	if r.waited = forTurn.waited; err != nil {
		return nil, err
	}
	write := *r
	write.target.Upgrade, write.terms.Over, write.turn = true, read.Owner(), &turn.state.core
	var stop func()
	write.waitCtx, stop = whileGated(r.waitCtx, read.state)
	defer stop()
	h, err := write.contend(ctx)
	if r.waited = write.waited; err == nil {
		return h, nil
	}
	turn.state.discard()
	if is(err, ErrNotHeld) {
		err = lossError(r.name, &core.Loss{Cause: core.Gone})
	}
	return nil, cmp.Or(read.Err(), err)
}

// whileGated returns a context that ends with waitCtx, which may be nil, or with the gate of a
// read. Without that another upgrade may be waiting, and each would wait for the other's read.
func whileGated(waitCtx context.Context, read *holdState) (_ context.Context, stop func()) {
	waitCtx, cancel := context.WithCancelCause(cmp.Or(waitCtx, context.Background()))
	if gate := read.gate(); gate != nil {
		go func() {
			select {
			case <-gate.doneChannel():
				cancel(verdict{failure(read.name(), ErrLost, "lost the right to upgrade: unlock the read, and take it again")})
			case <-waitCtx.Done():
			}
		}()
	}
	return waitCtx, func() { cancel(nil) }
}
