package driver

import (
	"context"
	"fmt"
	"strconv"
)

// ScanThrough is Node.Scan for a client that has no call of its own for that.
func ScanThrough(ctx context.Context, n Node, cursor uint64, pattern string, count int64) (keys []string, next uint64, err error) {
	scan := NewCommand("scan", cursor, "match", pattern, "count", count, "type", "hash")
	n.Exchange(ctx, scan)
	if scan.Err != nil {
		return nil, 0, scan.Err
	}
	reply, _ := scan.Value.([]any)
	if len(reply) != 2 {
		return nil, 0, fmt.Errorf("unexpected reply to SCAN: %.100v", scan.Value)
	}
	found, _ := reply[1].([]any)
	for _, key := range found {
		keys = append(keys, fmt.Sprint(key))
	}
	next, err = strconv.ParseUint(fmt.Sprint(reply[0]), 10, 64)
	return keys, next, err
}
