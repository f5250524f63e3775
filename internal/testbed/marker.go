package testbed

import (
	"context"
	"slices"

	"github.com/redlatch/redlatch/internal/driver"
	"github.com/redlatch/redlatch/internal/guard"
)

// Mark gives the server the marker of the clients with a prefix, with no wait in it. They then
// find a server that is known to have lost nothing. It does nothing on a server that lacks a
// command for that, as some tests' servers do.
func (s *Server) Mark(prefix string) {
	if !slices.Contains(s.args, "--cluster-enabled") {
		_ = s.mark(guard.Key(prefix))
		return
	}
	for n := 0; ; n++ {
		key, exists := guard.ClusterKey(prefix, n)
		if !exists || !driver.Moved(s.mark(key)) {
			return
		}
	}
}

func (s *Server) mark(key string) error {
	const noWait = 0
	s.admin.Del(context.Background(), key)
	return s.admin.Eval(context.Background(), guard.Script, []string{key}, "", noWait, noWait, noWait, "", "", "full").Err()
}

// Mark is Server.Mark for each primary.
func (c *Cluster) Mark(prefix string) {
	c.t.Helper()
	for _, s := range c.Primaries() {
		s.Mark(prefix)
	}
}
