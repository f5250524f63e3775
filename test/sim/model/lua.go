package model

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"

	lua "github.com/yuin/gopher-lua"
)

// An Interpreter runs scripts. It is not safe for concurrent use, but keeps nothing from
// one run to the next except the compiled scripts.
type Interpreter struct {
	state    *lua.LState
	scripts  map[string]*lua.LFunction // by SHA-1
	patterns map[string]*regexp.Regexp
	run      *Run
}

// NewInterpreter returns one that has no scripts.
func NewInterpreter() *Interpreter {
	in := &Interpreter{state: lua.NewState(), scripts: make(map[string]*lua.LFunction), patterns: make(map[string]*regexp.Regexp)}
	in.state.SetFuncs(in.state.GetGlobal("string").(*lua.LTable), map[string]lua.LGFunction{"find": in.find, "match": in.match})
	in.state.SetGlobal("redis", in.state.SetFuncs(in.state.NewTable(), map[string]lua.LGFunction{
		"call":  func(l *lua.LState) int { return in.call(l, true) },
		"pcall": func(l *lua.LState) int { return in.call(l, false) },
		"error_reply": func(l *lua.LState) int {
			l.Push(in.tagged("err", l.CheckString(1)))
			return 1
		},
	}))
	return in
}

// Load compiles a script, and returns its SHA-1.
func (in *Interpreter) Load(source string) string {
	sum := sha1.Sum([]byte(source))
	sha := hex.EncodeToString(sum[:])
	if in.scripts[sha] == nil {
		script, err := in.state.LoadString(source)
		if err != nil {
			panic(err)
		}
		in.scripts[sha] = script
	}
	return sha
}

// Eval runs a script that has been loaded.
func (in *Interpreter) Eval(run *Run, sha string, keys, args []string) (any, error) {
	l := in.state
	in.run = run
	l.SetGlobal("KEYS", in.array(keys))
	l.SetGlobal("ARGV", in.array(args))
	if err := l.CallByParam(lua.P{Fn: in.scripts[sha], NRet: 1, Protect: true}); err != nil {
		return nil, fmt.Errorf("ERR the script failed: %w", err)
	}
	result := l.Get(-1)
	l.Pop(1)
	if table, ok := result.(*lua.LTable); ok && table.RawGetString("err") != lua.LNil {
		return nil, errors.New(table.RawGetString("err").String())
	}
	return fromLua(result), nil
}

func (in *Interpreter) call(l *lua.LState, raise bool) int {
	args := make([]string, l.GetTop()-1)
	for i := range args {
		args[i] = l.CheckString(i + 2)
	}
	reply, err := in.run.Do(l.CheckString(1), args...)
	switch {
	case err == nil:
		l.Push(in.toLua(reply))
	case raise:
		l.Error(in.tagged("err", err.Error()), 0)
	default:
		l.Push(in.tagged("err", err.Error()))
	}
	return 1
}

func (in *Interpreter) tagged(tag, text string) *lua.LTable {
	table := in.state.CreateTable(0, 1)
	table.RawSetString(tag, lua.LString(text))
	return table
}

func (in *Interpreter) array(texts []string) *lua.LTable {
	table := in.state.CreateTable(len(texts), 0)
	for _, text := range texts {
		table.Append(lua.LString(text))
	}
	return table
}

func (in *Interpreter) toLua(reply any) lua.LValue {
	switch reply := reply.(type) {
	case int64:
		return lua.LNumber(reply)
	case string:
		return lua.LString(reply)
	case Status:
		return in.tagged("ok", string(reply))
	case []any:
		table := in.state.CreateTable(len(reply), 0)
		for _, item := range reply {
			table.Append(in.toLua(item))
		}
		return table
	}
	return lua.LFalse
}

func fromLua(value lua.LValue) any {
	switch value := value.(type) {
	case lua.LNumber:
		return int64(value)
	case lua.LString:
		return string(value)
	case *lua.LTable:
		items := []any{}
		for i := 1; value.RawGetInt(i) != lua.LNil; i++ {
			items = append(items, fromLua(value.RawGetInt(i)))
		}
		return items
	}
	return nil
}
