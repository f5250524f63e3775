package redlatch

import (
	"context"
	"errors"
	"slices"

	"github.com/redlatch/redlatch/internal/driver"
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

// HoldFrom returns the innermost hold that ctx descends from, live or not. Under
// nested locks that may not be the one meant: for a fencing token, use [TokenOf].
func HoldFrom(ctx context.Context) (*Hold, bool) {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h, h != nil
}

// Detach returns a context that cannot re-enter any lock that ctx holds, for
// work that is to be a contender of its own. It still ends when ctx does.
func Detach(ctx context.Context) context.Context {
	return &holdContext{Context: ctx}
}

// A parentContext is the application's context, as the parent of a hold's. To cancel a
// context, package context calls its parent's Done and Value, as it did to derive it. A hold
// is cancelled under a shard's mutex, where code that blocks or panics would keep other
// holds from hearing of their loss. So the answers from the first time are given again.
type parentContext struct {
	context.Context
	done       <-chan struct{}
	key, value any
}

func (p *parentContext) withCancel() (context.Context, context.CancelCauseFunc) {
	p.done, p.key = p.Context.Done(), deriving{}
	ctx, cancel := context.WithCancelCause(p)
	if p.key == (deriving{}) {
		p.key = nil // The parent has ended or never will, so it was not asked.
	}
	return ctx, cancel
}

// deriving is a parentContext's key until package context has asked for its own.
type deriving struct{}

func (p *parentContext) Done() <-chan struct{} { return p.done }

func (p *parentContext) Value(key any) any {
	if p.key == (deriving{}) {
		p.key, p.value = key, p.Context.Value(key)
	}
	if key == p.key {
		return p.value
	}
	return p.Context.Value(key)
}

// derive gives h its context. downgraded are the holds in which it is a read inside a write.
func (h *Hold) derive(downgraded ...*holdState) {
	var cancel context.CancelCauseFunc
	if len(downgraded) == 0 {
		h.ctx.Context, cancel = h.state.base.withCancel()
	} else {
		h.ctx.Context, cancel = outlast(h.state.base.Context, downgraded)
	}
	h.state.cancelOnEnd(cancel)
}

// outlast makes the context of a read inside a write. It ends when ctx does, except when
// that is because an enclosing hold of the same grant as one of reads was unlocked.
func outlast(ctx context.Context, reads []*holdState) (context.Context, context.CancelCauseFunc) {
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
			if errors.As(context.Cause(ctx), &r) && slices.ContainsFunc(reads, r.hold.sharesGrant) {
				follow(r.hold.base.Context)
			} else if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
				cancel(context.Cause(ctx))
			}
		})
		context.AfterFunc(inner, func() { stop() })
	}
	follow(ctx)
	return inner, cancel
}

// beginSpan has the Tracer begin h's span. Its caller does not have h yet.
func (h *Hold) beginSpan() {
	s := h.state
	if begun := s.client.begin(s.base.Context, s.client.tracer.BeginHold, s.name(), s.core.Mode()); begun != nil {
		h.ctx.Context = driver.Overlay(h.ctx.Context, begun.added)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.rarely().span = begun
	}
}
