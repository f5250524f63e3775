package redlatchtest

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// A Server is an in-process stand-in for Redis, on which leases run out in
// real time. It has no persistence and no access control, and a first lock on it does not wait.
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
	mini.Server().SetPreHook(describeAsOld(rand.Text()))
	return &Server{mini: mini, addr: mini.Addr()}, nil
}

// describeAsOld answers INFO as a server does that has been up for years, and so cannot have
// forgotten any lock. A new one would make its first client wait, whatever that client's prefix.
func describeAsOld(runID string) server.Hook {
	return func(peer *server.Peer, command string, args ...string) bool {
		asked := command == "INFO" && len(args) == 1 && strings.EqualFold(args[0], "server")
		if asked {
			peer.WriteBulk("# Server\r\nrun_id:" + runID + "\r\nuptime_in_seconds:315360000\r\n")
		}
		return asked
	}
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return s.addr }

// Close stops the server. To its clients that is an outage.
func (s *Server) Close() { s.mini.Close() }
