package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Host is the server around the data.
type Host interface {
	Publish(channel, message string) (receivers int)
	Subscribers(channel string) int
	Info(section string) string
}

// A Run is one run of a script. Time stands still during it.
type Run struct {
	Data   Data
	Host   Host
	Micros int64
	// A replica refuses writes. A full server refuses a first write that could use memory.
	Replica, Full bool
	// Written are the keys that commands have changed.
	Written []string

	dirty bool // a command that writes has run
}

// A Status is a reply such as OK. The other replies are int64, string, []any and nil.
type Status string

var (
	errWrongType = errors.New("WRONGTYPE Operation against a key holding the wrong kind of value")
	errReadOnly  = errors.New("READONLY You can't write against a read only replica.")   //nolint:staticcheck // Redis's words.
	errFull      = errors.New("OOM command not allowed when used memory > 'maxmemory'.") //nolint:staticcheck // Redis's words.
)

type access uint8

const (
	reads access = iota
	shrinks
	grows
)

// A command is given the value of its first argument, and all its arguments.
type command struct {
	access access
	wants  string // the type of its key, if it has one that matters
	run    func(r *Run, v Value, args []string) any
}

// Do runs one command. It panics on one that the model lacks.
func (r *Run) Do(name string, args ...string) (any, error) {
	c, known := commands[name]
	switch {
	case !known:
		panic("the model of Redis has no command " + name)
	case c.access > reads && r.Replica:
		return nil, errReadOnly
	case c.access == grows && r.Full && !r.dirty:
		return nil, errFull
	}
	r.dirty = r.dirty || c.access > reads
	var v Value
	if len(args) > 0 {
		v = r.get(args[0])
	}
	if c.wants != "" && v.Type != "" && v.Type != c.wants {
		return nil, errWrongType
	}
	return c.run(r, v, args), nil
}

func (r *Run) ms() int64            { return r.Micros / 1000 }
func (r *Run) get(key string) Value { return r.Data.Get(key, r.ms()) }

func (r *Run) put(key string, v Value) {
	r.Data.Put(key, v)
	r.Written = append(r.Written, key)
}

func number(text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(fmt.Sprintf("the script gave %q for a number", text))
	}
	return n
}

func count(yes bool) int64 {
	if yes {
		return 1
	}
	return 0
}

var commands = map[string]command{
	"time": {reads, "", func(r *Run, _ Value, _ []string) any {
		return []any{strconv.FormatInt(r.Micros/1e6, 10), strconv.FormatInt(r.Micros%1e6, 10)}
	}},
	"info":    {reads, "", func(r *Run, _ Value, args []string) any { return r.Host.Info(args[0]) }},
	"publish": {reads, "", func(r *Run, _ Value, args []string) any { return int64(r.Host.Publish(args[0], args[1])) }},
	"pubsub":  {reads, "", numsub},

	"type":    {reads, "", func(_ *Run, v Value, _ []string) any { return Status(cmp.Or(v.Type, "none")) }},
	"exists":  {reads, "", exists},
	"pttl":    {reads, "", pttl},
	"pexpire": {shrinks, "", pexpire},
	"del":     {shrinks, "", del},
	"get":     {reads, "string", get},
	"lindex":  {reads, "list", func(*Run, Value, []string) any { return nil }}, // Only Redisson makes a list.
	"set":     {grows, "", set},

	"hset":       {grows, "hash", hset},
	"hdel":       {shrinks, "hash", remove},
	"hget":       {reads, "hash", lookUp},
	"hexists":    {reads, "hash", func(_ *Run, v Value, args []string) any { return count(v.Find(args[1]) >= 0) }},
	"hlen":       {reads, "hash", func(_ *Run, v Value, _ []string) any { return int64(len(v.Entries)) }},
	"hgetall":    {reads, "hash", func(_ *Run, v Value, _ []string) any { return list(v.Entries, true) }},
	"hrandfield": {reads, "hash", hrandfield},

	"zadd":          {grows, "zset", zadd},
	"zrem":          {shrinks, "zset", remove},
	"zpopmin":       {shrinks, "zset", zpopmin},
	"zscore":        {reads, "zset", lookUp},
	"zrange":        {reads, "zset", zrange},
	"zrangebyscore": {reads, "zset", zrangebyscore},
}

func numsub(r *Run, _ Value, args []string) any {
	reply := []any{}
	for _, channel := range args[1:] {
		reply = append(reply, channel, int64(r.Host.Subscribers(channel)))
	}
	return reply
}

func exists(r *Run, _ Value, keys []string) any {
	var n int64
	for _, key := range keys {
		n += count(r.get(key).Type != "")
	}
	return n
}

func pttl(r *Run, v Value, _ []string) any {
	switch {
	case v.Type == "":
		return int64(-2)
	case v.Expires == 0:
		return int64(-1)
	}
	return v.Expires - r.ms()
}

func pexpire(r *Run, v Value, args []string) any {
	if v.Type == "" {
		return int64(0)
	}
	if v.Expires = r.ms() + int64(number(args[1])); v.Expires <= r.ms() {
		v = Value{}
	}
	r.put(args[0], v)
	return int64(1)
}

func del(r *Run, v Value, keys []string) any {
	var n int64
	for i, key := range keys {
		n += exists(r, v, keys[i:i+1]).(int64)
		r.put(key, Value{})
	}
	return n
}

func get(_ *Run, v Value, _ []string) any {
	if v.Type == "" {
		return nil
	}
	return v.Text
}

func set(r *Run, old Value, args []string) any {
	if slices.Contains(args[2:], "xx") && old.Type == "" {
		return nil
	}
	v := Value{Type: "string", Text: args[1]}
	if i := slices.Index(args[2:], "px"); i >= 0 {
		v.Expires = r.ms() + int64(number(args[i+3]))
	}
	if slices.Contains(args[2:], "keepttl") {
		v.Expires = old.Expires
	}
	r.put(args[0], v)
	return Status("OK")
}

func hset(r *Run, v Value, args []string) any {
	before := len(v.Entries)
	v.Type, v.Entries = "hash", slices.Clone(v.Entries)
	for pair := range slices.Chunk(args[1:], 2) {
		if i := v.Find(pair[0]); i >= 0 {
			v.Entries[i].Text = pair[1]
		} else {
			v.Entries = append(v.Entries, Entry{Name: pair[0], Text: pair[1]})
		}
	}
	r.put(args[0], v)
	return int64(len(v.Entries) - before)
}

func remove(r *Run, v Value, args []string) any {
	before := len(v.Entries)
	for _, name := range args[1:] {
		v = v.without(name)
	}
	if len(v.Entries) < before {
		r.put(args[0], v)
	}
	return int64(before - len(v.Entries))
}

func zpopmin(r *Run, v Value, args []string) any {
	first := v.Entries[:min(len(v.Entries), 1)]
	for _, e := range first {
		r.put(args[0], v.without(e.Name))
	}
	return list(first, true)
}

func lookUp(_ *Run, v Value, args []string) any {
	if i := v.Find(args[1]); i >= 0 {
		return v.Entries[i].Text
	}
	return nil
}

func list(entries []Entry, withText bool) []any {
	reply := make([]any, 0, 2*len(entries))
	for _, e := range entries {
		if reply = append(reply, e.Name); withText {
			reply = append(reply, e.Text)
		}
	}
	return reply
}

// hrandfield lets the time pick the sample, so that a run can be repeated.
func hrandfield(r *Run, v Value, args []string) any {
	n := int(number(args[1]))
	if len(v.Entries) <= n {
		return list(v.Entries, true)
	}
	from := int(r.Micros % int64(len(v.Entries)))
	return list(slices.Concat(v.Entries[from:], v.Entries[:from])[:n], true)
}

func zadd(r *Run, v Value, args []string) any {
	n := len(args)
	options, score, member := args[1:n-2], number(args[n-2]), args[n-1]
	i := v.Find(member)
	if i < 0 && slices.Contains(options, "xx") ||
		i >= 0 && (slices.Contains(options, "nx") || slices.Contains(options, "gt") && score <= v.Entries[i].Score) {
		return int64(0)
	}
	v = v.without(member)
	v.Type, v.Entries = "zset", append(v.Entries, Entry{member, strconv.FormatFloat(score, 'f', -1, 64), score})
	slices.SortFunc(v.Entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Name, b.Name)) })
	r.put(args[0], v)
	return count(i < 0)
}

func zrange(_ *Run, v Value, args []string) any {
	index := func(text string) int {
		if i := int(number(text)); i >= 0 {
			return i
		}
		return len(v.Entries) + int(number(text))
	}
	to := max(min(index(args[2])+1, len(v.Entries)), 0)
	return list(v.Entries[min(max(index(args[1]), 0), to):to], slices.Contains(args[3:], "withscores"))
}

// zrangebyscore takes an open bound only at the top, and a limit only from the start.
func zrangebyscore(_ *Run, v Value, args []string) any {
	top, open := strings.CutPrefix(args[2], "(")
	low, high := number(args[1]), number(top)
	found := slices.DeleteFunc(slices.Clone(v.Entries), func(e Entry) bool { return e.Score < low || e.Score > high || open && e.Score == high })
	if i := slices.Index(args, "limit"); i >= 0 {
		found = found[:min(len(found), int(number(args[i+2])))]
	}
	return list(found, slices.Contains(args[3:], "withscores"))
}
