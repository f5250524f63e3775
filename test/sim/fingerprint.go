package sim

import (
	"cmp"
	"hash/maphash"
	"reflect"
	"slices"
	"strings"
)

// A fingerprint hashes the shape and the content of everything that values lead to,
// whatever its addresses.
type fingerprint struct {
	maphash.Hash
	visited map[visit]int
}

type visit struct {
	address uintptr
	to      reflect.Type
}

// opaque are the types that are no part of a client's own state.
var opaque = map[string]bool{
	"*sim.process": true, "*sim.checker": true, "*sim.link": true, "*sim.client": true, "*sim.timer": true,
	"*sim.pool": true, "*sim.scope": true, "*hold.Env": true, "hold.parentContext": true,
	"*slog.Logger": true, "*batch.Script": true, "context.Context": true, "sync.Map": true, "core.Effects": true,
}

func (f *fingerprint) number(n int64) { maphash.WriteComparable(&f.Hash, n) }

func (f *fingerprint) text(s string) {
	f.number(int64(len(s)))
	f.WriteString(s)
}

func (f *fingerprint) add(v reflect.Value) {
	switch {
	case v.CanInt():
		f.number(v.Int())
	case v.CanUint():
		f.number(int64(v.Uint()))
	case v.Kind() == reflect.Bool:
		maphash.WriteComparable(&f.Hash, v.Bool())
	case v.Kind() == reflect.String:
		f.text(v.String())
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		f.number(int64(v.Len()))
		for i := range v.Len() {
			f.add(v.Index(i))
		}
	case v.Kind() == reflect.Map:
		f.addMap(v)
	case opaque[v.Type().String()]:
	case v.Kind() == reflect.Struct:
		f.addStruct(v)
	case v.Kind() == reflect.Pointer, v.Kind() == reflect.Interface:
		f.follow(v)
	}
}

// addStruct leaves out an alarm that is not set and whatever is kept as a spare. What they
// have is left over from earlier, and is never read.
func (f *fingerprint) addStruct(v reflect.Value) {
	name := v.Type().String()
	if strings.HasPrefix(name, "alarm.Alarm[") && v.FieldByName("place").IsZero() {
		return
	}
	for i := range v.NumField() {
		if name != "engine.shard" && name != "batch.Batcher" || v.Type().Field(i).Name != "spare" {
			f.add(v.Field(i))
		}
	}
}

// addMap goes by the keys' text. No map of a client's has more than one key that is no string.
func (f *fingerprint) addMap(v reflect.Value) {
	f.number(int64(v.Len()))
	if v.Len() == 0 {
		return
	}
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
	for _, key := range keys {
		f.add(key)
		f.add(v.MapIndex(key))
	}
}

func (f *fingerprint) follow(v reflect.Value) {
	if v.IsNil() {
		f.number(0)
		return
	}
	if v.Kind() == reflect.Pointer {
		at := visit{v.Pointer(), v.Type()}
		n, seen := f.visited[at]
		if !seen {
			n = len(f.visited) + 1
			f.visited[at] = n
		}
		if f.number(int64(n)); seen {
			return
		}
	}
	f.add(v.Elem())
}

// words joins commands, for telling packets apart.
func words(commands [][]string) string {
	var text strings.Builder
	for _, args := range commands {
		if args[0] == "eval" || args[0] == "evalsha" {
			args = args[3+integer(args[2]):]
		}
		for _, arg := range args {
			text.WriteByte(' ')
			text.WriteString(arg)
		}
	}
	return text.String()
}
