package transport

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// maxMerged keeps one script run to about a millisecond.
const maxMerged = 64

// A command is one run of a script, for one call or for many.
type command struct {
	*redis.Cmd
	calls  []*Call
	header header
}

// A header is a script's first argument. go-redis sends a command again after
// a network error and does not say so; the header counts how often it is
// written, which tells a lock that was gone from one that our own first copy
// has just released.
type header struct {
	text   []byte
	writes atomic.Int32
}

var headerText = map[bool][]byte{false: []byte("single"), true: []byte("cluster")}

func (h *header) String() string { return string(h.text) }

func (h *header) MarshalBinary() ([]byte, error) {
	h.writes.Add(1)
	return h.text, nil
}

// A style is how calls are turned into commands.
type style struct {
	cluster bool
	merge   bool // many calls in one script run
	source  bool // EVAL, since the server does not have the script
}

func (st style) commands(ctx context.Context, calls []*Call) []*command {
	var commands []*command
	for len(calls) > 0 {
		n := 1
		for st.merge && n < min(len(calls), maxMerged) && calls[n].Script == calls[0].Script {
			n++
		}
		commands = append(commands, st.command(ctx, calls[:n]))
		calls = calls[n:]
	}
	return commands
}

func (st style) command(ctx context.Context, calls []*Call) *command {
	cmd := &command{calls: calls}
	cmd.header.text = headerText[st.cluster]
	args := make([]any, 0, 4+len(calls)*(2+len(calls[0].Args)))
	if st.source {
		args = append(args, "eval", calls[0].Script.source, 2*len(calls))
	} else {
		args = append(args, "evalsha", calls[0].Script.sha, 2*len(calls))
	}
	for _, c := range calls {
		args = append(args, c.Keys[0], c.Keys[1])
	}
	args = append(args, &cmd.header)
	for _, c := range calls {
		args = append(args, c.Args...)
	}
	cmd.Cmd = redis.NewCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	return cmd
}

// countCopies notes how often the script may have run for the command's calls.
func (cmd *command) countCopies() {
	runs := cmd.header.writes.Load()
	if err := cmd.Err(); err != nil && runs > 0 && fromServer(err) {
		runs-- // the last copy was turned away
	}
	for _, c := range cmd.calls {
		c.copies.Add(runs)
	}
}

func needAck(calls []*Call) bool {
	return slices.ContainsFunc(calls, func(c *Call) bool { return c.Ack })
}
