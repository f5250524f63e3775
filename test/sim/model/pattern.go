package model

import (
	"regexp"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// The interpreter's string.find and string.match compile their pattern on every call, which
// is a third of a simulation's time. These compile each once.

// classes turns the parts of Lua's patterns that the scripts use into a regular expression's.
var classes = strings.NewReplacer("%a", "[A-Za-z]", "%d", "[0-9]", "%x", "[0-9A-Fa-f]", "%S", `\S`, "%-", `\-`, "|", `\|`)

func (in *Interpreter) pattern(l *lua.LState) *regexp.Regexp {
	text := l.CheckString(2)
	if in.patterns[text] == nil {
		expression := classes.Replace(text)
		if strings.Contains(expression, "%") {
			panic("the model of Redis cannot read the pattern " + text)
		}
		in.patterns[text] = regexp.MustCompile("(?s)" + expression)
	}
	return in.patterns[text]
}

// find gives only the start of a match, and takes no starting point but 1.
func (in *Interpreter) find(l *lua.LState) int {
	at := -1
	if text := l.CheckString(1); l.ToBool(4) {
		at = strings.Index(text, l.CheckString(2))
	} else if match := in.pattern(l).FindStringIndex(text); match != nil {
		at = match[0]
	}
	if at < 0 {
		l.Push(lua.LNil)
	} else {
		l.Push(lua.LNumber(at + 1))
	}
	return 1
}

func (in *Interpreter) match(l *lua.LState) int {
	captures := in.pattern(l).FindStringSubmatch(l.CheckString(1))
	if captures == nil {
		l.Push(lua.LNil)
		return 1
	} else if len(captures) > 1 {
		captures = captures[1:]
	}
	for _, capture := range captures {
		l.Push(lua.LString(capture))
	}
	return len(captures)
}
