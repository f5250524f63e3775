package route

import (
	"context"
	"iter"
	"strconv"
	"strings"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
)

// ScanStep is about how many keys one step of Hashes passes.
const ScanStep = 1000

// slotSamples keys are all on one of two shards once in a million times.
const slotSamples = 20

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// EscapeGlob returns the pattern that matches only text.
func EscapeGlob(text string) string { return globEscaper.Replace(text) }

// Hashes yields the keys of the hashes that are a prefix and a match of a pattern, on every primary,
// one step of SCAN at a time. An error ends it.
func (r *Router) Hashes(ctx context.Context, prefix, pattern string) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		nodes, err := bounded(ctx, func(ctx context.Context) ([]driver.Node, error) { return r.nodesToScan(ctx, prefix) })
		if err != nil {
			yield(nil, err)
		}
		for _, node := range nodes {
			for cursor, more := uint64(0), true; more; more = cursor != 0 {
				keys, err := bounded(ctx, func(ctx context.Context) (keys []string, err error) {
					keys, cursor, err = node.Scan(ctx, cursor, EscapeGlob(prefix)+pattern, ScanStep)
					return keys, err
				})
				wanted := yield(keys, err)
				if !wanted || err != nil {
					return
				}
			}
		}
	}
}

// nodesToScan returns the primaries, and leaves a former one. It refuses one node of a cluster behind a plain
// client, whose SCAN would show only some of the keys and say nothing. Any other refusal is left for SCAN to meet.
func (r *Router) nodesToScan(ctx context.Context, prefix string) ([]driver.Node, error) {
	if r.Driver.Clustered() {
		return r.Driver.Primaries(ctx)
	}
	stem := prefix + "redlatch:probe:"
	only, _ := r.shardFor(ctx, "") // Only a cluster has to look it up.
	if err := only.endpoint.FollowAddress(ctx, stem); err != nil {
		return nil, err
	}
	probes := make([]*driver.Command, slotSamples)
	for i := range probes {
		probes[i] = driver.NewCommand("exists", stem+strconv.Itoa(i))
	}
	only.node.Exchange(ctx, probes...)
	for _, probe := range probes {
		if driver.Moved(probe.Err) || probe.Err != nil && !driver.FromServer(probe.Err) {
			return nil, driver.Explain(probe.Err, false)
		}
	}
	return []driver.Node{only.node}, nil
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
