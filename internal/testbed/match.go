package testbed

import (
	"slices"
	"strings"

	"github.com/redlatch/redlatch/internal/guard"
)

// A Request is a command's name and arguments as a client sent them.
type Request []string

// Name returns the command's name in lower case.
func (r Request) Name() string {
	if len(r) == 0 {
		return ""
	}
	return strings.ToLower(r[0])
}

// A Match selects requests. It must not call the Proxy.
type Match func(Request) bool

// Any matches every request, those of a new connection's handshake too.
func Any(Request) bool { return true }

// Command matches a command with any of these names, in any case.
func Command(names ...string) Match {
	return func(r Request) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, r.Name()) })
	}
}

// HasArg matches a request that has exactly s as one of its arguments.
func HasArg(s string) Match {
	return func(r Request) bool { return len(r) > 0 && slices.Contains(r[1:], s) }
}

// And matches what all of matches match.
func And(matches ...Match) Match {
	return func(r Request) bool {
		return !slices.ContainsFunc(matches, func(m Match) bool { return !m(r) })
	}
}

// Probes matches a reading of the marker, by GET or by its script.
func Probes(r Request) bool {
	isMarker := func(i int) bool { return len(r) > i && strings.Contains(r[i], guard.Name) }
	return Command("get")(r) && isMarker(1) || Command("eval", "evalsha")(r) && isMarker(3) && r[2] == "1"
}

// Scripts matches a run of a lock's script. It leaves out the marker's, and those with which a client
// finds out whether it may merge calls. Those come whenever two calls first happen to share a batch.
func Scripts(r Request) bool {
	checksRouting := len(r) > 1 && strings.HasPrefix(r[1], "return string.match(redis.call('info'")
	return Command("eval", "evalsha")(r) && !Probes(r) && !checksRouting
}
