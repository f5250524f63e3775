package redlatchtest

import (
	"fmt"

	"github.com/alicebob/miniredis/v2"
)

// A Server is an in-process stand-in for Redis, on which leases run out in
// real time. It has no persistence and no access control.
type Server struct {
	mini *miniredis.Miniredis
	addr string
}

// StartServer starts a Server on the given port of 127.0.0.1, or on a free one
// if port is 0. Use it where there is no test to give to [Embed], or where
// several processes are to share locks.
func StartServer(port int) (*Server, error) {
	mini := miniredis.NewMiniRedis()
	mini.ClockTTL(true)
	if err := mini.StartAddr(fmt.Sprintf("127.0.0.1:%d", port)); err != nil {
		return nil, fmt.Errorf("start the embedded server: %w", err)
	}
	return &Server{mini: mini, addr: mini.Addr()}, nil
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return s.addr }

// Close stops the server. To its clients that is an outage.
func (s *Server) Close() { s.mini.Close() }
