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
