package redis

import (
	"strconv"
	"strings"

	"github.com/redlatch/redlatch/internal/store"
)

// This file has what runs of work that is done once have left. lua/once.lua gives its form.

func parseStub(text string) (size int, id string, isStub bool) {
	mark, isStub := strings.CutPrefix(text, "@")
	if !isStub {
		return 0, "", false
	}
	digits, id, _ := strings.Cut(mark, " ")
	size, _ = strconv.Atoi(digits) // It only decides how many such results share a batch.
	return size, id, true
}

// parseRun returns nil for an empty text. The script has checked the form of any other.
func parseRun(text string) *store.Run {
	if text == "" {
		return nil
	}
	until, rest, _ := strings.Cut(text, " ")
	who, value, _ := strings.Cut(rest, " ")
	owner, times, _ := strings.Cut(who, ",")
	calledAt, endedAt, _ := strings.Cut(times, ",")
	number := func(digits string) int64 {
		n, _ := strconv.ParseInt(digits, 10, 64) // A time that is missing is zero.
		return n
	}
	return &store.Run{ID: IDOf(owner), Owner: owner, Value: value, CalledAt: number(calledAt), EndedAt: number(endedAt), Until: number(until)}
}
