package redis

import (
	"hash/maphash"
	"slices"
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
		keys.lone = [2]any{keys.all[0], keys.all[3]}
		if counts {
			keys.all[5] = tokenCounter(key)
		}
		slot.Store(keys)
	}
	switch {
	case o.lone:
		return keys.lone[:]
	case counts:
		return withRarerKeys(keys.all[:], o)
	}
	return withRarerKeys(keys.all[:5], o)
}

// withRarerKeys adds the keys that a plain lock and unlock never touch.
func withRarerKeys(keys []any, o *op) []any {
	side := keys[1].(string)
	add := func(key string) { keys = append(slices.Clip(keys), key) }
	switch o.verb {
	case verbAwaited:
		add(side + "awaits")
	case verbRenew, verbReclaim, verbResume, verbInspect, verbRevoke, verbForget:
		add(side + "records")
	default:
		if o.flags&recorded != 0 || o.owner.Upgrade || o.verb == verbRelease && (o.lease > 0 || o.flags&once != 0) {
			add(side + "records")
		}
	}
	if o.owner.Upgradeable || o.owner.Upgrade {
		gate := GateOf(o.owner.Key)
		keys = append(slices.Clip(keys), gate, stem(gate)+"queue", stem(gate)+"waiters")
	}
	if o.flags&once != 0 {
		keys = append(slices.Clip(keys), side+"result", side+"failure", side+"large")
	}
	if o.flags&fair != 0 || o.triesFairQueue {
		add("redisson_lock_queue:" + braced(o.owner.Key))
	}
	return keys
}
