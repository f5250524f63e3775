package testbed

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// RestartFromLastSnapshot kills the server, and starts it from the RDB file that it last saved.
func (s *Server) RestartFromLastSnapshot() {
	s.t.Helper()
	s.Kill()
	s.run()
}

// RestartWithoutFiles is Restart for a server with an append-only file, which it loses.
func (s *Server) RestartWithoutFiles() {
	s.t.Helper()
	s.Kill()
	for _, name := range []string{"appendonly.aof", "appendonlydir"} {
		must(s.t, "remove "+name, os.RemoveAll(filepath.Join(s.dir, name)))
	}
	s.Restart()
}

// RestartElsewhere kills the server, and returns another that has its files and a new address. A node of a cluster
// keeps its name and its slots.
func (s *Server) RestartElsewhere() *Server {
	s.t.Helper()
	s.Kill()
	moved := newServer(s.t)
	moved.args = append(slices.Clone(s.args), "--port", strconv.Itoa(moved.port))
	moved.launch()
	return moved
}
