package redis

import (
	"slices"

	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/store"
)

// A ForgetResult is the answer to Forget.
type ForgetResult struct {
	store.Result
	// Running is true if the holder was still there, and will leave nothing.
	Running bool
	removed array
}

// Removed reports whether this copy of the call has removed what the run with the given id had left.
func (r ForgetResult) Removed(id string) bool { return slices.Contains(r.removed, any(id)) }

// Forget removes what the given runs have left, and whatever the holder's has left or would leave. holder may be empty.
func (s *Store) Forget(key string, runs store.Runs, holder string, done func(ForgetResult)) {
	s.newCall(op{verb: verbForget, flags: once | alone, owner: outsider(key, holder), text: runs.IDs()}, batch.Ask, func(r reply) {
		done(ForgetResult{Result: r.Result, Running: r.words.number(1) == 1, removed: r.words[min(2, len(r.words)):]})
	}).send(0)
}
