package redlatch

import "context"

// TokenOf returns the fencing token of l's hold among those that ctx descends from, however deep
// and whether or not it is still live. It reports false if there is none, or it is not [Fenced].
// For [Any] it is the token of the lock that was taken. [All] has no one token: ask for a member's.
func TokenOf(ctx context.Context, l Locker) (int64, bool) {
	if isNil(l) {
		return 0, false
	}
	locks, _ := l.parts() // A Locker that is not valid has no hold.
	if choice, ok := l.(*anyOf); ok {
		locks = choice.locks
	} else if len(locks) > 1 {
		return 0, false
	}
	for outer, _ := HoldFrom(ctx); outer != nil; outer = outer.outer {
		for _, l := range locks {
			if h := outer.on(l.id()); h != nil && h.state.core.Mode() == l.target.Mode {
				return h.Token(), h.Token() != 0
			}
		}
	}
	return 0, false
}
