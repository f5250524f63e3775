package testbed

import (
	"context"
	"fmt"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// StartBuild is Start with another build of Redis or Valkey.
func StartBuild(t TB, binary string) *Server {
	t.Helper()
	s := newServer(t)
	s.binary = binary
	s.launch()
	s.Mark("")
	return s
}

// StartKvrocks starts Apache Kvrocks, which speaks Redis's protocol over RocksDB.
func StartKvrocks(t TB, binary string) *Server {
	t.Helper()
	s := newServer(t)
	s.binary = binary
	s.args = []string{"--bind", loopback, "--port", strconv.Itoa(s.port), "--dir", s.dir, "--log-dir", "stdout"}
	s.launch()
	return s
}

// StartTwemproxy starts twemproxy in front of shards, and returns a client of it.
func StartTwemproxy(t TB, binary string, shards ...*Server) *redis.Client {
	t.Helper()
	s := newServer(t)
	config := fmt.Appendf(nil, "locks:\n  listen: %s\n  redis: true\n  auto_eject_hosts: false\n  servers:\n", s.Addr)
	for _, shard := range shards {
		config = fmt.Appendf(config, "   - %s:1\n", shard.Addr)
	}
	s.binary = binary
	s.args = []string{"-c", s.writeFile("twemproxy.yml", config), "-o", "/dev/stderr", "-a", loopback, "-s", strconv.Itoa(reservePort(t))}
	s.run()
	t.Cleanup(s.Kill)

	rdb := s.Client(func(o *redis.Options) { o.Protocol, o.DisableIdentity = 2, true })
	rdb.AddHook(noHello{})
	Eventually(t, patience, "twemproxy to listen", func() bool { return rdb.Ping(context.Background()).Err() == nil })
	return rdb
}

// noHello refuses HELLO in the server's stead. go-redis begins every connection
// with it, and twemproxy hangs up on a command that it does not know.
type noHello struct{}

func (noHello) DialHook(next redis.DialHook) redis.DialHook { return next }

func (noHello) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (noHello) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return redis.Nil
		}
		return next(ctx, cmd)
	}
}
