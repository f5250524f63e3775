package redis

import (
	"hash/maphash"
	"sync/atomic"
)

// declaredKeys are the keys that the calls on one lock declare, as arguments. A reader's
// lease is left out, since the script alone knows who the readers are.
type declaredKeys struct {
	all  [6]any // the last is the token counter
	lone [2]any
}

// recent has those of the locks that were used last. To spell them anew for each call
// would be a fifth of its allocations.
var (
	recent     [1024]atomic.Pointer[declaredKeys]
	recentSeed = maphash.MakeSeed()
)

// declared returns the keys that o may touch.
func declared(o *op) []any {
	key, counts := o.owner.Key, o.flags&fenced != 0 || o.verb == verbFence
	slot := &recent[maphash.String(recentSeed, key)%uint64(len(recent))]
	keys := slot.Load()
	if keys == nil || keys.all[0].(string) != key || counts && keys.all[5] == nil {
		stem := stem(key)
		keys = &declaredKeys{all: [6]any{key, stem, stem + "queue", stem + "waiters", stem + "leases"}}
		if keys.lone = [2]any{keys.all[0], keys.all[3]}; counts {
			keys.all[5] = "redisson_lock_token:" + braced(key)
		}
		slot.Store(keys)
	}
	switch {
	case o.lone:
		return keys.lone[:]
	case counts:
		return keys.all[:]
	}
	return keys.all[:5]
}
