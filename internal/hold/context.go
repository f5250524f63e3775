package hold

import (
	"cmp"
	"context"
	"time"
)

type holdKey struct{}

// A holdContext is a Hold as the one context that it adds.
type holdContext Hold

func (c *holdContext) Deadline() (time.Time, bool) { return c.ctx.Deadline() }
func (c *holdContext) Done() <-chan struct{}       { return c.ctx.Done() }
func (c *holdContext) Err() error                  { return c.ctx.Err() }

func (c *holdContext) Value(key any) any {
	if key == (holdKey{}) {
		return (*Hold)(c)
	}
	if c.span != nil {
		if value := c.span.values.Value(key); value != nil {
			return value
		}
	}
	return c.ctx.Value(key)
}

// From returns the innermost hold that ctx descends from, or nil.
func From(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

// Detach returns a context that descends from no hold, and ends when ctx does.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(ctx, holdKey{}, (*Hold)(nil))
}

// A parentContext is the application's context, as the parent of a hold's. To cancel a
// context, package context calls its parent's Done and Value, as it did to derive it. A hold
// is cancelled under a shard's mutex, where code that blocks or panics would keep other
// holds from hearing of their loss. So both are asked when the hold is made, and their answers given again.
type parentContext struct {
	context.Context
	done      <-chan struct{}
	canceller any // its value for cancellerKey
}

func parentOf(ctx context.Context) parentContext {
	return parentContext{Context: ctx, done: ctx.Done(), canceller: ctx.Value(cancellerKey)}
}

// hasEnded runs none of the application's code.
func (p *parentContext) hasEnded() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *parentContext) Done() <-chan struct{} { return p.done }

// Err agrees with Done, or package context would panic. A web framework's context may stand for
// another request by now than when Done was asked.
func (p *parentContext) Err() error {
	if !p.hasEnded() {
		return nil
	}
	return cmp.Or(p.Context.Err(), context.Canceled)
}

func (p *parentContext) Value(key any) any {
	if key == cancellerKey {
		return p.canceller
	}
	return p.Context.Value(key)
}

// cancellerKey is the key under which package context looks for its own state in a parent. It does not export that.
var cancellerKey = func() any {
	parent, stop := context.WithCancel(context.Background())
	defer stop()
	asked := &keyRecorder{Context: parent}
	_, cancel := context.WithCancel(asked)
	cancel()
	return asked.key
}()

// A keyRecorder notes the last key that it has been asked for.
type keyRecorder struct {
	context.Context
	key any
}

func (r *keyRecorder) Value(key any) any {
	r.key = key
	return r.Context.Value(key)
}

// A neverEnding has a context's values and deadline, and hides its end.
type neverEnding struct{ context.Context }

func (neverEnding) Done() <-chan struct{} { return nil }
