package driver

import "context"

// An overlay ends as its Context does, and has another's values before its own.
type overlay struct {
	context.Context
	values context.Context
}

func (o *overlay) Value(key any) any {
	if value := o.values.Value(key); value != nil {
		return value
	}
	return o.Context.Value(key)
}

// Overlay returns a context that ends as ctx does, whatever becomes of values, and has the values of both.
func Overlay(ctx, values context.Context) context.Context {
	// Package context finds its own state through Value, which WithoutCancel hides.
	return &overlay{ctx, context.WithoutCancel(values)}
}

// callers is an overlay of a caller's values.
type callers struct{ overlay }

// WithValues gives the context of an exchange the values of the caller that it is for, if there are any.
func WithValues(ctx, caller context.Context) context.Context {
	if caller == nil || caller == context.Background() {
		return ctx
	}
	return &callers{overlay{ctx, context.WithoutCancel(caller)}}
}

// HasValues reports whether ctx comes from WithValues.
func HasValues(ctx context.Context) bool {
	_, ok := ctx.(*callers)
	return ok
}

// WithoutValues undoes WithValues.
func WithoutValues(ctx context.Context) context.Context {
	if c, ok := ctx.(*callers); ok {
		return c.Context
	}
	return ctx
}
