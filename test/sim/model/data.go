// Package model is as much of Redis as the lock script needs: strings, hashes and sorted
// sets with expiry, and a Lua interpreter that runs the real script on them. It has no
// clock or goroutine of its own, and its values never change in place, so that a copy of
// the data is cheap. A test compares its commands with a real server's.
package model

import (
	"hash/maphash"
	"maps"
	"slices"
)

// A Value is what one key holds.
type Value struct {
	Type    string // "string", "hash" or "zset"
	Text    string
	Entries []Entry // a hash's in the order they came, and a sorted set's by score
	// Expires is the last millisecond in which the key exists, or zero.
	Expires int64
}

// An Entry is a hash's field and value, or a sorted set's member and score.
type Entry struct {
	Name, Text string
	Score      float64
}

// Data is a database. It may have keys that have expired.
type Data map[string]Value

// Get returns the value of key at the given millisecond, or the zero Value.
func (d Data) Get(key string, ms int64) Value {
	if v := d[key]; v.Expires == 0 || ms <= v.Expires {
		return v
	}
	return Value{}
}

// Put stores v, or deletes the key if v is nothing or an empty collection.
func (d Data) Put(key string, v Value) {
	if v.Type != "string" && len(v.Entries) == 0 {
		delete(d, key)
	} else {
		d[key] = v
	}
}

// Keys returns the keys that exist at the given millisecond, in order.
func (d Data) Keys(ms int64) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d)), func(key string) bool { return d.Get(key, ms).Type == "" })
}

// Hash writes to h all that exists at the given millisecond.
func (d Data) Hash(h *maphash.Hash, ms int64) {
	for _, key := range d.Keys(ms) {
		v := d[key]
		maphash.WriteComparable(h, [...]string{key, v.Type, v.Text})
		maphash.WriteComparable(h, v.Expires)
		for _, e := range v.Entries {
			maphash.WriteComparable(h, e)
		}
	}
}

// Find returns the index of an entry, or -1.
func (v Value) Find(name string) int {
	return slices.IndexFunc(v.Entries, func(e Entry) bool { return e.Name == name })
}

// without returns v less an entry, in memory of its own.
func (v Value) without(name string) Value {
	v.Entries = slices.DeleteFunc(slices.Clone(v.Entries), func(e Entry) bool { return e.Name == name })
	return v
}
