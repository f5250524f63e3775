package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/redlatch/redlatch"
	"github.com/redlatch/redlatch/internal/testbed"
)

// These tests back docs/migrating.md. They are here because this module has the peers.

// An oldLock makes one attempt at a string lock. Any error means that it did not get it.
type oldLock func(ctx context.Context, n nodes, name string) (unlock func() error, err error)

const oldLease = 30 * time.Second

func setNX(ctx context.Context, n nodes, name string) (func() error, error) {
	err := n[0].Do(ctx, "set", name, "token", "nx", "px", oldLease.Milliseconds()).Err()
	return func() error { return n[0].Del(ctx, name).Err() }, err
}

func tryRedsync(ctx context.Context, n nodes, name string) (func() error, error) {
	mutex := redsync.New(n.pools()...).NewMutex(name, redsync.WithExpiry(oldLease))
	return func() error {
		_, err := mutex.UnlockContext(ctx)
		return err
	}, mutex.TryLockContext(ctx)
}

func tryRedislock(ctx context.Context, n nodes, name string) (func() error, error) {
	lock, err := redislock.Obtain(ctx, n[0], name, oldLease, nil)
	return func() error { return lock.Release(ctx) }, err
}

// beside runs test with each old lock, and a Mutex of the same name.
func beside(t *testing.T, test func(t *testing.T, rdb redis.UniversalClient, try func() (func() error, error), mutex *redlatch.Mutex)) {
	for name, c := range map[string]struct {
		topology topology
		try      oldLock
	}{
		"SET NX PX":      {standalone, setNX},
		"redislock":      {standalone, tryRedislock},
		"redsync":        {standalone, tryRedsync},
		"redsync quorum": {quorum, tryRedsync},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startDeployment(t, c.topology, links[0]).connect(0)
			defer n.close()
			locks, err := n.redlatch()
			must(t, err)
			defer locks.Close()
			test(t, n[0], func() (func() error, error) { return c.try(t.Context(), n, "x") }, locks.Mutex("x"))
		})
	}
}

func TestAStringLockAndAMutexExcludeEachOther(t *testing.T) {
	t.Parallel()
	beside(t, func(t *testing.T, _ redis.UniversalClient, try func() (func() error, error), mutex *redlatch.Mutex) {
		unlock, err := try()
		must(t, err)
		if _, err := mutex.TryLock(t.Context(), redlatch.Wait(300*time.Millisecond)); !errors.Is(err, redlatch.ErrBusy) {
			t.Fatalf("TryLock beside a string lock = %v, want ErrBusy", err)
		}

		// The old lock publishes nothing, so this waiter has only its poll.
		var waiter errgroup.Group
		var hold *redlatch.Hold
		waiter.Go(func() (err error) {
			hold, err = mutex.Lock(t.Context(), redlatch.Wait(oldLease/3))
			return err
		})
		time.Sleep(100 * time.Millisecond)
		must(t, unlock())
		must(t, waiter.Wait())

		if _, err := try(); err == nil {
			t.Fatal("the string lock was taken beside a Mutex")
		} else {
			t.Logf("the old lock is refused with: %v", err)
		}
		must(t, hold.Unlock())
		testbed.Eventually(t, oldLease/3, "the old lock to be free", func() bool {
			_, err := try()
			return err == nil
		})
	})
}

func TestAStringLockAndAMutexKeepACounterExact(t *testing.T) {
	t.Parallel()
	const workers, turns = 3, 20
	beside(t, func(t *testing.T, rdb redis.UniversalClient, try func() (func() error, error), mutex *redlatch.Mutex) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must(t, rdb.Set(ctx, "counter", 0, 0).Err())
		increment := func(ctx context.Context) error {
			n, err := rdb.Get(ctx, "counter").Int()
			return errors.Join(err, rdb.Set(ctx, "counter", n+1, 0).Err())
		}
		old := func() error {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				if unlock, err := try(); err == nil {
					return errors.Join(increment(ctx), unlock())
				}
			}
			return ctx.Err()
		}
		var group errgroup.Group
		for range workers {
			for _, turn := range []func() error{old, func() error { return mutex.Do(ctx, increment) }} {
				group.Go(func() (err error) {
					for i := 0; i < turns && err == nil; i++ {
						err = turn()
					}
					return err
				})
			}
		}
		must(t, group.Wait())
		if n, err := rdb.Get(ctx, "counter").Int(); n != 2*workers*turns || err != nil {
			t.Fatalf("the counter is at %d after %d increments: %v", n, 2*workers*turns, err)
		}
	})
}
