package primary

import (
	"github.com/redlatch/redlatch/internal/batch"
	"github.com/redlatch/redlatch/internal/driver"
)

// maxMerged keeps one script run to about a millisecond.
const maxMerged = 64

// A command is one run of a script, for one call or for many.
type command struct {
	driver.Command
	calls []*batch.Call
}

// A style is how calls are turned into commands.
type style struct {
	sharded bool // pub/sub
	merge   bool // many calls in one script run
	source  bool // EVAL, since the server does not have the script
}

// appendCommands appends those that carry calls.
func (st style) appendCommands(commands []command, calls []*batch.Call) []command {
	for len(calls) > 0 {
		if calls[0].Script == nil {
			calls = calls[1:] // A check has no command of its own.
			continue
		}
		n := 1
		for st.merge && n < min(len(calls), maxMerged) && calls[n].Script == calls[0].Script && !calls[0].Long && !calls[n].Long {
			n++
		}
		commands = append(commands, st.command(calls[:n]))
		calls = calls[n:]
	}
	return commands
}

func (st style) command(calls []*batch.Call) command {
	if calls[0].Script == batch.Get {
		return command{driver.Command{Args: []any{"get", calls[0].Keys[0]}}, calls}
	}
	keys := 0
	for _, c := range calls {
		keys += len(c.Keys)
	}
	args := make([]any, 0, 4+keys+len(calls)*len(calls[0].Args))
	if st.source || calls[0].Source {
		args = append(args, "eval", calls[0].Script.Source, keys)
	} else {
		args = append(args, "evalsha", calls[0].Script.SHA, keys)
	}
	for _, c := range calls {
		args = append(args, c.Keys[:2]...)
	}
	for _, c := range calls {
		args = append(args, c.Keys[2:]...)
	}
	var mode any = "single"
	if st.sharded {
		mode = "cluster"
	}
	args = append(args, mode)
	for _, c := range calls {
		args = append(args, c.Args...)
	}
	return command{driver.Command{Args: args, Script: true}, calls}
}

// countCopies notes how often the script may have run for the command's calls. That
// tells a lock that was gone from one that our own first copy has just released.
func (cmd *command) countCopies() {
	runs := cmd.Writes
	if runs > 0 && driver.FromServer(cmd.Err) {
		runs-- // The last copy was turned away.
	}
	strayed := cmd.Writes > 1 || cmd.Writes == 1 && unanswered(cmd.Err)
	for _, c := range cmd.calls {
		c.AddCopies(runs)
		if strayed {
			c.Stray()
		}
	}
}

// replies returns one reply for each call, or nil.
func (cmd *command) replies() []any {
	_, isNumber := cmd.Value.(int64)
	if cmd.Err == nil && (!cmd.Script || isNumber && len(cmd.calls) == 1) {
		return []any{cmd.Value}
	}
	if replies, _ := cmd.Value.([]any); len(replies) == len(cmd.calls) {
		return replies
	}
	return nil
}

// unanswered reports whether err is a failure to get a reply.
func unanswered(err error) bool { return err != nil && !driver.FromServer(err) }

// rejected reports whether err is a reply about the command itself, and not about the server's state or the login.
func rejected(err error) bool {
	return driver.FromServer(err) && !driver.Passing(err) && !driver.DeniesLogin(err)
}
