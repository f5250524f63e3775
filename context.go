package redlatch

import (
	"context"
	"errors"
	"slices"
)

type holdKey struct{}

// A holdContext carries a hold.
type holdContext struct {
	context.Context
	hold *Hold
}

func (c *holdContext) Value(key any) any {
	if key == (holdKey{}) {
		return c.hold
	}
	return c.Context.Value(key)
}

// HoldFrom returns the innermost hold that ctx descends from, live or not.
func HoldFrom(ctx context.Context) (*Hold, bool) {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h, h != nil
}

// Detach returns a context that cannot re-enter any lock that ctx holds, for
// work that is to be a contender of its own. It still ends when ctx does.
func Detach(ctx context.Context) context.Context {
	return &holdContext{Context: ctx}
}

// derive gives h its context. downgraded are the tenures in which it is a read
// inside a write.
func (h *Hold) derive(downgraded ...*tenure) {
	if len(downgraded) == 0 {
		h.ctx.Context, h.cancel = context.WithCancelCause(h.base)
	} else {
		h.ctx.Context, h.cancel = outlast(h.base, downgraded)
	}
}

// outlast makes the context of a read inside a write. It ends when ctx does,
// except when that is because an enclosing hold of one of the tenures was unlocked.
func outlast(ctx context.Context, tenures []*tenure) (context.Context, context.CancelCauseFunc) {
	inner, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	if deadline, ok := ctx.Deadline(); ok {
		var stop context.CancelFunc
		inner, stop = context.WithDeadline(inner, deadline)
		context.AfterFunc(inner, stop)
	}
	var follow func(context.Context)
	follow = func(ctx context.Context) {
		stop := context.AfterFunc(ctx, func() {
			var r released
			if errors.As(context.Cause(ctx), &r) && slices.ContainsFunc(tenures, r.hold.shares) {
				follow(r.hold.base)
			} else if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
				cancel(context.Cause(ctx))
			}
		})
		context.AfterFunc(inner, func() { stop() })
	}
	follow(ctx)
	return inner, cancel
}
