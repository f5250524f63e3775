package transport

import (
	"context"
	"iter"
	"sync"

	"github.com/redis/go-redis/v9"
)

// ScanStep is about how many keys one step of Hashes passes.
const ScanStep = 1000

// Hashes yields the keys of the hashes that match a pattern, on every primary,
// one step of SCAN at a time. An error ends it.
func (s *Sender) Hashes(ctx context.Context, pattern string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		primaries, err := bounded(ctx, s.primaries)
		if err != nil {
			yield(nil, err)
		}
		for _, rdb := range primaries {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				step, err := bounded(ctx, func(ctx context.Context) (*redis.ScanCmd, error) {
					cmd := rdb.ScanType(ctx, cursor, pattern, ScanStep, "hash")
					return cmd, cmd.Err()
				})
				if err != nil {
					yield(nil, err)
					return
				}
				var keys []string
				if keys, cursor = step.Val(); !yield(keys, nil) {
					return
				}
			}
		}
	}
}

func (s *Sender) primaries(ctx context.Context) ([]redis.UniversalClient, error) {
	if s.rdb.cluster == nil {
		return []redis.UniversalClient{s.rdb}, nil
	}
	var mu sync.Mutex
	var all []redis.UniversalClient
	err := s.rdb.cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, node)
		return nil
	})
	return all, err
}

// bounded holds f to ctx and CallTimeout, which go-redis's reads ignore.
func bounded[T any](ctx context.Context, f func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, CallTimeout, ErrNoAnswer)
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
