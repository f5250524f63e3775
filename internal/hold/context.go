package hold

import "context"

type holdKey struct{}

// A holdContext is the one context that a hold adds.
type holdContext struct {
	context.Context
	hold *Hold
	// traced has what a Tracer has added, if anything. It leads to no other context's values.
	traced context.Context
}

func (c *holdContext) Value(key any) any {
	if key == (holdKey{}) {
		return c.hold
	}
	if c.traced != nil {
		if value := c.traced.Value(key); value != nil {
			return value
		}
	}
	return c.Context.Value(key)
}

// From returns the innermost hold that ctx descends from, or nil.
func From(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// Detach returns a context that descends from no hold, and ends when ctx does.
func Detach(ctx context.Context) context.Context { return &holdContext{Context: ctx} }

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
