package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/redlatch/redlatch/internal/testbed"
)

// A deployment is fresh servers in one topology, at the far end of one link.
type deployment struct {
	topology topology
	servers  []*testbed.Server
	route    map[string]string // where to connect for each server's address
}

func startDeployment(t testbed.TB, topo topology, l link) *deployment {
	s := &deployment{topology: topo, route: map[string]string{}}
	switch topo {
	case standalone:
		s.servers = append(s.servers, testbed.Start(t))
	case replicated:
		s.servers = append(s.servers, testbed.StartReplicated(t).Primary)
	case quorum:
		s.servers = append(s.servers, testbed.Start(t), testbed.Start(t), testbed.Start(t))
	case cluster:
		s.servers = testbed.StartCluster(t, 0).Servers
	}
	for _, server := range s.servers {
		s.route[server.Addr] = server.Addr
		if l.latency > 0 {
			relay := server.Relay()
			relay.SetLatency(l.latency)
			s.route[server.Addr] = relay.Addr
		}
	}
	return s
}

func (s *deployment) addrs() []string {
	var addrs []string
	for _, server := range s.servers {
		addrs = append(addrs, server.Addr)
	}
	return addrs
}

// dial takes the link. A cluster tells clients its nodes' own addresses, so
// giving them the relays' addresses would not be enough.
func (s *deployment) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, s.route[addr])
}

// connect returns a go-redis client for each independent node. A poolSize of 0
// is go-redis's default.
func (s *deployment) connect(poolSize int) nodes {
	if s.topology == cluster {
		return nodes{redis.NewClusterClient(&redis.ClusterOptions{Addrs: s.addrs(), Dialer: s.dial, PoolSize: poolSize})}
	}
	var n nodes
	for _, addr := range s.addrs() {
		n = append(n, redis.NewClient(&redis.Options{Addr: addr, Dialer: s.dial, PoolSize: poolSize}))
	}
	return n
}

type nodes []redis.UniversalClient

func (n nodes) close() {
	for _, node := range n {
		_ = node.Close()
	}
}

// usage is what a deployment's servers have done, summed.
type usage struct {
	cpu        time.Duration
	commands   float64 // those that scripts call too
	roundTrips float64 // reads from clients' sockets, so a pipeline is one
}

// meter returns a function that tells the usage from now until its one call.
func (s *deployment) meter(t testbed.TB) func() usage {
	before := s.usage(t)
	return func() usage {
		after, own := s.usage(t), float64(len(s.servers))
		return usage{after.cpu - before.cpu, after.commands - before.commands - own, after.roundTrips - before.roundTrips - own}
	}
}

func (s *deployment) usage(t testbed.TB) usage {
	var u usage
	for _, server := range s.servers {
		info := server.Admin().InfoMap(context.Background())
		must(t, info.Err())
		number := func(section, field string) float64 {
			n, err := strconv.ParseFloat(info.Item(section, field), 64)
			must(t, err)
			return n
		}
		u.cpu += time.Duration((number("CPU", "used_cpu_sys") + number("CPU", "used_cpu_user")) * float64(time.Second))
		u.commands += number("Stats", "total_commands_processed")
		u.roundTrips += number("Stats", "total_reads_processed")
	}
	return u
}

// A scope stands in for the test that the testbed expects.
type scope struct{ cleanups []func() }

type fatal struct{ error }

// inScope runs fn, stops what it started, and returns what it gave to Fatalf.
func inScope(fn func(testbed.TB)) (err error) {
	s := new(scope)
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		switch r := recover().(type) {
		case nil:
		case fatal:
			err = r.error
		default:
			panic(r)
		}
	}()
	fn(s)
	return nil
}

func (s *scope) Helper()                           {}
func (s *scope) Cleanup(fn func())                 { s.cleanups = append(s.cleanups, fn) }
func (s *scope) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (s *scope) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }
func (s *scope) Skipf(format string, args ...any)  { s.Fatalf(format, args...) }

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "redlatch-bench-")
	must(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func must(t testbed.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
