package redis

import (
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"
)

// declaredKeys are the keys that the calls on one lock declare, as arguments. A reader's
// lease is left out, since the script alone knows who the readers are.
type declaredKeys struct {
	lone [2]any
	all  []any // nil until the lock script is called; the token counter follows the fifth once it is needed
}

// recent has those of the locks that were used last. To spell them anew for each call
// would be a fifth of its allocations.
var (
	recent     [1024]atomic.Pointer[declaredKeys]
	recentSeed = maphash.MakeSeed()
)

// declared returns the keys that o may touch.
func declared(o *op) []any {
	key, needed := o.owner.Key, 5
	switch {
	case o.lone:
		needed = 0
	case o.flags&fenced != 0 || o.verb == verbFence:
		needed = 6
	}
	slot := &recent[maphash.String(recentSeed, key)%uint64(len(recent))]
	keys := slot.Load()
	if keys == nil || keys.lone[0].(string) != key || len(keys.all) < needed {
		keys = spell(key, needed)
		slot.Store(keys)
	}
	if o.lone {
		return keys.lone[:]
	}
	return withRarerKeys(keys.all[:needed], o)
}

// spell returns a lock's keys, with at least so many for the lock script.
func spell(key string, needed int) *declaredKeys {
	waiters := sideKey(key, "waiters")
	keys := &declaredKeys{lone: [2]any{key, waiters}}
	if needed > 0 {
		stem := strings.TrimSuffix(waiters, "waiters")
		keys.all = append(make([]any, 0, needed), keys.lone[0], stem, stem+"queue", keys.lone[1], stem+"leases")
	}
	if needed > len(keys.all) {
		keys.all = append(keys.all, tokenCounter(key))
	}
	return keys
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
