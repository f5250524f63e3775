//go:build chaos && linux

// Worker takes locks of every kind and records its holds, until a line on stdin
// tells it to stop. It prints "drained" once every call has returned and the
// library's goroutines are gone, and exits when stdin closes. If the library
// does something that it must not, the worker says so on stderr and exits.
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/test/chaos/history"
	"github.com/redlatch/redlatch/test/chaos/plan"
)

type worker struct {
	plan.Plan
	locks   *redlatch.Client
	journal *history.Journal
	store   *redis.Client
	running context.Context

	// shuttingDown is true from just before Shutdown. Unlike the end of running, it cuts no work short.
	shuttingDown atomic.Bool

	scattered atomic.Int64 // calls for names that are mostly free, counted as the journal is
}

// options are those that the first release lacks.
var options = func(plan.Topology) []redlatch.ClientOption { return nil }

// countReclaims is nil in the released versions, which never reclaim.
var countReclaims func(*history.Journal) redlatch.ClientOption

// watchdog is nil in the released versions.
var watchdog func(time.Duration) redlatch.Option

// shutdown is nil in the first release.
var shutdown func(*redlatch.Client, context.Context) error

// onValkeyGo connects through a client that workers of the released versions are built without.
var onValkeyGo func(plan.Plan, []redlatch.ClientOption) (*redlatch.Client, error)

func main() {
	logging.Disable()
	var w worker
	must(json.Unmarshal([]byte(os.Args[1]), &w.Plan))
	var err error
	w.journal, err = history.Open(w.Journal)
	must(err)
	w.scattered.Store(int64(w.journal.Len() / scatterShare))
	w.locks, err = w.connect()
	must(err)
	// A write must not be sent twice, however long this process is paused.
	w.store = redis.NewClient(&redis.Options{
		Addr: w.Store, MaxRetries: -1, ReadTimeout: -1, WriteTimeout: -1, DialTimeout: time.Hour, PoolSize: 64,
	})

	var stop context.CancelFunc
	w.running, stop = context.WithCancel(context.Background())
	var actors sync.WaitGroup
	for i, a := range w.cast() {
		a.Rand = rand.New(rand.NewPCG(w.Seed, uint64(i)))
		actors.Go(a.run)
	}
	stdin := bufio.NewReader(os.Stdin)
	if line, _ := stdin.ReadString('\n'); line == plan.ShutDown {
		w.shuttingDown.Store(true)
		grace, cancel := context.WithTimeout(context.Background(), plan.Patience)
		must(shutdown(w.locks, grace))
		cancel()
	}
	stop()
	drain(&actors)
	fmt.Println("drained")
	_, _ = io.Copy(io.Discard, stdin)
}

func (w *worker) connect() (*redlatch.Client, error) {
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, cmp.Or(w.Proxies[addr], addr))
	}
	opts := append(options(w.Topology), redlatch.WithWatchdogLease(plan.Lease))
	if w.Replicas != nil {
		opts = append(opts, redlatch.WithReplicas(*w.Replicas, time.Second))
	}
	if w.RestartGuard != nil {
		opts = append(opts, redlatch.WithRestartGuard(*w.RestartGuard))
	}
	if countReclaims != nil {
		opts = append(opts, countReclaims(w.journal))
	}
	if w.PollOnly {
		opts = append(opts, redlatch.WithPollOnly())
	}
	if w.ValkeyGo {
		return onValkeyGo(w.Plan, opts)
	}
	switch w.Topology {
	case plan.Sentinel:
		return redlatch.New(redis.NewFailoverClient(&redis.FailoverOptions{MasterName: w.Primary, SentinelAddrs: w.Addrs, Dialer: dial}), opts...)
	case plan.Cluster:
		return redlatch.New(redis.NewClusterClient(&redis.ClusterOptions{Addrs: w.Addrs, Dialer: dial}), opts...)
	case plan.Quorum:
		var nodes []redis.UniversalClient
		for _, addr := range w.Addrs {
			nodes = append(nodes, redis.NewClient(&redis.Options{Addr: addr, Dialer: dial}))
		}
		return redlatch.NewQuorum(nodes, opts...)
	}
	return redlatch.New(redis.NewClient(&redis.Options{Addr: w.Addrs[0], Dialer: dial}), opts...)
}

// drain waits for the actors and then for the library's goroutines. It does not close the Client.
func drain(actors *sync.WaitGroup) {
	alarm := time.AfterFunc(plan.Patience, func() { log.Fatalf("a waiter never got through:\n%s", stacks()) })
	actors.Wait()
	alarm.Stop()
	busy := func(stacks []byte) bool {
		return bytes.Contains(stacks, []byte("redlatch/redlatch.")) || bytes.Contains(stacks, []byte("redlatch/redlatch/internal/")) ||
			bytes.Contains(stacks, []byte("redlatch/redlatch/redlatchvalkey"))
	}
	for start := time.Now(); busy(stacks()); time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > plan.Patience {
			log.Fatalf("goroutines are left:\n%s", stacks())
		}
	}
}

func stacks() []byte {
	var b bytes.Buffer
	must(pprof.Lookup("goroutine").WriteTo(&b, 1))
	return b.Bytes()
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
