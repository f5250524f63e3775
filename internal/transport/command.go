package transport

import (
	"context"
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
	sharded bool // pub/sub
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
	cmd.header.text = headerText[st.sharded]
	keys := 0
	for _, c := range calls {
		keys += len(c.Keys) + len(c.SideKeys)
	}
	args := make([]any, 0, 4+keys+len(calls)*len(calls[0].Args))
	if st.source {
		args = append(args, "eval", calls[0].Script.source, keys)
	} else {
		args = append(args, "evalsha", calls[0].Script.sha, keys)
	}
	for _, c := range calls {
		args = append(args, c.Keys[0], c.Keys[1])
	}
	for _, c := range calls {
		for _, key := range c.SideKeys {
			args = append(args, key)
		}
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
	if err := cmd.Err(); err != nil && runs > 0 && FromServer(err) {
		runs-- // the last copy was turned away
	}
	for _, c := range cmd.calls {
		c.copies.Add(runs)
	}
}

// highestProof is the most that any of the calls requires.
func highestProof(calls []*Call) (proof Proof) {
	for _, c := range calls {
		proof = max(proof, c.Proof)
	}
	return proof
}
