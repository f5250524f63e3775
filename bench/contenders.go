package main

import (
	"context"
	"crypto/tls"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
	"github.com/valkey-io/valkey-go"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/redlatchvalkey"
)

const (
	ours           = "redlatch"
	oursOnValkeyGo = "redlatch-valkey"
	defaults       = "defaults"
	tuned          = "tuned"
)

func isOurs(library string) bool { return library == ours || library == oursOnValkeyGo }

// A contender is a library with one setting.
type contender struct {
	library, setting string
	kinds            []kind // beyond plain
	hasQuorum        bool
	run              func(job) (tally, error)

	// prepare, if set, is called before the rounds on a deployment.
	prepare func(job) error
}

func (c contender) id() string { return c.library + "/" + c.setting }

// label names the contender, and says so if it lacks the workload's kind of lock.
func (c contender) label(w workload) string {
	label := c.library + ", " + c.setting
	// Every peer's plain lock has a fixed lease, or can be given one.
	if w.kind != plain && w.kind != leased && !slices.Contains(c.kinds, w.kind) {
		label += " (plain lock)"
	}
	return label
}

var everyKind = []kind{fenced, fair, leased, capped, readWrite, semaphore}

// A jitter is a pause of random length with this mean.
type jitter time.Duration

func (d jitter) NextBackoff() time.Duration { return 1 + rand.N(2*time.Duration(d)) }

// goContenders returns redlatch and its Go peers. A tuned poller has a connection
// for each goroutine. Its pause grows with their number, and on a quorum with that
// of the nodes: polling any harder only takes CPU from the holder, or splits the vote.
func goContenders(retry time.Duration) []contender {
	pause := func(j job) jitter { return jitter(retry * time.Duration(j.workers()*len(j.deployment.servers))) }
	return []contender{
		{library: ours, setting: defaults, kinds: everyKind, hasQuorum: true, run: inGo(openRedlatch)},
		{library: oursOnValkeyGo, setting: defaults, kinds: everyKind, hasQuorum: true, run: inGo(openRedlatchOnValkeyGo)},
		{library: "redsync", setting: defaults, hasQuorum: true, run: inGo(func(j job) (client, error) {
			return openRedsync(j.deployment.connect(0)), nil
		})},
		{library: "redsync", setting: tuned, hasQuorum: true, run: inGo(func(j job) (client, error) {
			delay := redsync.WithRetryDelayFunc(func(int) time.Duration { return pause(j).NextBackoff() })
			return openRedsync(j.deployment.connect(j.goroutines), delay), nil
		})},
		// By default redislock does not wait at all. 100 ms is the pause in one of its examples.
		{library: "redislock", setting: defaults, run: inGo(func(j job) (client, error) {
			return openRedislock(j.deployment.connect(0), redislock.LinearBackoff(100*time.Millisecond)), nil
		})},
		{library: "redislock", setting: tuned, run: inGo(func(j job) (client, error) {
			return openRedislock(j.deployment.connect(j.goroutines), pause(j)), nil
		})},
		{library: "rueidislock", setting: defaults, run: inGo(func(j job) (client, error) {
			return openRueidislock(j.deployment, rueidislock.LockerOption{})
		})},
		// TryNextAfter is also the timeout of an attempt, and a busy machine exceeds its 20 ms.
		{library: "rueidislock", setting: tuned, run: inGo(func(j job) (client, error) {
			return openRueidislock(j.deployment, rueidislock.LockerOption{KeyMajority: 1, NoLoopTracking: true, TryNextAfter: time.Second})
		})},
	}
}

// A client is what one process would have: its own connections and state.
type client struct {
	lock   func(ctx context.Context, name string, read bool) (unlock func() error, err error)
	shares bool // lock lets readers, and those with permits, in together
	close  func()
}

func (n nodes) redlatch() (*redlatch.Client, error) {
	if len(n) > 1 {
		return redlatch.NewQuorum(n)
	}
	return redlatch.New(n[0])
}

func openRedlatch(j job) (client, error) {
	nodes := j.deployment.connect(0)
	locks, err := nodes.redlatch()
	if err != nil {
		nodes.close()
		return client{}, err
	}
	return clientOf(j, locks, nodes.close), nil
}

func openRedlatchOnValkeyGo(j job) (client, error) {
	seeds := [][]string{j.deployment.addrs()}
	if j.deployment.topology != cluster {
		seeds = slices.Collect(slices.Chunk(j.deployment.addrs(), 1))
	}
	var nodes []valkey.Client
	closeAll := func() {
		for _, node := range nodes {
			node.Close()
		}
	}
	for _, addrs := range seeds {
		node, err := valkey.NewClient(valkey.ClientOption{
			InitAddress: addrs,
			DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
				return j.deployment.dial(ctx, "tcp", addr)
			},
		})
		if err != nil {
			closeAll()
			return client{}, err
		}
		nodes = append(nodes, node)
	}
	open := func() (*redlatch.Client, error) { return redlatchvalkey.New(nodes[0]) }
	if len(nodes) > 1 {
		open = func() (*redlatch.Client, error) { return redlatchvalkey.NewQuorum(nodes) }
	}
	locks, err := open()
	if err != nil {
		closeAll()
		return client{}, err
	}
	return clientOf(j, locks, closeAll), nil
}

func clientOf(j job, locks *redlatch.Client, closeRedis func()) client {
	opts := map[kind][]redlatch.Option{
		fenced: {redlatch.Fenced()}, fair: {redlatch.Fair()}, leased: {redlatch.Lease(30 * time.Second)}, capped: {redlatch.MaxHold(time.Minute)},
	}[j.kind]
	locker := func(name string, read bool) redlatch.Locker {
		switch {
		case read:
			return locks.RWMutex(name).Reader()
		case j.kind == readWrite:
			return locks.RWMutex(name).Writer()
		case j.kind == semaphore:
			return locks.Semaphore(name, permits)
		}
		return locks.Mutex(name, opts...)
	}
	return client{
		lock: func(ctx context.Context, name string, read bool) (func() error, error) {
			hold, err := locker(name, read).Lock(ctx)
			return hold.Unlock, err
		},
		shares: true,
		close: func() {
			_ = locks.Close()
			closeRedis()
		},
	}
}

func (n nodes) pools() (pools []redsyncredis.Pool) {
	for _, node := range n {
		pools = append(pools, goredis.NewPool(node))
	}
	return pools
}

func openRedsync(nodes nodes, opts ...redsync.Option) client {
	locks := redsync.New(nodes.pools()...)
	// Like the others it waits for as long as it takes, and not for 32 tries.
	opts = append(opts, redsync.WithTries(math.MaxInt))
	return client{
		lock: func(ctx context.Context, name string, _ bool) (func() error, error) {
			mutex := locks.NewMutex(name, opts...)
			return func() error {
				_, err := mutex.UnlockContext(ctx)
				return err
			}, mutex.LockContext(ctx)
		},
		close: nodes.close,
	}
}

func openRedislock(nodes nodes, retry redislock.RetryStrategy) client {
	locks := redislock.New(nodes[0])
	opts := &redislock.Options{RetryStrategy: retry}
	return client{
		lock: func(ctx context.Context, name string, _ bool) (func() error, error) {
			lock, err := locks.Obtain(ctx, name, 30*time.Second, opts)
			return func() error { return lock.Release(ctx) }, err
		},
		close: nodes.close,
	}
}

func openRueidislock(s *deployment, opts rueidislock.LockerOption) (client, error) {
	opts.ClientOption = rueidis.ClientOption{
		InitAddress: s.addrs(),
		DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return s.dial(ctx, "tcp", addr)
		},
	}
	locks, err := rueidislock.NewLocker(opts)
	if err != nil {
		return client{}, err
	}
	return client{
		lock: func(ctx context.Context, name string, _ bool) (func() error, error) {
			_, release, err := locks.WithContext(ctx, name)
			return func() error {
				release()
				return nil
			}, err
		},
		close: locks.Close,
	}, nil
}
