package redlatch

import (
	"context"
	"fmt"
	"slices"
	"time"

	redisstore "github.com/redlatch/redlatch/internal/store/redis"
)

// Shutdown closes the Client once its work is done. It ends all waits and refuses new holds with
// [ErrClosed], though running work can still re-enter the locks that it has. It renews the holds
// until all are unlocked or lost, waits for their releases, and then calls [Client.Close].
//
// If ctx ends first it closes all the same, and returns ctx's error. With a ctx from one of
// the Client's live holds it is [ErrDeadlock], and changes nothing.
func (c *Client) Shutdown(ctx context.Context) error {
	innermost, _ := HoldFrom(ctx)
	for h := range innermost.outwards() {
		if h.state.client == c && h.Held() {
			return failure(h.Name(), ErrDeadlock, "Shutdown would wait for the hold that it is called under")
		}
	}
	c.stopWaits()
	drained := c.engine.Drain()
	select {
	case <-drained:
	case <-ctx.Done():
	}
	releasing := func() bool { return slices.ContainsFunc(c.nodes, (*redisstore.Store).Releasing) }
	for releasing() && ctx.Err() == nil && !c.isClosed() {
		time.Sleep(time.Millisecond)
	}
	defer c.Close()
	switch left := c.engine.Len(); {
	case ctx.Err() != nil && left > 0:
		return &Error{Err: fmt.Errorf("redlatch: closed with %d locks still held: %w", left, ctx.Err())}
	case ctx.Err() != nil && releasing():
		return &Error{Err: fmt.Errorf("redlatch: closed before Redis had answered every release: %w", ctx.Err())}
	}
	return nil
}
