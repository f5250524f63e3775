package driver

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// NewClientInfo returns the command that asks a connection about itself.
func NewClientInfo() *Command { return NewCommand("client", "info") }

// DatabaseIn reads the answer to NewClientInfo. A reply that does not say is the server's refusal.
func DatabaseIn(info *Command) (int, error) {
	if info.Err != nil {
		return 0, info.Err
	}
	for field := range strings.FieldsSeq(info.Text()) {
		if number, ok := strings.CutPrefix(field, "db="); ok {
			return strconv.Atoi(number)
		}
	}
	return 0, ErrorReply(fmt.Sprintf("ERR unsupported reply to CLIENT INFO: %.100v", info.Value))
}

// AskDatabase returns the database of the connection that n uses next.
func AskDatabase(ctx context.Context, n Node) (int, error) {
	info := NewClientInfo()
	n.Exchange(ctx, info)
	return DatabaseIn(info)
}
