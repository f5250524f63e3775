package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/store"
)

// This file is for calls that take no lock, and so go straight to the store.

type result interface{ Gist() store.Result }

// start sends a request, and returns where its result will come.
func start[R result](send func(done func(R))) <-chan R {
	results := make(chan R, 1)
	send(func(r R) { results <- r })
	return results
}

// receive waits for a result, which must be Done.
func receive[R result](ctx context.Context, c *Client, name string, results <-chan R) (r R, err error) {
	select {
	case r = <-results:
		return r, errorOf(name, core.FailureOf(r.Gist()))
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return r, c.stopped(ctx, name, unavailable(name, c.store.Silence(nil)))
}

// call is start and receive.
func call[R result](ctx context.Context, c *Client, name string, send func(done func(R))) (r R, err error) {
	if err := c.usable(ctx, name); err != nil {
		return r, err
	}
	return receive(ctx, c, name, start(send))
}
