package client

import (
	"context"

	"github.com/redlatch/redlatch/internal/core"
	"github.com/redlatch/redlatch/internal/fault"
	"github.com/redlatch/redlatch/internal/hold"
	"github.com/redlatch/redlatch/internal/sched"
	"github.com/redlatch/redlatch/internal/store"
	"github.com/redlatch/redlatch/internal/watch"
)

// This file is for calls that take no lock, and so go straight to the store.

type result interface{ Gist() store.Result }

// queryAll sends n requests at once, and waits for their results.
func queryAll[R any](ctx context.Context, c *Client, name string, n int, send func(i int, done func(R))) ([]R, error) {
	if err := c.Stopped(ctx, name, nil); err != nil {
		return nil, err
	}
	results := sched.Gather(c.Sched, n, send, ctx.Done(), c.Life.Done())
	if results == nil {
		return nil, c.Stopped(ctx, name, fault.Unavailable(name, c.store.Silence(nil)))
	}
	return results, nil
}

// query sends one request, whose result must be Done.
func query[R result](ctx context.Context, c *Client, name string, send func(done func(R))) (r R, err error) {
	results, err := queryAll(ctx, c, name, 1, func(_ int, done func(R)) { send(done) })
	if err != nil {
		return r, err
	}
	return results[0], errorOf(name, results[0])
}

func errorOf(name string, r result) error { return fault.Of(name, core.FailureOf(r.Gist())) }

// Inspect reads the state of the lock on key.
func (c *Client) Inspect(ctx context.Context, key string) (store.Status, error) {
	r, err := query(ctx, c, c.Name(key), func(done func(store.InspectResult)) { c.store.Inspect(key, done) })
	if err != nil {
		return store.Status{}, err
	}
	return r.Status, nil
}

// watch calls look until it is done. Shutdown ends it too, unless Shutdown is waiting for its caller.
func (c *Client) watch(ctx context.Context, name string, look func() watch.Observation) error {
	closed := c.waits.Done()
	if hold.Under(ctx, &c.Env) != nil {
		closed = c.Life.Done()
	}
	return watch.Watch{Env: &c.Env, Store: c.store, Name: name, Closed: closed, OnTrouble: c.noteTrouble}.Run(ctx, look)
}
