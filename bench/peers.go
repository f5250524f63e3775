package main

import (
	"context"
	"crypto/tls"
	"math"
	"math/rand/v2"
	"net"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
)

// A jitter is a pause of random length with this mean.
type jitter time.Duration

func (d jitter) NextBackoff() time.Duration { return 1 + rand.N(2*time.Duration(d)) }

// tunedPause grows with the number of goroutines, and on a quorum with that of the nodes:
// polling any harder only takes CPU from the holder, or splits the vote.
func tunedPause(j job) jitter {
	return jitter(j.retry * time.Duration(j.workers()*len(j.servers.addrs)))
}

// connectPoller gives a tuned poller a connection for each goroutine.
func connectPoller(j job) nodes {
	if j.setting == tuned {
		return j.servers.connect(j.goroutines)
	}
	return j.servers.connect(0)
}

func (n nodes) pools() (pools []redsyncredis.Pool) {
	for _, node := range n {
		pools = append(pools, goredis.NewPool(node))
	}
	return pools
}

func openRedsync(j job) (client, error) {
	nodes := connectPoller(j)
	locks := redsync.New(nodes.pools()...)
	// Like the others it waits for as long as it takes, and not for 32 tries.
	opts := []redsync.Option{redsync.WithTries(math.MaxInt)}
	if j.setting == tuned {
		pause := tunedPause(j)
		opts = append(opts, redsync.WithRetryDelayFunc(func(int) time.Duration { return pause.NextBackoff() }))
	}
	return client{
		lock: func(ctx context.Context, name string, _ bool) (held, error) {
			mutex := locks.NewMutex(name, opts...)
			return mutex, mutex.LockContext(ctx)
		},
		unlock: func(ctx context.Context, h held) error {
			_, err := h.(*redsync.Mutex).UnlockContext(ctx)
			return err
		},
		close: nodes.close,
	}, nil
}

func openRedislock(j job) (client, error) {
	nodes := connectPoller(j)
	locks := redislock.New(nodes[0])
	// By default redislock does not wait at all. 100 ms is the pause in one of its examples.
	opts := &redislock.Options{RetryStrategy: redislock.LinearBackoff(100 * time.Millisecond)}
	if j.setting == tuned {
		opts.RetryStrategy = tunedPause(j)
	}
	return client{
		lock: func(ctx context.Context, name string, _ bool) (held, error) {
			return locks.Obtain(ctx, name, 30*time.Second, opts)
		},
		unlock: func(ctx context.Context, h held) error { return h.(*redislock.Lock).Release(ctx) },
		close:  nodes.close,
	}, nil
}

func openRueidislock(j job) (client, error) {
	var opts rueidislock.LockerOption
	if j.setting == tuned {
		// TryNextAfter is also the timeout of an attempt, and a busy machine exceeds its 20 ms.
		opts = rueidislock.LockerOption{KeyMajority: 1, NoLoopTracking: true, TryNextAfter: time.Second}
	}
	opts.ClientOption = rueidis.ClientOption{
		InitAddress: j.servers.addrs,
		DialCtxFn: func(ctx context.Context, addr string, _ *net.Dialer, _ *tls.Config) (net.Conn, error) {
			return j.servers.dial(ctx, "tcp", addr)
		},
	}
	locks, err := rueidislock.NewLocker(opts)
	if err != nil {
		return client{}, err
	}
	return client{
		lock: func(ctx context.Context, name string, _ bool) (held, error) {
			_, release, err := locks.WithContext(ctx, name)
			return release, err
		},
		unlock: func(_ context.Context, h held) error {
			h.(context.CancelFunc)()
			return nil
		},
		close: locks.Close,
	}, nil
}
