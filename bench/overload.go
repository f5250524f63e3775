package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redlatch/redlatch"
)

// overload has n goroutines ask for more than can be served within their waits, beside a
// hold with a short lease.
func (s scale) overload(n int) []string {
	const lease, wait = 5 * time.Second, 10 * time.Millisecond
	locks := s.client(redlatch.WithWatchdogLease(lease))
	bystander, err := locks.Mutex("bystander").Lock(s.ctx)
	must(s.t, err)

	unhurried, _ := s.crowd(locks, n, lease/2)
	hurried, heap := s.crowd(locks, n, lease*8/5, redlatch.Wait(wait))
	fate := "kept"
	if err := bystander.Unlock(); err != nil {
		fate = "**lost**"
	}
	return []string{count(unhurried), count(hurried), fmt.Sprintf("%.2f", hurried/unhurried), count(heap/1e6) + " MB", fate}
}

// crowd has n goroutines lock and unlock for d. It returns their grants a second, and the
// most bytes that it saw the heap take.
func (s scale) crowd(locks *redlatch.Client, n int, d time.Duration, opts ...redlatch.Option) (rate, heap float64) {
	ctx, cancel := context.WithTimeout(s.ctx, d)
	defer cancel()
	var grants atomic.Int64
	var callers sync.WaitGroup
	for _, name := range numbered(n) {
		callers.Go(func() {
			for m := locks.Mutex(name, opts...); ctx.Err() == nil; {
				err := m.Do(ctx, func(context.Context) error { return nil })
				if err == nil {
					grants.Add(1)
				}
			}
		})
	}
	for samples := time.Tick(d / 20); ctx.Err() == nil; <-samples {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		heap = max(heap, float64(stats.HeapAlloc))
	}
	callers.Wait()
	return float64(grants.Load()) / d.Seconds(), heap
}
