package sim

import (
	"hash/maphash"

	"github.com/redlatch/redlatch/test/sim/model"
)

// A memo is an evaluator that remembers what scripts have done, since a search runs the same
// ones on the same data over and over.
type memo struct {
	lua      *model.Interpreter
	seed     maphash.Seed
	loaded   map[string]string
	outcomes map[uint64]*outcome
}

// An outcome is what one run of a script has done. It is the run's Host, to learn that.
type outcome struct {
	model.Host
	value     any
	err       error
	changes   []change
	published [][2]string
}

func (o *outcome) Publish(channel, message string) int {
	o.published = append(o.published, [2]string{channel, message})
	return o.Host.Publish(channel, message)
}

func newMemo(lua *model.Interpreter) *memo {
	return &memo{lua: lua, seed: maphash.MakeSeed(), loaded: make(map[string]string), outcomes: make(map[uint64]*outcome)}
}

func (m *memo) Load(source string) string {
	if m.loaded[source] == "" {
		m.loaded[source] = m.lua.Load(source)
	}
	return m.loaded[source]
}

func (m *memo) Eval(run *model.Run, sha string, keys, args []string) (any, error) {
	var h maphash.Hash
	h.SetSeed(m.seed)
	run.Data.Hash(&h, run.Micros/1000)
	maphash.WriteComparable(&h, run.Micros)
	texts := [][]string{{sha}, keys, args}
	for _, l := range run.Host.(*server).listeners {
		texts = append(texts, l.channels)
	}
	for _, list := range texts {
		for _, text := range list {
			maphash.WriteComparable(&h, text)
		}
	}

	o := m.outcomes[h.Sum64()]
	if o == nil {
		o = &outcome{Host: run.Host}
		run.Host, m.outcomes[h.Sum64()] = o, o
		o.value, o.err = m.lua.Eval(run, sha, keys, args)
		for _, key := range run.Written {
			o.changes = append(o.changes, change{key, run.Data[key]})
		}
		o.Host = nil
		return o.value, o.err
	}
	for _, c := range o.changes {
		run.Data.Put(c.key, c.value)
	}
	for _, message := range o.published {
		run.Host.Publish(message[0], message[1])
	}
	return o.value, o.err
}
