package route

import (
	"context"
	"iter"

	"github.com/redlatch/redlatch/internal/batch"
)

// ScanStep is about how many keys one step of Hashes passes.
const ScanStep = 1000

// Hashes yields the keys of the hashes that match a pattern, on every primary,
// one step of SCAN at a time. An error ends it.
func (r *Router) Hashes(ctx context.Context, pattern string) iter.Seq2[[]string, error] {
	type step struct {
		keys []string
		next uint64
	}
	return func(yield func([]string, error) bool) {
		nodes, err := bounded(ctx, r.Driver.Primaries)
		if err != nil {
			yield(nil, err)
		}
		for _, node := range nodes {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				found, err := bounded(ctx, func(ctx context.Context) (s step, err error) {
					s.keys, s.next, err = node.Scan(ctx, cursor, pattern, ScanStep)
					return s, err
				})
				if !yield(found.keys, err) || err != nil {
					return
				}
				cursor = found.next
			}
		}
	}
}

// bounded holds f to ctx and CallTimeout, which a Redis client's reads may ignore.
func bounded[T any](ctx context.Context, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, CallTimeout, batch.ErrNoAnswer)
	defer cancel()
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = f(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return none, err
		}
		return value, nil
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
