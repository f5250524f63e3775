package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/redlatch/redlatch"
)

// A fleet is the members of one Partitions. They share this process, and each has clients of its own.
type fleet struct {
	scale
	n int

	mu      sync.Mutex
	members []*member        // those that are to have a share, oldest first
	holds   []*redlatch.Hold // the latest of each partition
	starts  int              // of work on a partition
	even    chan time.Time   // gets the moment at which the shares have become even
	err     error            // what makes the figures worthless
}

type member struct {
	nodes nodes
	leave context.CancelFunc
	share int
}

func (s scale) newFleet(n int) *fleet {
	return &fleet{scale: s, n: n, holds: make([]*redlatch.Hold, n)}
}

// join starts a member. The caller has the mutex.
func (f *fleet) join() {
	ctx, leave := context.WithCancel(f.ctx)
	m, returned := &member{nodes: f.deployment.connect(0), leave: leave}, make(chan struct{})
	// A warning for each partition of a member that has crashed would measure the terminal.
	locks, err := redlatch.New(m.nodes[0], redlatch.WithWatchdogLease(f.lease), redlatch.WithLogger(slog.New(slog.DiscardHandler)))
	must(f.t, err)
	f.members = append(f.members, m)
	go func() {
		defer close(returned)
		err := locks.Partitions("orders", f.n).Run(ctx, func(ctx context.Context, partition int) error {
			f.work(ctx, m, partition)
			return nil
		})
		f.mu.Lock()
		if slices.Contains(f.members, m) && ctx.Err() == nil {
			f.err = errors.Join(f.err, err)
		}
		f.mu.Unlock()
		_ = locks.Close()
	}()
	f.t.Cleanup(func() {
		// Members that left one by one would share the partitions anew each time.
		for _, m := range f.members {
			m.leave()
		}
		<-returned
		m.nodes.close()
	})
}

// leave ends the Run of the oldest member. The caller has the mutex.
func (f *fleet) leave() {
	f.members[0].leave()
	f.members = f.members[1:]
}

// crash ends the newest member, which can then release nothing. The caller has the mutex.
func (f *fleet) crash() {
	last := len(f.members) - 1
	f.members[last].nodes.close()
	f.members[last].leave()
	f.members = f.members[:last]
}

func (f *fleet) work(ctx context.Context, m *member, partition int) {
	h, _ := redlatch.HoldFrom(ctx)
	f.mu.Lock()
	if f.holds[partition].Held() && h.Held() {
		f.err = errors.Join(f.err, fmt.Errorf("partition %d has two owners", partition))
	}
	f.holds[partition] = h
	f.starts++
	f.addToShare(m, 1)
	f.mu.Unlock()

	<-ctx.Done()
	f.mu.Lock()
	f.addToShare(m, -1)
	f.mu.Unlock()
}

func (f *fleet) addToShare(m *member, partitions int) {
	m.share += partitions
	if f.even != nil && f.isEven() {
		f.even <- time.Now()
		f.even = nil
	}
}

// isEven reports whether the members work on all partitions, in shares that differ by one at most.
func (f *fleet) isEven() bool {
	sum, least, most := 0, f.n, 0
	for _, m := range f.members {
		sum, least, most = sum+m.share, min(least, m.share), max(most, m.share)
	}
	return sum == f.n && most-least <= 1
}

// untilEven makes a change to the members, and returns how long it then takes until their shares are even.
func (f *fleet) untilEven(change func()) time.Duration {
	even, start := make(chan time.Time, 1), time.Now()
	func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.even = even
		change()
	}()
	for {
		select {
		case at := <-even:
			return at.Sub(start)
		case <-time.After(time.Second):
			f.mu.Lock()
			err := f.err
			f.mu.Unlock()
			must(f.t, errors.Join(err, context.Cause(f.ctx)))
		}
	}
}

// moved returns how often work on a partition has started since the last call.
func (f *fleet) moved() (starts int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	must(f.t, f.err)
	starts, f.starts = f.starts, 0
	return starts
}
