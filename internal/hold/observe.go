package hold

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/store"
)

// An Observer stands for the application's. Each function is nil if nobody listens, and none panics.
type Observer struct {
	Observe                 func(context.Context, Event)
	BeginAcquire, BeginHold Tracer
}

// An Event is a redlatch.Event.
type Event struct {
	Type, Name string
	Mode       store.Mode
	Duration   time.Duration
	Holder     string // an owner
	Err        error
}

// A Tracer begins a span, and returns a context with its values and the function that ends it.
type Tracer func(ctx context.Context, name string, mode store.Mode) (context.Context, func(error))

// A Span is what a Tracer has begun.
type Span struct {
	// Context is the one that the Tracer was given, with the values added.
	Context context.Context
	End     func(error)
	values  context.Context // has only what the Tracer has added, and never ends
}

// Begin returns nil if there is no Tracer.
func (t Tracer) Begin(ctx context.Context, name string, mode store.Mode) *Span {
	if t == nil {
		return nil
	}
	parent := &sealable{Context: ctx}
	added, end := t(parent, name, mode)
	parent.sealed.Store(true)
	// Package context finds its own state through Value, which WithoutCancel hides.
	return &Span{Context: driver.Overlay(ctx, added), End: end, values: context.WithoutCancel(added)}
}

// A sealable is a context whose values can be taken away from the contexts derived from it.
type sealable struct {
	context.Context
	sealed atomic.Bool
}

func (s *sealable) Value(key any) any {
	if s.sealed.Load() {
		return nil
	}
	return s.Context.Value(key)
}
