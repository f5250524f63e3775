package redlatch

import (
	"context"

	"github.com/redlatch/redlatch/internal/hold"
)

// HoldFrom returns the innermost hold that ctx descends from, live or not. Under
// nested locks that may not be the one meant: for a fencing token, use [TokenOf].
func HoldFrom(ctx context.Context) (*Hold, bool) {
	for h := hold.From(ctx); h != nil; h = h.Outer() {
		// A hold that the library has taken for itself has no handle.
		if public, isCallers := h.Handle.(*Hold); isCallers {
			return public, true
		}
	}
	return nil, false
}

// Detach returns a context that cannot re-enter any lock that ctx holds, for
// work that is to be a contender of its own. It still ends when ctx does.
func Detach(ctx context.Context) context.Context { return hold.Detach(ctx) }

// TokenOf returns the fencing token of l's hold among those that ctx descends from, however deep
// and whether or not it is still live. It reports false if there is none, or it is not [Fenced].
// For [Any] it is the token of the lock that was taken. [All] has no one token: ask for a member's.
func TokenOf(ctx context.Context, l Locker) (int64, bool) {
	if isNil(l) {
		return 0, false
	}
	parts := l.parts()
	if parts.err != nil || !parts.takesAny && len(parts.locks) > 1 {
		return 0, false
	}
	for outer := hold.From(ctx); outer != nil; outer = outer.Outer() {
		for _, l := range parts.locks {
			if h := outer.On(l.id()); h != nil && h.Core().Mode() == l.target.Mode {
				return h.Core().Token(), h.Core().Token() != 0
			}
		}
	}
	return 0, false
}
